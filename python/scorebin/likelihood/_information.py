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

    @classmethod
    def of(cls, engine: Engine, point: Floats | None = None) -> Self:
        """A variation that moves the yields the same way on both sides has little slope, but is
        not harmless. What it adds in proportion to its size counts as a further nuisance.
        """
        point = engine.initial if point is None else point
        cells, simulation, slopes, bends = engine.core.linearised(point)
        with np.errstate(divide="ignore"):
            precisions = engine.widths**-2 / np.where(
                engine.is_poisson, np.maximum(point, 1e-12), 1
            )
        free = np.flatnonzero(~engine.is_fixed)
        whole = cls(engine.templates.table(cells), simulation, slopes, precisions, free)
        weights = 1 / whole.usable_variances
        odd, even = (np.einsum("b,bk,bk->k", weights, one, one) for one in (slopes, bends))
        folded = free[(even > odd)[free]]
        sizes = _FOLDED * np.sqrt(1 - odd[folded] / even[folded])
        if len(free) < len(point) or len(folded):
            slopes = np.column_stack([slopes[:, free], bends[:, folded] * sizes])
        parameters = np.r_[free, folded]
        return whole._replace(
            slopes=slopes, precisions=precisions[parameters], parameters=parameters
        )

    @property
    def variances(self) -> Floats:
        """The Poisson variance of each bin's count, plus the simulation's."""
        return np.asarray(self.yields.sum(axis=1) + self.simulation)

    @property
    def usable_variances(self) -> Floats:
        """The same, but a bin without a positive yield holds no information."""
        return np.where(self.yields.sum(axis=1) > 0, self.variances, np.inf)

    def columns_of(self, parameters: Indices | list[int]) -> Indices:
        """Each parameter's first column."""
        return np.array([int(np.argmax(self.parameters == at)) for at in parameters], np.intp)

    def only(self, columns: Mask | Indices) -> Self:
        return self._replace(
            slopes=self.slopes[:, columns],
            precisions=self.precisions[columns],
            parameters=self.parameters[columns],
        )

    def statistical_sigma(self, n_interests: int, at: int) -> float:
        """The error of one of the first columns, if all nuisances and templates were exact."""
        exact = self.only(np.arange(n_interests))._replace(simulation=0 * self.simulation)
        return math.sqrt(exact.covariance(np.array([at]))[0, 0])

    def information(self) -> Floats:
        roots = self.slopes / np.sqrt(self.usable_variances)[:, None]
        return np.asarray(roots.T @ roots + np.diag(self.precisions))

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
    diagonal = information.diagonal(axis1=-2, axis2=-1)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scales, ridge = scale[..., None] * scale[..., None, :], 1e-13 * np.eye(scale.shape[-1])
    return np.asarray(np.linalg.inv(information / scales + ridge) / scales)


def triangle_of(design: Floats) -> Floats:
    """The triangular factor of a QR decomposition."""
    return np.asarray(np.linalg.qr(design, mode="r"))
