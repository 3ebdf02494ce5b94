"""The sums over each bin of one labelling, and the information that they keep."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.types import Floats, Labels
from scorebin._scores.measure.frame import Frame, Rows
from scorebin.errors import ContractError

LOST = 1e-14
"""A direction that keeps less than this share of its information counts as lost."""


@dataclass(frozen=True, eq=False)
class Binned:
    """Sums by bin, with the weights as shares of the frame's total. They add across samples."""

    frame: Frame
    counts: NDArray[np.int64]
    moments: Floats
    """For each bin, the weighted sums of the scores, of one, and of the weight."""

    @classmethod
    def of(cls, rows: Rows, frame: Frame, labels: Labels, n_bins: int) -> "Binned":
        return cls(frame, *_core.bin_totals(rows, labels, n_bins, 1 / frame.total_weight))

    @property
    def shares(self) -> Floats:
        return self.moments[:, -2]

    @property
    def weights(self) -> Floats:
        return self.shares * self.frame.total_weight

    @property
    def means(self) -> Floats:
        """The mean scores; zeros for a bin without weight."""
        return self.moments[:, :-2] / np.where(self.shares > 0, self.shares, np.inf)[:, None]

    @property
    def effective_counts(self) -> Floats:
        squares = self.moments[:, -1]
        return self.shares**2 / np.where(squares > 0, squares, np.inf)

    @property
    def noise(self) -> float:
        """One over the effective number of rows."""
        return float(self.moments[:, -1].sum())

    @property
    def unphysical_bins(self) -> NDArray[np.intp]:
        """The bins whose negative weights cancel or outweigh their positive ones."""
        is_cancelled = self.shares <= 1e-12 * np.sqrt(self.moments[:, -1])
        return np.flatnonzero(is_cancelled & (self.counts > 0) & self.frame.has_negative_weights)

    @property
    def is_physical(self) -> bool:
        """Whether every bin that has rows has a positive weight."""
        return not (self.frame.has_negative_weights and len(self.unphysical_bins))

    def checked(self) -> "Binned":
        """Refuse bins that have rows but no positive weight."""
        if not self.is_physical:
            bins = self.unphysical_bins
            raise ContractError(
                f"bin {bins[0]} has a net weight of {self.weights[bins[0]]:g}, but information "
                "needs a positive one: merge it with a neighbour, or use more rows"
            )
        return self

    @cached_property
    def root(self) -> Floats:
        """``B`` such that ``B.T @ B`` is the whitened information, prior included."""
        bins = (self.means @ self.frame.matrix) * np.sqrt(np.maximum(self.shares, 0))[:, None]
        return np.concatenate([bins, self.frame.prior_root])

    @cached_property
    def nuisance_basis(self) -> Floats:
        """Orthonormal columns that span the nuisance part of `root`."""
        basis, sizes, _ = np.linalg.svd(self.root[:, : self.frame.n_nuisance], full_matrices=False)
        return basis[:, sizes**2 > LOST]

    @cached_property
    def profiled_root(self) -> Floats:
        """The same as `root` for the Schur complement of the nuisances."""
        if not self.frame.n_nuisance:
            return self.root
        interest, basis = self.root[:, self.frame.n_nuisance :], self.nuisance_basis
        return interest - basis @ (basis.T @ interest)

    @cached_property
    def nuisance_whitening(self) -> Floats:
        """Takes scores to coordinates in which the binned nuisance information is the identity."""
        size = self.frame.n_nuisance
        inverse = np.linalg.pinv(self.nuisance_basis.T @ self.root[:, :size], rtol=0)
        return self.frame.matrix[:, :size] @ inverse.astype(np.float64)

    @cached_property
    def metric_root(self) -> Floats:
        """``A`` such that ``A @ A.T`` is the objective's gradient, if that is finite."""
        size = self.frame.n_nuisance
        regression = self.nuisance_whitening @ (self.nuisance_basis.T @ self.root[:, size:])
        _, sizes, axes = np.linalg.svd(self.profiled_root, full_matrices=False)
        root: Floats = (self.frame.matrix[:, size:] - regression) @ (axes.T / sizes)
        return root

    @cached_property
    def log_retention(self) -> float:
        """The log determinant of what the criterion is about, relative to the unbinned one."""
        return log_determinant(spectrum(self.profiled_root))

    @property
    def retention(self) -> float:
        return math.exp(self.log_retention / max(self.frame.n_counted, 1))

    @property
    def objective(self) -> float:
        return self.log_retention + self.frame.objective_offset


def spectrum(root: Floats) -> Floats:
    """Return the ascending eigenvalues of ``root.T @ root``."""
    values = np.zeros(root.shape[1])
    values[: min(root.shape)] = np.linalg.svd(root, compute_uv=False) ** 2
    return values[::-1]


def log_determinant(eigenvalues: Floats) -> float:
    """Return the sum of the logs, or minus infinity if a direction is lost."""
    return float(np.log(eigenvalues).sum()) if (eigenvalues > LOST).all() else -math.inf
