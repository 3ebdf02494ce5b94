"""`fit_quantizer` on rows in memory."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from scorebin._base.types import Floats, Labels
from scorebin._scores.data.config import (
    ExecutionConfig,
    PartitionConfig,
    QuantizerConfig,
)
from scorebin._scores.data.criteria import (
    Criterion,
)
from scorebin._scores.data.providers import ScoreProvider, materialize
from scorebin._scores.data.sample import as_sample
from scorebin._scores.fit.partition import with_tolerance
from scorebin._scores.fit.selection import measure_held_out, select_profiled_rule
from scorebin._scores.fit.solvers import FittedRule, solve
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.task import PURITIES, Task
from scorebin._scores.results.fit import QuantizerResult, retention_under
from scorebin.errors import ContractError

Diagnostics = Literal["final", "endpoints", "full"]


def fit_in_memory(
    source: Any,
    provider: ScoreProvider | None,
    validation: Any,
    n_bins: int,
    criterion: Criterion,
    config: QuantizerConfig | None,
    execution: ExecutionConfig,
    diagnostics: Diagnostics,
) -> QuantizerResult:
    rank_rtol = None if config is None else config.rank_rtol
    sample, source_kind = materialize(source, provider)
    task = Task.of(sample, criterion, n_bins, rank_rtol, execution)
    check = None
    if validation is not None:
        held = as_sample(
            materialize(validation, provider, training=source)[0], schema=sample.schema
        )
        if held._shape[1] != sample._shape[1]:
            raise ContractError(
                f"validation has {held._shape[1]} score columns, but the source has "
                f"{sample._shape[1]}"
            )
        check = Task.of(held, task.resolved.criterion, n_bins, rank_rtol, execution)

    fit, labels, train = _fit_with_positive_bins(task, check, config, execution)
    rule, trace, held_out = fit
    last = len(trace.steps) - 1
    scored = {"final": [], "endpoints": range(min(last, 1)), "full": range(last)}[diagnostics]
    trace = replace(trace, train_hard_retention=_hard_retentions(fit, scored, task, train))
    checked = None
    if check is not None:
        check_labels = rule._predict(check.rows)
        checked = check.binned(check_labels)
        retentions = _hard_retentions(fit, scored, check, checked)
        trace = replace(trace, validation_hard_retention=retentions)
        held_out = held_out or measure_held_out(check, check_labels, checked)

    hardening_gap = 0.0 if isinstance(config, PartitionConfig) else None
    if trace.soft_retention is not None:
        hardening_gap = float(trace.soft_retention[-1]) - train.retention
    return QuantizerResult(
        quantizer=rule,
        config=with_tolerance(config),
        trace=trace,
        labels=labels,
        hardening_gap=hardening_gap,
        source_kind=source_kind,
        held_out=held_out,
        _train=train,
        _validation=checked,
    )


def _fit_with_positive_bins(
    task: Task,
    check: Task | None,
    config: QuantizerConfig | None,
    execution: ExecutionConfig,
) -> tuple[FittedRule, Labels, Binned]:
    for purity in PURITIES:
        task = task._replace(purity=purity)
        if config is None:
            fit = select_profiled_rule(task, check, execution)
        else:
            fit = solve(task, config, execution)
        labels = fit.rule._predict(task.rows)
        binned = task.binned(labels)
        is_filled = binned.counts.all() and binned.is_physical
        if is_filled or not task.frame.has_negative_weights:
            break
    return fit, labels, binned.checked()


def _hard_retentions(fit: FittedRule, scored: Iterable[int], task: Task, final: Binned) -> Floats:
    criterion = task.resolved.criterion
    retentions = np.full(len(fit.trace.steps), np.nan)
    retentions[-1] = retention_under(criterion, final)
    for snapshot in scored:
        rule = replace(fit.rule, centers=fit.trace.centers[snapshot])
        retentions[snapshot] = retention_under(criterion, rule._bin(task))
    return retentions
