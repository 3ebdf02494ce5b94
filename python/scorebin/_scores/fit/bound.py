"""The ceiling on profiled information."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from scorebin import _core
from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_bin_count, as_flag
from scorebin._scores.data.config import ExecutionConfig, ScalarDPConfig
from scorebin._scores.data.criteria import ProfiledDOptimality
from scorebin._scores.data.sample import as_sample
from scorebin._scores.measure.task import Task
from scorebin._scores.results.bound import EfficientScoreBound
from scorebin.errors import ContractError


@shows_progress
def efficient_score_bound(
    scores: Any,
    *,
    interest: Any,
    weights: Any = None,
    n_bins: int,
    config: ScalarDPConfig | None = None,
    tighten: bool = False,
    constraints: Mapping[Any, float] | None = None,
    prior: Any = None,
    execution: ExecutionConfig | None = None,
) -> EfficientScoreBound:
    """Bound the profiled information of every partition into ``n_bins`` bins.

    Whatever multiple of the nuisance scores is taken from the score of interest, the best
    intervals of that *tilted* score keep at least as much as any bins keep after profiling.
    With several parameters of interest the bound is a product over them, and loose.

    Parameters
    ----------
    scores, weights, n_bins
        As in `optimize_partition`.
    interest, constraints, prior
        As in `ProfiledDOptimality`.
    config
        Sets the rank tolerance and an optional cap on the rows.
    tighten
        Search for the tilt of the least bound. By default the tilt is the unbinned regression.
    """
    n_bins, tighten = as_bin_count(n_bins), as_flag(tighten, "tighten")
    if not isinstance(config, ScalarDPConfig | None):
        raise TypeError(f"config must be a ScalarDPConfig, not {type(config).__name__}")
    criterion = ProfiledDOptimality(interest, constraints, prior)
    rank_rtol = None if config is None else config.rank_rtol
    task = Task.of(as_sample(scores, weights), criterion, n_bins, rank_rtol, execution)
    refuse_more_rows(task, config)
    frame, ceiling = task.frame, _core.ceiling(task, tighten)
    value = frame.rounded_up(ceiling["value"])
    tilted = frame.matrix @ np.transpose(ceiling["directions"]) @ frame.interest_loadings
    return EfficientScoreBound(
        upper_bound=value + frame.objective_offset,
        labels=ceiling["labels"],
        efficient_scores=task.sample.scores @ tilted,
        n_bins=n_bins,
        interest=frame.interest,
        retention=math.exp(value / frame.n_counted),
        _fingerprint=_core.fingerprint(task.rows),
        _prior=task.resolved.prior,
    )


def refuse_more_rows(task: Task, config: ScalarDPConfig | None) -> None:
    """Hold the scalar programme to the cap on distinct rows that a config sets."""
    if config is None or config.max_rows is None:
        return
    if _core.count_distinct(task.rows, config.max_rows + 1) > config.max_rows:
        raise ContractError(
            "the scores have more distinct rows than max_rows="
            f"{config.max_rows:,}; the programme needs no cap, so leave max_rows unset"
        )
