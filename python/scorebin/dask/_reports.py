"""Exact reports and lazy labels. Each report reads the rows once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scorebin._binned import Binned
from scorebin._progress import progress
from scorebin._settings import as_bin_count
from scorebin._task import Task
from scorebin._types import Labels
from scorebin.config import ExecutionConfig
from scorebin.criteria import Criterion
from scorebin.dask._blocks import names_of
from scorebin.dask._sample import LazySample, Part, Passes
from scorebin.dask._summaries import Digest, Totals
from scorebin.quantizer import Quantizer
from scorebin.schema import ScoreSchema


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
    rule: Quantizer, scores: Any, weights: Any, criterion: Criterion, rank_rtol: float | None
) -> Binned:
    passes = Passes(scores, weights, schema=rule.schema)
    whole, totals = _survey(passes, lambda part: labels_of(rule, part), rule.n_bins)
    return totals.binned(whole.task(criterion, rule.n_bins, rank_rtol, None).frame)


def predict(rule: Quantizer, scores: Any) -> Any:
    passes = Passes(scores, schema=rule.schema)
    # A wrong width is refused now, and not when someone computes the labels.
    rows = passes.rows
    width = len(names_of(rows) or ()) or (len(rows) if isinstance(rows, dict) else 1)
    if getattr(rows, "ndim", 1) == 2:
        width = rows.shape[1]
    # A sample with a schema may hold more columns than the rule picks from it.
    if not (isinstance(scores, LazySample) and scores.schema) and not np.isnan(width):
        rule.transform._require_width(width)
    return passes.labels(rule)


def labels_of(rule: Quantizer, part: Part) -> Labels:
    return rule.predict_scores(part.sample)


def _survey(
    passes: Passes, label: Callable[[Part], Labels], n_bins: int | None
) -> tuple[Digest, Totals]:
    def work(part: Part) -> tuple[Digest, Totals]:
        labels = label(part)
        totals = Totals.of(part.sample, labels, n_bins or int(labels.max()) + 1)
        return Digest.of(part.sample), totals

    with progress("information"):
        return passes.reduce(work, lambda a, b: (a[0].plus(b[0]), a[1].plus(b[1])))
