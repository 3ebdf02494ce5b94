"""A ceiling on the profiled information of every partition."""

from dataclasses import dataclass

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin._scores.results.partition import PartitionResult
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class EfficientScoreBound(Value):
    """No partition of these rows into ``n_bins`` bins has a higher profiled objective.

    With signed weights, that covers the partitions that keep each negative row with the
    neighbours it was merged with, which are those that `optimize_partition` searches.

    Attributes
    ----------
    upper_bound
        The ceiling on the absolute log determinant.
    retention
        The same as a share of the unbinned profiled information.
    labels
        The best of the interval partitions that were met; a good start for the exchange.
    efficient_scores
        The tilted scores that give the bound, with a column for each parameter of interest.
    """

    upper_bound: float
    labels: Labels
    efficient_scores: Floats
    n_bins: int
    interest: tuple[int, ...]
    retention: float
    _fingerprint: int
    _prior: Floats | None

    def gap_to(self, partition_result: PartitionResult) -> float:
        """Return how far a profiled partition of the same rows lies below the ceiling, in nats."""
        if not isinstance(partition_result, PartitionResult):
            raise TypeError(
                f"gap_to needs a PartitionResult, not {type(partition_result).__name__}"
            )
        task = partition_result._task
        prior = task.resolved.prior
        if set(task.frame.interest) != set(self.interest):
            raise ContractError(
                f"gap_to needs a partition under ProfiledDOptimality with interest {self.interest}"
            )
        if task.n_bins > self.n_bins:
            raise ContractError(
                f"the partition has {task.n_bins} bins, but the ceiling is for {self.n_bins}"
            )
        if _core.fingerprint(task.rows) != self._fingerprint:
            raise ContractError("the partition is of other rows or other weights than the ceiling")
        if not np.all(
            (0 if prior is None else prior) == (0 if self._prior is None else self._prior)
        ):
            raise ContractError("the partition has another prior or constraints than the ceiling")
        return self.upper_bound - partition_result.objective

    def _summary(self) -> dict[str, object]:
        names = ("retention", "upper_bound", "n_bins", "interest")
        return {name: getattr(self, name) for name in names}
