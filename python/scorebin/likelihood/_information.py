"""The Fisher information of a binned model, and what is left of it after profiling."""

import math
from typing import NamedTuple, Self

import numpy as np

from scorebin._base.types import Floats, Indices, Mask
from scorebin.likelihood._engine import Engine

# A column counts as explained by others once less than this share of its length is left.
_EXPLAINED = 1e-10
# The standard deviation of the size of a unit Gaussian.
_FOLDED = math.sqrt(1 - 2 / math.pi)


class Linearised(NamedTuple):
    """A model to first order. Its columns are the parameters that are not fixed."""

    yields: Floats
    """Of shape [bin, process], with all factors."""
    simulation: Floats
    """The variance that the simulation adds to each bin."""
    slopes: Floats
    """Of shape [bin, column]."""
    precisions: Floats
    """The inverse variance of each column's constraint; 0 if it floats."""
    parameters: Indices
    """Each column's parameter. One that acts alike on both sides has a second, at the end."""
    bends: Floats
    """The factor on the parameter's bend in each such second column, and 0 in the others."""

    @classmethod
    def of(cls, engine: Engine, point: Floats | None = None) -> Self:
        """A variation that moves the yields the same way on both sides has little slope, but is
        not harmless. What it adds in proportion to its size counts as a further nuisance.
        """
        point = engine.initial if point is None else point
        with np.errstate(divide="ignore"):
            precisions = engine.widths**-2 / np.where(
                engine.is_poisson, np.maximum(point, 1e-12), 1
            )
        effects, free = engine.core.effects(point), np.flatnonzero(~engine.is_fixed)
        slopes, bends = np.split(effects.T, 2, axis=1)
        whole = cls(*engine.expected(point), slopes, precisions, free, np.zeros(len(free)))
        odd, even = np.einsum("b,kb,kb->k", 1 / whole.usable_variances, effects, effects).reshape(
            2, -1
        )
        folded = free[(even > odd)[free]]
        sizes = _FOLDED * np.sqrt(1 - odd[folded] / even[folded])
        if len(free) < len(point) or len(folded):
            slopes = np.column_stack([slopes[:, free], bends[:, folded] * sizes])
        parameters = np.r_[free, folded]
        return whole._replace(
            slopes=slopes,
            precisions=precisions[parameters],
            parameters=parameters,
            bends=np.r_[whole.bends, sizes],
        )

    def mixtures(self, directions: Floats, n_parameters: int) -> "Mixtures":
        """Each row of ``directions`` mixes the columns."""
        effects, is_bend = np.zeros((2 * n_parameters, len(directions))), self.bends > 0
        effects[self.parameters + n_parameters * is_bend] = (
            directions * np.where(is_bend, self.bends, 1)
        ).T
        return Mixtures(effects, directions * self.precisions @ directions.T)

    @property
    def variances(self) -> Floats:
        """The Poisson variance of each bin's count, plus the simulation's."""
        return np.asarray(self.yields.sum(axis=1) + self.simulation)

    @property
    def usable_variances(self) -> Floats:
        return usable_variances(self.yields, self.simulation)

    def columns_of(self, parameters: Indices | list[int]) -> Indices:
        """Each parameter's first column."""
        return np.array([int(np.argmax(self.parameters == at)) for at in parameters], np.intp)

    def only(self, columns: Mask | Indices) -> Self:
        return self._replace(
            slopes=self.slopes[:, columns],
            precisions=self.precisions[columns],
            parameters=self.parameters[columns],
            bends=self.bends[columns],
        )

    def statistical_sigma(self, n_interests: int, at: int) -> float:
        """The error of one of the first columns, if all nuisances and templates were exact."""
        exact = self.only(np.arange(n_interests))._replace(simulation=0 * self.simulation)
        return math.sqrt(exact.covariance(np.array([at]))[0, 0])

    def information(self) -> Floats:
        roots = self.slopes / np.sqrt(self.usable_variances)[:, None]
        information = roots.T @ roots
        information[np.diag_indices_from(information)] += self.precisions
        return np.asarray(information)

    def covariance(self, columns: Indices) -> Floats:
        """That of some columns, with all others profiled; infinite if the bins cannot tell."""
        roots = self.slopes / np.sqrt(self.usable_variances)[:, None]
        is_other = np.ones(len(self.precisions), bool)
        is_other[columns] = False
        is_constrained = is_other & (self.precisions > 0)
        pulls = roots[:, is_constrained] / np.sqrt(self.precisions[is_constrained])
        floating = roots[:, is_other & ~is_constrained]
        rest = np.column_stack([floating, roots[:, columns]])
        lengths = np.linalg.norm(rest, axis=0)
        lengths[lengths == 0] = 1
        left = _after_pulls(pulls, rest / lengths)
        left, own = np.split(left, [floating.shape[1]], axis=1)
        basis, sizes, _ = np.linalg.svd(left, full_matrices=False)
        basis = basis[:, sizes > _EXPLAINED]
        lengths = lengths[floating.shape[1] :]
        own = np.vstack(
            [own - basis @ (basis.T @ own), np.diag(np.sqrt(self.precisions[columns]) / lengths)]
        )
        _, sizes, axes = np.linalg.svd(own, full_matrices=False)
        is_lost = sizes <= _EXPLAINED
        root = axes[~is_lost].T / sizes[~is_lost] / lengths[:, None]
        covariance = root @ root.T
        lost = np.flatnonzero((np.abs(axes[is_lost]) > 1e-6).any(axis=0))
        covariance[lost, lost] = np.inf
        return np.asarray(covariance)


