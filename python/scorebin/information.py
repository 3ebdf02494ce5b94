"""Fisher information before and after binning.

Moments are never centred and weights are not normalised. Weights may be signed, so long as the
information and the weight of each bin are positive.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scorebin._base.arrays import check_same_rows
from scorebin._base.input import as_table, require
from scorebin._base.lazy import is_lazy
from scorebin._base.types import Floats
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion, DOptimality, ProfiledDOptimality
from scorebin._scores.data.sample import as_sample
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.reports import (
    InformationReport,
    ProfiledInformationReport,
    profiled_report_on,
    report_on,
)
from scorebin._scores.measure.task import Task, checked_labels
from scorebin.errors import ContractError

__all__ = [
    "binned_fisher_information",
    "efficient_scores",
    "fisher_information",
    "fractional_fisher_information",
    "information_report",
    "profiled_information_report",
]


def fisher_information(
    scores: Any, weights: Any = None, *, execution: ExecutionConfig | None = None
) -> Floats:
    """Return the unbinned information, the sum of ``w s s'``."""
    if is_lazy(scores):
        from scorebin._scores.lazy.reports import unbinned_task

        frame = unbinned_task(scores, weights, execution).frame
    else:
        frame = Task.of(as_sample(scores, weights), None, rank_rtol=0, execution=execution).frame
    return frame.information(frame.loadings)


def binned_fisher_information(
    scores: Any,
    assignments: Any,
    weights: Any = None,
    *,
    n_bins: int | None = None,
    execution: ExecutionConfig | None = None,
) -> Floats:
    """Return the sum over bins of ``W m m'``, for a bin's weight ``W`` and mean score ``m``."""
    _, binned = _sum_by_label(scores, assignments, weights, n_bins, None, 0, execution)
    return binned.frame.information(binned.means * np.sqrt(binned.shares)[:, None])


def fractional_fisher_information(
    scores: Any,
    responsibilities: Any,
    weights: Any = None,
    *,
    execution: ExecutionConfig | None = None,
) -> Floats:
    """Return the binned information when each row is shared among the bins.

    ``responsibilities`` has shape [N, K]; its rows are not negative and sum to one.
    """
    check_same_rows({"scores": scores, "responsibilities": responsibilities})
    task = Task.of(as_sample(scores, weights), None, rank_rtol=0, execution=execution)
    shares = as_table(responsibilities, "responsibilities").values
    if len(shares) != len(task.sample.scores):
        raise ContractError(
            f"responsibilities has {len(shares):,} rows, but scores has {len(task.sample.scores):,}"
        )
    if shares.min() < 0:
        require(shares >= 0, "responsibilities must not be negative")
    totals = shares @ np.ones(shares.shape[1])
    require(np.abs(totals - 1) < 1e-5, "each row of responsibilities must sum to one")
    weights = task.sample.weights / task.frame.total_weight
    squares = np.einsum("nk,nk,n->k", shares, shares, weights**2)
    moments = [shares.T @ (task.sample.scores * weights[:, None]), weights @ shares, squares]
    # Only whether a bin has rows matters here, not how many.
    binned = Binned(task.frame, (squares > 0).astype(np.int64), np.column_stack(moments))
    return task.frame.information(binned.checked().means * np.sqrt(binned.shares)[:, None])


def efficient_scores(
    scores: Any,
    *,
    interest: Any,
    weights: Any = None,
    constraints: Mapping[Any, float] | None = None,
    prior: Any = None,
    execution: ExecutionConfig | None = None,
) -> Floats:
    """Return the columns of interest less their regression on the nuisances.

    ``interest``, ``constraints`` and ``prior`` are as in `ProfiledDOptimality`.
    """
    criterion = ProfiledDOptimality(interest, constraints, prior)
    task = Task.of(as_sample(scores, weights), criterion, execution=execution)
    frame = task.frame
    return task.sample.scores @ (frame.matrix[:, frame.n_nuisance :] @ frame.interest_loadings)


def information_report(
    scores: Any,
    assignments: Any,
    weights: Any = None,
    *,
    n_bins: int | None = None,
    rank_rtol: float | None = None,
    prior: Any = None,
    execution: ExecutionConfig | None = None,
) -> InformationReport:
    """Measure what any labelling keeps of the information about all parameters.

    Parameters
    ----------
    scores
        An array of shape [N, P], a data frame or a `ScoreSample`.
    assignments
        Each row's bin, from zero.
    weights
        One for each row; by default 1.
    n_bins
        By default one more than the largest label.
    rank_rtol
        A column is dependent if the others explain all but this share of its information.
    prior
        As in `DOptimality`.
    """
    criterion = None if prior is None else DOptimality(prior)
    _, binned = _sum_by_label(scores, assignments, weights, n_bins, criterion, rank_rtol, execution)
    return report_on(binned)


def profiled_information_report(
    scores: Any,
    assignments: Any,
    *,
    interest: Any,
    weights: Any = None,
    n_bins: int | None = None,
    schema: ScoreSchema | None = None,
    constraints: Mapping[Any, float] | None = None,
    prior: Any = None,
    execution: ExecutionConfig | None = None,
) -> ProfiledInformationReport:
    """Measure what any labelling keeps about the parameters of interest, nuisances profiled.

    ``interest``, ``constraints`` and ``prior`` are as in `ProfiledDOptimality`, ``schema`` names
    the columns, and the rest is as in `information_report`.
    """
    criterion = ProfiledDOptimality(interest, constraints, prior)
    task, binned = _sum_by_label(
        scores, assignments, weights, n_bins, criterion, None, execution, schema
    )
    return profiled_report_on(binned, task.sample.schema)


def _sum_by_label(
    scores: Any,
    assignments: Any,
    weights: Any,
    n_bins: int | None,
    criterion: Criterion | None,
    rank_rtol: float | None,
    execution: ExecutionConfig | None,
    schema: ScoreSchema | None = None,
) -> tuple[Task, Binned]:
    if is_lazy(scores):
        from scorebin._scores.lazy.reports import sum_by_label

        return sum_by_label(
            scores, assignments, weights, n_bins, criterion, rank_rtol, execution, schema
        )
    sample = as_sample(scores, weights, schema=schema)
    labels, n_bins = checked_labels(assignments, n_bins, sample, scores)
    task = Task.of(sample, criterion, n_bins, rank_rtol, execution)
    return task, task.binned(labels).checked()
