"""A sample checked against a criterion: what every report and solver starts from."""

from typing import Any, NamedTuple

from scorebin._base.arrays import check_same_rows
from scorebin._base.input import as_labels
from scorebin._base.types import Labels
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion, ResolvedCriterion, resolve_criterion
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.frame import Frame, Rows

PURITIES = (0.5, 0.75, 0.9)
"""Ever stricter demands on the net weight of merged signed rows, until all bins are positive."""
CORE_TUNING: dict[str, float] = {}
"""Changes to the core's tuned constants, which only the ablation benchmark makes."""


class Task(NamedTuple):
    """Rows, their frame under a criterion, and a number of bins."""

    sample: ScoreSample
    resolved: ResolvedCriterion
    rows: Rows
    frame: Frame
    n_bins: int
    purity: float = PURITIES[0]

    @property
    def tuning(self) -> dict[str, float]:
        return CORE_TUNING

    @classmethod
    def of(
        cls,
        sample: ScoreSample,
        criterion: Criterion | None,
        n_bins: int = 1,
        rank_rtol: float | None = None,
        execution: ExecutionConfig | None = None,
    ) -> "Task":
        resolved = resolve_criterion(criterion, sample._shape[1], sample.schema)
        rows = Rows.of(sample, execution)
        frame = Frame.of(rows, resolved, sample.epsilon, rank_rtol)
        return cls(sample, resolved, rows, frame, n_bins)

    def binned(self, labels: Labels) -> Binned:
        return Binned.of(self.rows, self.frame, labels, self.n_bins)


def checked_labels(
    labels: Any, n_bins: int | None, sample: ScoreSample, scores: Any, name: str = "assignments"
) -> tuple[Labels, int]:
    """Check labels for ``sample``, which the caller gave as ``scores``."""
    check_same_rows({"scores": scores, name: labels})
    return as_labels(labels, sample._shape[0], n_bins, name, sample.given_weights)
