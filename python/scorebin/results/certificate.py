"""The outcome of a search over all partitions."""

from dataclasses import dataclass
from typing import Literal

from scorebin._types import Labels
from scorebin._value import Value


@dataclass(frozen=True, repr=False, eq=False)
class PartitionCertificate(Value):
    """The best partition that branch and bound met, and how good any other could be.

    Attributes
    ----------
    status
        ``"optimal"`` if the search finished, else ``"budget_exhausted"``.
    objective, retention, labels
        Of the best partition, as in `PartitionResult`.
    upper_bound, gap
        No partition exceeds this objective by more than the config's ``gain_tolerance``; and its
        distance from ``objective``, which is zero for an optimal partition.
    nodes_explored
        The work done, at most the config's ``max_nodes``.
    incumbent_was_optimal
        Whether the starting partition was proved optimal.
    """

    status: Literal["optimal", "budget_exhausted"]
    objective: float
    labels: Labels
    upper_bound: float
    gap: float
    nodes_explored: int
    incumbent_was_optimal: bool
    retention: float

    def _summary(self) -> dict[str, object]:
        names = ("status", "retention", "gap", "nodes_explored", "incumbent_was_optimal")
        return {name: getattr(self, name) for name in names}
