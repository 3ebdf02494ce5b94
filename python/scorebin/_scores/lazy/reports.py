"""Exact reports and lazy labels. Each report reads the rows once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scorebin._base.dask.blocks import names_of
from scorebin._base.progress import progress
from scorebin._base.settings import as_bin_count
from scorebin._base.types import Labels
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.lazy.sample import Labeller, LazySample, Part, Passes
from scorebin._scores.lazy.summaries import Digest, Totals
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.task import Task


def digest(passes: Passes) -> Digest:
    with progress("information"):
        return passes.reduce(lambda part: Digest.of(part.sample), Digest.plus)


def unbinned_task(scores: Any, weights: Any, execution: ExecutionConfig | None) -> Task:
    return digest(Passes(scores, weights)).task(None, 1, 0, execution)


def sum_by_label(
    scores: Any,
    assignments: Any,
    weights: Any,
    n_bins: int | None,
    criterion: Criterion | None,
    rank_rtol: float | None,
    execution: ExecutionConfig | None,
    schema: ScoreSchema | None,
) -> tuple[Task, Binned]:
    if assignments is None:
        raise TypeError("assignments must hold each row's bin, not None")
    n_bins = None if n_bins is None else as_bin_count(n_bins)
    passes = Passes(scores, weights, schema=schema, assignments=assignments, n_bins=n_bins)
    whole, totals = _survey(passes, lambda part: np.asarray(part.labels), n_bins)
    task = whole.task(criterion, len(totals.counts), rank_rtol, execution)
    return task, totals.binned(task.frame).checked()


def sum_by_rule(
    label: Labeller,
    schema: ScoreSchema | None,
    n_bins: int,
    scores: Any,
    weights: Any,
    criterion: Criterion,
    rank_rtol: float | None,
) -> Binned:
    passes = Passes(scores, weights, schema=schema)
    whole, totals = _survey(passes, lambda part: label(part.sample), n_bins)
    return totals.binned(whole.task(criterion, n_bins, rank_rtol, None).frame)


def predict(
    scores: Any, schema: ScoreSchema | None, check_width: Callable[[int], None], label: Labeller
) -> Any:
    passes = Passes(scores, schema=schema)
    # A wrong width is refused now, and not when someone computes the labels.
    rows = passes.rows
    width = len(names_of(rows) or ()) or (len(rows) if isinstance(rows, dict) else 1)
    if getattr(rows, "ndim", 1) == 2:
        width = rows.shape[1]
    # A sample with a schema may hold more columns than the rule picks from it.
    if not (isinstance(scores, LazySample) and scores.schema) and not np.isnan(width):
        check_width(width)
    return passes.labels(label)


def _survey(
    passes: Passes, label: Callable[[Part], Labels], n_bins: int | None
) -> tuple[Digest, Totals]:
    def work(part: Part) -> tuple[Digest, Totals]:
        labels = label(part)
        totals = Totals.of(part.sample, labels, n_bins or int(labels.max()) + 1)
        return Digest.of(part.sample), totals

    with progress("information"):
        return passes.reduce(work, lambda a, b: (a[0].plus(b[0]), a[1].plus(b[1])))
