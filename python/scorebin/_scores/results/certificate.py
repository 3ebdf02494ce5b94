"""What `scorebin.certify` finds: whether labels are locally stable, or the best of all."""

from dataclasses import dataclass
from typing import Literal

from scorebin._base.types import Labels
from scorebin._base.value import Value
from scorebin._scores.data.criteria import Criterion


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


@dataclass(frozen=True, repr=False)
class StabilityReport(Value):
    """The outcome of one exact scan of all single moves.

    Attributes
    ----------
    stable
        Whether no move gains more than ``gain_tolerance``.
    best_gain
        The largest gain; minus infinity if no row can move.
    best_move
        Its row and destination; None if the labels are stable.
    objective, retention
        Of the labels, as in `PartitionResult`.
    gain_tolerance
        The one given, or else the rounding error of ``best_gain``.
    """

    stable: bool
    best_gain: float
    best_move: tuple[int, int] | None
    objective: float
    n_bins: int
    criterion: Criterion
    gain_tolerance: float
    retention: float