class Mixtures(NamedTuple):
    """A few mixtures of a `Linearised`'s columns. Their slopes are cheap to find again."""

    effects: Floats
    """Their parts of each parameter's slope, and then of its bend: [effect, mixture]."""
    prior: Floats

    def along(self, directions: Floats) -> "Mixtures":
        return Mixtures(self.effects @ directions.T, directions @ self.prior @ directions.T)


def usable_variances(yields: Floats, simulation: Floats) -> Floats:
    """Each bin's variance, but a bin without a positive yield holds no information."""
    totals = yields.sum(axis=1)
    return np.where(totals > 0, totals + simulation, np.inf)


def _after_pulls(pulls: Floats, rest: Floats) -> Floats:
    """Columns with the products that ``rest`` keeps once unit Gaussian ``pulls`` are profiled."""
    from scipy.linalg import lapack, solve_triangular

    n_bins, size = pulls.shape
    if size <= n_bins:
        design = np.block([[pulls, rest], [np.eye(size), np.zeros((size, rest.shape[1]))]])
        return triangle_of(design)[size:, size:]
    # With more nuisances than bins, it is cheaper to factorise the bins' covariance.
    upper = lapack.dtpqrt(0, min(n_bins, 32), np.eye(n_bins), pulls.T)[0]
    return np.asarray(solve_triangular(upper, rest, trans="T", check_finite=False))


def covariance_of(information: Floats) -> Floats:
    """The inverse, in which a direction without information gets a huge, finite variance."""
    scaled, scales = _equilibrated(information)
    return np.asarray(np.linalg.inv(scaled) / scales)


def first_variance(information: Floats) -> float:
    """The first entry of `covariance_of`, at a third of the cost."""
    scaled, scales = _equilibrated(information)
    return float(np.linalg.solve(scaled, np.eye(len(scaled), 1))[0, 0] / scales[0, 0])


def _equilibrated(information: Floats) -> tuple[Floats, Floats]:
    diagonal = information.diagonal(axis1=-2, axis2=-1)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scales = scale[..., None] * scale[..., None, :]
    scaled = information / scales
    np.einsum("...ii->...i", scaled)[...] += 1e-13
    return scaled, scales


def triangle_of(design: Floats) -> Floats:
    """The triangular factor of a QR decomposition."""
    return np.asarray(np.linalg.qr(design, mode="r"))
