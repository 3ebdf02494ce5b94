"""One function for each config of `fit_quantizer`: from a task to a rule and its history."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats
from scorebin._scores.data.config import (
    ExecutionConfig,
    KMeansConfig,
    PartitionConfig,
    QuantizerConfig,
    ScalarDPConfig,
    SoftVoronoiConfig,
)
from scorebin._scores.fit.bound import refuse_more_rows
from scorebin._scores.fit.partition import SearchSettings
from scorebin._scores.measure.task import Task
from scorebin._scores.measure.transforms import PrincipalAxes
from scorebin._scores.results.fit import HeldOutRetention, ObjectiveLabel, OptimizationTrace
from scorebin._scores.rule.quantizer import Quantizer, rule_from_exchange, rule_from_frame
from scorebin.errors import ContractError


class FittedRule(NamedTuple):
    """A solver's rule, and its trace with the hard retentions still to be filled."""

    rule: Quantizer
    trace: OptimizationTrace
    held_out: HeldOutRetention | None = None


def solve(task: Task, config: QuantizerConfig, execution: ExecutionConfig) -> FittedRule:
    """Run the solver that ``config`` is for."""
    if isinstance(config, KMeansConfig):
        return _k_means(task, config, execution)
    if isinstance(config, SoftVoronoiConfig):
        return _soft_voronoi(task, config, execution)
    if isinstance(config, ScalarDPConfig):
        return _intervals(task, config, execution)
    return _exchange(task, config, execution)


def _exchange(task: Task, config: PartitionConfig, execution: ExecutionConfig) -> FittedRule:
    solved = _core.optimize(task, SearchSettings.of(config), None)
    rule = rule_from_exchange(task, solved, execution)
    return FittedRule(rule, trace_of(task, solved["history"], "logdet_retained"))


class _View:
    """The coordinates in which a solver takes distances: the frame's, or unwhitened ones."""

    def __init__(self, task: Task, whiten: bool) -> None:
        self.matrix: Floats | None = None
        self.unit: float = task.frame.total_weight**-0.5
        """One unit of distance in the rule's coordinates."""
        if not whiten:
            axes = PrincipalAxes(task.frame)
            self.unit = axes.sizes.max()
            self.matrix = axes.from_frame(whiten) / self.unit

    def in_frame(self, history: "_core.History") -> "_core.History":
        if self.matrix is None:
            return history
        back = (self.matrix / (self.matrix**2).sum(axis=0)).T
        return {**history, "centres": [centres @ back for centres in history["centres"]]}


def _k_means(task: Task, config: KMeansConfig, execution: ExecutionConfig) -> FittedRule:
    view = _View(task, config.whiten)
    history = view.in_frame(_core.fit_k_means(task, view.matrix, config))
    rule = rule_from_frame(task, history["centres"][-1], None, execution, config.whiten)
    trace = trace_of(task, history, "whitened_sse", config.record_every, config.whiten)
    return FittedRule(rule, _with_error_in(view, task, trace))


def _with_error_in(view: _View, task: Task, trace: OptimizationTrace) -> OptimizationTrace:
    return replace(trace, objective=trace.objective * (view.unit**2 * task.frame.total_weight))


def _intervals(task: Task, config: ScalarDPConfig, execution: ExecutionConfig) -> FittedRule:
    if task.frame.rank != 1:
        raise ContractError(
            f"ScalarDPConfig needs scores of rank one, but these have rank {task.frame.rank}: "
            "leave config unset, or bin one column"
        )
    refuse_more_rows(task, config)
    history = _core.fit_intervals(task)
    rule = rule_from_frame(task, history["centres"][-1], None, execution, config.whiten)
    trace = trace_of(task, history, "whitened_sse", whiten=config.whiten)
    return FittedRule(rule, _with_error_in(_View(task, config.whiten), task, trace))


def _soft_voronoi(task: Task, config: SoftVoronoiConfig, execution: ExecutionConfig) -> FittedRule:
    frame, view = task.frame, _View(task, config.whiten)
    seeding = KMeansConfig(
        seed=config.seed,
        solver_restarts=config.initializer_restarts,
        max_iter=config.kmeans_max_iter,
        tolerance=config.kmeans_tolerance,
    )
    fitted = _core.fit_soft(task, view.matrix, seeding, config)
    history = view.in_frame(fitted["history"])
    rule = rule_from_frame(task, history["centres"][-1], None, execution, config.whiten)
    label: ObjectiveLabel = "profiled_logdet" if frame.interest else "logdet_retained"
    trace = replace(
        trace_of(task, history, label, whiten=config.whiten),
        steps=np.array(fitted["steps"]),
        soft_retention=np.exp(np.divide(history["values"], frame.n_counted)),
        temperatures=np.multiply(fitted["temperatures"], view.unit),
        gradient_norms=np.array(fitted["gradient_norms"]),
    )
    return FittedRule(rule, trace)


def trace_of(
    task: Task, history: "_core.History", label: ObjectiveLabel, every: int = 1, whiten: bool = True
) -> OptimizationTrace:
    """Return every so many steps of a history, and the last, in the rule's units."""
    last = len(history["values"]) - 1
    steps = np.array([*range(0, last, every), last])
    return OptimizationTrace(
        steps=steps,
        centers=np.array(history["centres"])[steps] @ PrincipalAxes(task.frame).from_frame(whiten),
        objective=np.array(history["values"])[steps] + task.frame.objective_offset,
        bin_weights=np.array(history["bin_weights"])[steps] * task.frame.total_weight,
        train_hard_retention=np.full(len(steps), np.nan),
        objective_label=label,
    )
