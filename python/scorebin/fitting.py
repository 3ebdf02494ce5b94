"""Fitting a rule that labels new rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from scorebin._binned import Binned
from scorebin._lazy import is_lazy
from scorebin._progress import shows_progress
from scorebin._settings import as_bin_count, as_choice
from scorebin._solvers import Fit, solve
from scorebin._task import PURITIES, Task
from scorebin._types import Floats, Labels
from scorebin.config import (
    DExchangeConfig,
    ExecutionConfig,
    KMeansConfig,
    PartitionConfig,
    QuantizerConfig,
    SoftVoronoiConfig,
    as_execution,
)
from scorebin.criteria import Criterion, DOptimality, NormalizedTrace, ProfiledDOptimality
from scorebin.errors import ContractError
from scorebin.providers import ScoreProvider, materialize
from scorebin.results.fit import QuantizerResult, retention_under
from scorebin.selection import measure_held_out, select_profiled_rule
from scorebin.sources import as_sample

Diagnostics = Literal["final", "endpoints", "full"]


@shows_progress
def fit_quantizer(
    source: Any,
    *,
    provider: ScoreProvider | None = None,
    validation: Any = None,
    n_bins: int,
    criterion: Criterion | None = None,
    config: QuantizerConfig | None = None,
    diagnostics: Diagnostics = "endpoints",
    execution: ExecutionConfig | None = None,
) -> QuantizerResult:
    """Fit a rule that puts any score in one of ``n_bins`` bins.

    Under `ProfiledDOptimality` with no config, several candidate rules are fitted, and the one that
    does best on rows that did not fit it is returned, with that held-out figure.

    Parameters
    ----------
    source
        A `ScoreSample`, array or data frame of scores; or, with ``provider``, an
        `ObservationSample` or `IntegrationSource`. A Dask array or frame, or a
        `scorebin.dask.LazySample`, is read in passes, and the result's labels are lazy.
    provider
        Turns observations into scores.
    validation
        A second source. It is only reported on, except that the default profiled fit chooses among
        its candidates on it, in place of cross-validation.
    criterion
        By default `DOptimality`, or `NormalizedTrace` for a `KMeansConfig`.
    config
        Chooses the solver. `DExchangeConfig`, `MahalanobisLloydConfig` and `ScalarDPConfig` are for
        plain D, `SoftVoronoiConfig` for plain or profiled D, and `KMeansConfig` for the trace.
    diagnostics
        Which snapshots of the trace get their hard retention measured.
    """
    n_bins, execution = as_bin_count(n_bins), as_execution(execution)
    as_choice(diagnostics, "diagnostics", ("final", "endpoints", "full"))
    criterion, config = _paired(criterion, config)
    if is_lazy(source):
        from scorebin.dask._fit import fit as fit_lazily

        return fit_lazily(source, provider, validation, n_bins, criterion, config, execution)
    rank_rtol = None if config is None else config.rank_rtol
    sample, source_kind = materialize(source, provider)
    task = Task.of(sample, criterion, n_bins, rank_rtol, execution)
    check = None
    if validation is not None:
        held = as_sample(
            materialize(validation, provider, training=source)[0], schema=sample.schema
        )
        if held.scores.shape[1] != sample.scores.shape[1]:
            raise ContractError(
                f"validation has {held.scores.shape[1]} score columns, but the source has "
                f"{sample.scores.shape[1]}"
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
        config=config,
        trace=trace,
        labels=labels,
        hardening_gap=hardening_gap,
        source_kind=source_kind,
        held_out=held_out,
        _train=train,
        _validation=checked,
    )


def _paired(
    criterion: Criterion | None, config: QuantizerConfig | None
) -> tuple[Criterion, QuantizerConfig | None]:
    """Fill in whichever of the two is missing, and refuse a pair that does not fit."""
    if not isinstance(config, QuantizerConfig | None):
        raise TypeError(f"config must be one of scorebin's solver configs, not {config!r:.60}")
    if criterion is None:
        criterion = NormalizedTrace() if isinstance(config, KMeansConfig) else DOptimality()
    is_trace = isinstance(criterion, NormalizedTrace)
    is_profiled = isinstance(criterion, ProfiledDOptimality)
    if config is None and is_profiled:
        return criterion, None
    if config is None:
        return criterion, KMeansConfig() if is_trace else DExchangeConfig()
    if is_trace != isinstance(config, KMeansConfig) or (
        is_profiled and not isinstance(config, SoftVoronoiConfig)
    ):
        raise ContractError(
            f"{type(config).__name__} cannot fit a rule for {type(criterion).__name__}: leave "
            "config unset to get a solver that can"
        )
    return criterion, config


def _fit_with_positive_bins(
    task: Task,
    check: Task | None,
    config: QuantizerConfig | None,
    execution: ExecutionConfig,
) -> tuple[Fit, Labels, Binned]:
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


def _hard_retentions(fit: Fit, scored: Iterable[int], task: Task, final: Binned) -> Floats:
    criterion = task.resolved.criterion
    retentions = np.full(len(fit.trace.steps), np.nan)
    retentions[-1] = retention_under(criterion, final)
    for snapshot in scored:
        rule = replace(fit.rule, centers=fit.trace.centers[snapshot])
        retentions[snapshot] = retention_under(criterion, rule._bin(task))
    return retentions
