"""A retention with its sampling error."""

from dataclasses import dataclass
from typing import Literal

from scorebin._value import Value

RetentionStatus = Literal[
    "ok",
    "insufficient_cells",
    "singular_full_information",
    "singular_retained_information",
    "degenerate_variance",
]


@dataclass(frozen=True, repr=False)
class RetentionUncertainty(Value):
    """A retention with its sampling error.

    Attributes
    ----------
    estimate, standard_error
        The retention under the criterion, and its error. The status says why either is None.
    confidence_interval, confidence_level
        The Wald interval, which is not clipped to [0, 1]; None unless the status is ``"ok"``.
    n_observations
        The number of rows with weight.
    status
        ``"insufficient_cells"``: too few bins to measure all directions.
        ``"singular_full_information"``: the scores are all zero.
        ``"singular_retained_information"``: the bins lose a direction, so the estimate is zero.
        ``"degenerate_variance"``: the first-order error is zero, as when nothing is lost.
    """

    estimate: float | None
    standard_error: float | None
    confidence_interval: tuple[float, float] | None
    confidence_level: float
    n_observations: int
    status: RetentionStatus
