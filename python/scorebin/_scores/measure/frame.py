"""The core's view of a sample: its rows, and coordinates in which its information is white."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.settings import as_rank_tolerance
from scorebin._base.types import Floats
from scorebin._scores.data.config import ExecutionConfig, as_execution
from scorebin._scores.data.criteria import ResolvedCriterion
from scorebin._scores.data.sample import ScoreSample
from scorebin.errors import ContractError

# Exactly dependent float64 columns differ by rounding, far below this share of their size.
_SMALLEST_RESIDUAL = 1e-12
_EPSILON = float(np.finfo(np.float64).eps)


class Rows(NamedTuple):
    """Checked scores and weights, and the threads to use on them."""

    blocks: list[NDArray[Any]]
    weights: Floats | None
    n_threads: int | None

    @classmethod
    def of(cls, sample: ScoreSample, execution: ExecutionConfig | None) -> "Rows":
        return cls(sample._blocks, sample.given_weights, as_execution(execution).n_threads)


class Frame(NamedTuple):
    """Coordinates ``z = s @ matrix``, nuisances first, with ``s = z @ loadings``.

    In them the unbinned information plus the prior, over the total weight, is the identity.
    """

    matrix: Floats
    loadings: Floats
    n_nuisance: int
    prior_root: Floats
    total_weight: float
    has_negative_weights: bool
    interest: tuple[int, ...]
    rank_rtol: float

    @classmethod
    def of(
        cls, rows: Rows, criterion: ResolvedCriterion, epsilon: float, rank_rtol: float | None
    ) -> "Frame":
        """Factorise the rows; by default the rank follows the precision that they came in."""
        rank_rtol = as_rank_tolerance(rank_rtol)
        given_rtol = rank_rtol
        if rank_rtol is None:
            rank_rtol = max(_SMALLEST_RESIDUAL, 4 * epsilon) ** 2
        # Below this, rounding alone would count as a direction.
        usable = max(rank_rtol, (16 * _EPSILON) ** 2)
        fields = _core.frame(rows, criterion.interest, criterion.prior, usable)
        frame = cls(**fields, interest=criterion.interest, rank_rtol=rank_rtol)
        if frame.interest:
            frame._refuse_rounding(max(16 * _EPSILON, epsilon if given_rtol is None else 0))
        return frame

    def _refuse_rounding(self, epsilon: float) -> None:
        """Nearly equal nuisances magnify rounding until it can pass for an efficient score."""
        noise = np.abs(self.loadings).max(axis=0) @ np.abs(self.matrix[:, self.n_nuisance :])
        if noise.max() * epsilon > 1:
            columns = " or ".join(map(str, self.interest))
            raise ContractError(
                f"the other columns explain column {columns} up to rounding, so no information "
                "about it is left after profiling; constrain or drop the nuisances that mimic it"
            )

    @property
    def rank(self) -> int:
        return len(self.loadings)

    @property
    def n_counted(self) -> int:
        """The number of directions that the criterion is about."""
        return self.rank - self.n_nuisance

    @property
    def interest_loadings(self) -> Floats:
        """Takes the coordinates of interest to the efficient scores."""
        return self.loadings[self.n_nuisance :, self.interest]

    @property
    def objective_offset(self) -> float:
        """The unbinned objective: absolute if profiled, and zero by convention under plain D."""
        if not self.interest:
            return 0.0
        log_root = float(np.linalg.slogdet(self.interest_loadings).logabsdet)
        return 2 * log_root + len(self.interest) * math.log(self.total_weight)

    @property
    def rounding(self) -> float:
        """A generous size for the rounding error of an objective."""
        cancellation = np.abs(self.loadings) @ np.abs(self.matrix)
        return 64 * _EPSILON * float(cancellation.max()) * (1 + abs(self.objective_offset))

    def rounded_up(self, log_retention: float) -> float:
        """Return a ceiling raised by its rounding error, which grows as less is kept."""
        return log_retention + self.rounding / math.exp(max(log_retention / self.n_counted, -20))

    def information(self, root: Floats) -> Floats:
        """Return ``root.T @ root`` in the sample's own units of weight."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = root * math.sqrt(self.total_weight)
            return scaled.T @ scaled
