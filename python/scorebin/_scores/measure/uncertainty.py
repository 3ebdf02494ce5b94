"""The sampling error of a retention that was measured on held-out rows."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from scorebin import _core
from scorebin._base.settings import as_number
from scorebin._base.types import Labels
from scorebin._base.value import Value
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion, NormalizedTrace
from scorebin._scores.data.sample import as_sample
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.frame import Rows
from scorebin._scores.measure.task import Task, checked_labels
from scorebin.errors import ContractError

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


def retention_uncertainty(
    scores: Any,
    assignments: Any,
    *,
    weights: Any = None,
    criterion: Criterion | None = None,
    n_bins: int | None = None,
    confidence_level: float = 0.95,
    rank_rtol: float | None = None,
    execution: ExecutionConfig | None = None,
) -> RetentionUncertainty:
    """Measure the retention of a rule's labels, with its standard error and an interval.

    The error is the first-order spread over samples of as many independent rows, each drawn with
    its weight. It holds for labels from a rule that was fitted on other rows. It does not cover
    the optimism of labels fitted to these rows, nor errors in the scores themselves.

    Parameters
    ----------
    scores
        An array of shape [N, P], a data frame or a `ScoreSample`.
    assignments
        Each row's bin, from zero.
    weights
        Simulation weights, which may be signed. A row of weight 3 counts as one draw, not three.
    criterion
        `DOptimality` (the default) or `ProfiledDOptimality`, with any constraints or prior.
    n_bins
        By default one more than the largest label.
    confidence_level
        The coverage of the interval.
    rank_rtol
        As in `information_report`.
    """
    level = as_number(confidence_level, "confidence_level", above=0, below=1)
    if isinstance(criterion, NormalizedTrace):
        raise ContractError("retention_uncertainty is for DOptimality and ProfiledDOptimality")
    sample = as_sample(scores, weights)
    labels, n_bins = checked_labels(assignments, n_bins, sample, scores)
    task = Task.of(sample, criterion, n_bins, rank_rtol, execution)
    binned = task.binned(labels).checked()
    n_rows = int(binned.counts.sum())
    if n_rows < 2:
        raise ContractError("retention_uncertainty needs at least two rows with weight")

    estimate = error = interval = None
    status: RetentionStatus = "ok"
    if task.frame.rank == 0:
        status = "singular_full_information"
    elif _has_too_few_bins(binned):
        status = "insufficient_cells"
    elif (estimate := binned.retention) == 0:
        status = "singular_retained_information"
    elif (error := standard_error(task.rows, binned, labels)) <= task.frame.rounding:
        status, error = "degenerate_variance", 0.0
    else:
        half_width = -NormalDist().inv_cdf((1 - level) / 2) * error
        interval = (estimate - half_width, estimate + half_width)
    return RetentionUncertainty(estimate, error, interval, level, n_rows, status)


def standard_error(rows: Rows, binned: Binned, labels: Labels) -> float:
    """Return the delta-method error of ``binned.retention``, which must be positive."""
    return error_from_influence(binned, *influence_sums(rows, binned, labels))


def influence_sums(rows: Rows, binned: Binned, labels: Labels) -> tuple[float, float]:
    """Sum the influences of some of the rows behind ``binned``, and their squares."""
    frame = binned.frame
    interest, metric_root = frame.matrix[:, frame.n_nuisance :], binned.metric_root
    centres = binned.means @ metric_root
    return _core.influence_moments(
        rows,
        labels,
        slopes=2 * metric_root @ centres.T,
        offsets=(centres**2).sum(axis=1).tolist(),
        unbinned_root=np.ascontiguousarray(interest),
        scale=1 / frame.total_weight,
    )


def error_from_influence(binned: Binned, total: float, squares: float) -> float:
    """Return `standard_error` from the `influence_sums` of all rows."""
    # Without a prior the total is zero, since scaling all weights changes nothing.
    variance = max(squares - total**2 / binned.counts.sum(), 0.0)
    return binned.retention * math.sqrt(variance) / binned.frame.n_counted


def _has_too_few_bins(binned: Binned) -> bool:
    """Whether any information in the last direction could only be noise."""
    frame = binned.frame
    n_known = len(frame.prior_root)
    n_spare = len(binned.counts) + n_known - frame.rank
    if n_spare != 0 or n_known == frame.rank:
        return n_spare < 0
    # The bin means of centred scores are linearly dependent, which costs a bin. Scores count as
    # centred when their mean, where the prior says nothing, is within its noise of zero.
    mean = binned.moments[:, :-2].sum(axis=0) @ frame.matrix
    known = np.linalg.qr(frame.prior_root.T)[0]
    distance = np.linalg.norm(mean - known @ (known.T @ mean))
    noise = math.sqrt(binned.noise)
    return bool(distance < min(0.5, (math.sqrt(frame.rank - n_known) + 4) * noise))
