"""Labelling one table by exact exchange."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scorebin import _core
from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_bin_count
from scorebin._base.types import Labels
from scorebin._scores.data.config import (
    DExchangeConfig,
    ExecutionConfig,
    MahalanobisLloydConfig,
    PartitionConfig,
    as_execution,
)
from scorebin._scores.data.criteria import Criterion, NormalizedTrace
from scorebin._scores.data.provenance import ScoreProvenance
from scorebin._scores.data.sample import as_sample
from scorebin._scores.measure.task import PURITIES, Task, checked_labels
from scorebin._scores.results.partition import PartitionResult
from scorebin._scores.rule.quantizer import rule_from_exchange
from scorebin.errors import ContractError

_DEFAULT_CONFIG = DExchangeConfig()

Config = TypeVar("Config")


class SearchSettings(NamedTuple):
    """What a config asks of the core's exchange."""

    seed: int
    n_starts: int
    tolerance: float
    collapse_duplicates: bool | None
    is_certified: bool = False
    is_random: bool = False
    n_restarts: int = 1
    lloyd_steps: int = 0
    max_scans: int | None = None
    batch_moves: bool = True
    first_improvement: bool = False

    @classmethod
    def of(cls, given: PartitionConfig | None) -> "SearchSettings":
        config = given or _DEFAULT_CONFIG
        shared = cls(
            seed=config.seed,
            n_starts=config.initializer_restarts,
            tolerance=config.gain_tolerance or 0.0,
            collapse_duplicates=config.collapse_duplicates,
        )
        if isinstance(config, MahalanobisLloydConfig):
            max_scans = 0 if config.guard == "reject" else None
            return shared._replace(lloyd_steps=config.max_iter, max_scans=max_scans)
        return shared._replace(
            is_certified=given is None,
            is_random=config.init == "random",
            n_restarts=config.solver_restarts,
            max_scans=config.max_iter,
            batch_moves=config.batch_moves,
            first_improvement=config.first_improvement,
        )


@shows_progress
def optimize_partition(
    scores: Any,
    *,
    weights: Any = None,
    n_bins: int,
    criterion: Criterion | None = None,
    config: PartitionConfig | None = None,
    provenance: ScoreProvenance | None = None,
    initial_labels: Any = None,
    execution: ExecutionConfig | None = None,
) -> PartitionResult:
    """Put the rows of one table into the bins that keep the most information.

    Parameters
    ----------
    scores
        An array of shape [N, P], a data frame or a `ScoreSample`.
    weights
        One for each row, by default 1. They may be signed.
    n_bins
        At least the rank of the scores, unless there is a prior.
    criterion
        `DOptimality` (the default) or `ProfiledDOptimality`.
    config
        `DExchangeConfig` or `MahalanobisLloydConfig`. Without one, a profiled search starts from
        the partitions behind its tight ceiling, which usually proves the result all but optimal.
    provenance
        Where the scores came from.
    initial_labels
        Replaces the seeding of the first restart. Every bin must have a row.

    Returns
    -------
    PartitionResult
        Labels for these rows only. For a rule that labels new rows, use `fit_quantizer`.
    """
    n_bins, execution = as_bin_count(n_bins), as_execution(execution)
    if not isinstance(config, PartitionConfig | None):
        raise TypeError(
            "optimize_partition takes a DExchangeConfig or a MahalanobisLloydConfig, not "
            f"{type(config).__name__}; the other configs are for fit_quantizer"
        )
    refuse_trace(criterion)
    sample = as_sample(scores, weights, provenance=provenance)
    if initial_labels is not None:
        initial_labels, _ = checked_labels(initial_labels, n_bins, sample, scores, "initial_labels")
    task = Task.of(sample, criterion, n_bins, (config or _DEFAULT_CONFIG).rank_rtol, execution)
    if initial_labels is not None:
        refuse_empty_bins(task.binned(initial_labels).counts, "initial_labels")

    settings = SearchSettings.of(config)
    solved = _core.optimize(task, settings, initial_labels)
    labels = solved["labels"]
    if task.frame.has_negative_weights and not task.frame.interest and solved["is_stable"]:
        solved, labels = _among_rules(task, settings, initial_labels, solved, execution)
    binned = task.binned(labels)
    history = np.add(solved["history"]["values"], task.frame.objective_offset)
    return PartitionResult(
        labels=labels,
        objective=binned.objective,
        criterion=task.resolved.criterion,
        config=with_tolerance(
            config or _DEFAULT_CONFIG, solved["best_gain"] if solved["is_stable"] else 0.0
        ),
        execution=execution,
        accepted_moves=0 if settings.max_scans == 0 else solved["moves"],
        scans=solved["scans"],
        lloyd_iterations=solved["lloyd_steps_tried"],
        accepted_lloyd_steps=solved["lloyd_steps_kept"],
        exchange_stable=solved["is_stable"],
        best_remaining_gain=solved["best_gain"],
        objective_history=np.r_[history[:-1], binned.objective],
        _own_labels=labels.astype(np.uint16),  # The caller may edit the public ones.
        _task=task if sample is scores else _with_own_rows(task),
        _binned=binned,
        _centres=solved["history"]["centres"][-1],
        _metric=solved["metric"],
        _ceiling=solved["ceiling"],
    )


def with_tolerance(config: Config, discounted: float = 0.0) -> Config:
    """Fill in an exchange's missing tolerance with the largest gain that it took for rounding."""
    if isinstance(config, PartitionConfig) and config.gain_tolerance is None:
        return replace(config, gain_tolerance=max(discounted, 0.0))
    return config


def _among_rules(
    task: Task,
    settings: SearchSettings,
    initial_labels: Labels | None,
    first: "_core.Solved",
    execution: ExecutionConfig,
) -> tuple["_core.Solved", Labels]:
    """Label signed rows by the rule of their merged groups, so that the result compiles."""
    for purity in PURITIES:
        is_first = purity == task.purity
        stricter = task._replace(purity=purity)
        solved = first if is_first else _core.optimize(stricter, settings, initial_labels)
        rule = rule_from_exchange(task, solved, execution)
        labels = rule._predict(task.rows)
        binned = task.binned(labels)
        if binned.counts.all() and binned.is_physical:
            return solved, labels
    return first, first["labels"]


def _with_own_rows(task: Task) -> Task:
    """Copy borrowed rows, which the caller may change before a report is read."""
    own = copy.copy(task.sample)._own(task.rows.n_threads)
    rows = task.rows._replace(blocks=own._blocks, weights=own.given_weights)
    return task._replace(sample=own, rows=rows)


def refuse_trace(criterion: Criterion | None) -> None:
    """Refuse the one criterion that has no exchange."""
    if isinstance(criterion, NormalizedTrace):
        raise ContractError(
            "the exchange is for DOptimality and ProfiledDOptimality; fit NormalizedTrace with "
            "fit_quantizer"
        )


def refuse_empty_bins(counts: Any, name: str) -> None:
    """Refuse labels that leave a bin without a row of any weight."""
    if not counts.all():
        raise ContractError(f"{name} must fill every bin, but bin {counts.argmin()} has no weight")
