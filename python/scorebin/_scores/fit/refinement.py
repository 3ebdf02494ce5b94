"""Improving a rule that was fitted on a sample, by passes over all rows.

A pass gives the exact sums of each bin. The sample is then nudged to have those sums, so that its
only error lies in the rows that change bin, and the core's own search goes on from there. The next
pass keeps what it proposes only if that gains on all rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats, Labels
from scorebin._scores.data.config import ExecutionConfig, PartitionConfig
from scorebin._scores.data.criteria import NormalizedTrace
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.fit.partition import SearchSettings
from scorebin._scores.fit.selection import cross_validated_rules
from scorebin._scores.fit.solvers import trace_of
from scorebin._scores.lazy.sample import Passes, with_rows
from scorebin._scores.lazy.summaries import Totals
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.frame import Frame
from scorebin._scores.measure.survival import expected_retention
from scorebin._scores.measure.task import Task
from scorebin._scores.results.fit import (
    ObjectiveLabel,
    OptimizationTrace,
    QuantizerResult,
    retention_under,
)
from scorebin._scores.rule.quantizer import Quantizer, rule_from_exchange, rule_from_frame
from scorebin.errors import ScoreQuantError

_N_PARTS = 6
_MOST_STEPS = 8
_SMALLEST_GAIN = 2e-6
# Reading the rows costs more than labelling them, so a pass tries Lloyd steps of several lengths.
_STRIDES = (1.0, 3.0)


class _Step(NamedTuple):
    """A rule, and its sums over all rows."""

    rule: Quantizer
    binned: Binned

    @property
    def retention(self) -> float:
        binned = self.binned
        return retention_under(self.rule.criterion, binned) if binned.is_physical else -1.0


def refined(
    first: QuantizerResult, passes: Passes, whole: Task, n_rows: int, sample: ScoreSample
) -> QuantizerResult:
    """Return the fit ``first`` of ``sample`` as one of all rows, whose frame ``whole`` has."""

    def measured(rules: list[Quantizer]) -> list[_Step]:
        rules = [
            rule_from_frame(whole, *_shape(r, whole.frame), r.execution, r.transform.whiten)
            for r in rules
        ]
        totals = passes.reduce(
            lambda part: [
                Totals.of(part.sample, r.predict_scores(part.sample), r.n_bins) for r in rules
            ],
            lambda a, b: list(map(Totals.plus, a, b)),
        )
        return list(map(_Step, rules, (sums.binned(whole.frame) for sums in totals)))

    task = Task.of(sample, first.criterion, first.n_bins, whole.frame.rank_rtol, first.execution)
    held_out, blend, figures = first.held_out, 1.0, {}
    if first.config is None and held_out is not None and held_out.candidates:
        # All rows tell the candidates apart far better than the sample's halves did.
        rivals = [(first.quantizer, held_out), *cross_validated_rules(task, first.execution)]
        field = measured([rule for rule, _ in rivals])
        best = int(np.argmax([_worth(step, task) for step in field]))
        steps = [field[best]]
        figures = {own.blend or 0.0: own for _, own in rivals}
        blend = rivals[best][1].blend or 0.0
    else:
        # The larger the sample's share of the rows, the less its optimum can differ from theirs.
        n_others = min(n_rows // len(sample.scores), _N_PARTS)
        field = measured([first.quantizer, *_other_optima(first, task, n_others)])
        steps = [max(field, key=lambda step: step.retention)]

    while len(steps) <= _MOST_STEPS:
        # A bold rule of the sample starts out of balance, so it shows its worth only when refined.
        bolder = max((other for other in figures if 0 < other < blend), default=blend)
        blends, rules = zip(*_proposals(steps[-1], task, [blend, bolder]), strict=True)
        proposals = measured(list(rules))
        retentions = np.array([step.retention for step in proposals])
        best = int(np.argmax(np.where(np.equal(blends, blend), retentions, -np.inf)))
        if retentions[-1] > retentions[best] and _worth(proposals[-1], task) > _worth(
            proposals[best], task
        ):
            best = len(proposals) - 1
        step = proposals[best]
        gain = step.retention - steps[-1].retention
        if gain > 0:
            steps.append(step)
            blend = blends[best]
        if gain < _SMALLEST_GAIN:
            break
    if figures and held_out is not None:
        # With validation rows, the caller measures the final rule.
        is_validated = held_out.method == "validation"
        held_out = replace(held_out, blend=blend) if is_validated else figures[blend]
    rule, binned = steps[-1]
    trace = _trace(whole, steps)
    return replace(first, quantizer=rule, trace=trace, held_out=held_out, _train=binned.checked())


def _shape(rule: Quantizer, frame: Frame) -> tuple[Floats, Floats | None]:
    """Return a rule's centres and metric in the coordinates of a frame."""
    to_rule = frame.loadings @ rule.transform.matrix
    # Whitened coordinates shrink with the total weight, but a metric stays near one.
    rotation = to_rule * frame.total_weight**0.5
    metric = None if rule.metric is None else rotation @ rule.metric @ rotation.T
    return rule.centers @ np.linalg.pinv(to_rule), metric


def _other_optima(first: QuantizerResult, task: Task, count: int) -> Iterator[Quantizer]:
    """Search parts of the sample, whose noise favours other local optima than its own does."""
    if not isinstance(first.config, PartitionConfig):
        return
    settings, sample = SearchSettings.of(first.config), task.sample
    for part in range(count):
        scores, weights = sample.scores[part::_N_PARTS].copy(), sample.weights[part::_N_PARTS]
        with suppress(ScoreQuantError):  # A part may be too small to fill the bins.
            own = _with_sample(task, with_rows(sample, scores, weights * _N_PARTS))
            start = _exchanged(own, settings, None, first.execution)._predict(task.rows)
            yield _exchanged(task, settings, start, first.execution)


def _with_sample(task: Task, sample: ScoreSample) -> Task:
    execution = ExecutionConfig(n_threads=task.rows.n_threads)
    return Task.of(sample, task.resolved.criterion, task.n_bins, task.frame.rank_rtol, execution)


def _exchanged(
    task: Task, settings: SearchSettings, start: Labels | None, execution: ExecutionConfig
) -> Quantizer:
    return rule_from_exchange(task, _core.optimize(task, settings, start), execution)


def _worth(step: _Step, task: Task) -> float:
    """Return a rule's retention on all rows, less what rests on their sampling noise."""
    if not task.frame.interest:
        return step.retention
    labels = step.rule._predict(task.rows)
    binned = task.binned(labels)
    if not binned.is_physical:
        return -1.0
    fragility = binned.retention - expected_retention(task, binned, labels)
    return step.retention - fragility * step.binned.noise / binned.noise


def _proposals(step: _Step, task: Task, blends: list[float]) -> Iterator[tuple[float, Quantizer]]:
    rule, binned = step
    way = np.where(
        binned.shares[:, None] > 0, binned.means @ rule.transform.matrix - rule.centers, 0
    )
    for stride in _STRIDES:
        yield blends[0], replace(rule, centers=rule.centers + stride * way)
    for blend in dict.fromkeys(blends if rule.metric is not None else ()):
        with suppress(ScoreQuantError):  # A degenerate nudged sample leaves the Lloyd steps.
            yield blend, _searched(step, task, blend)


def _searched(step: _Step, task: Task, blend: float) -> Quantizer:
    rule, exact = step
    labels = rule._predict(task.rows)
    rough = task.binned(labels)
    scales = exact.weights / np.where(rough.shares > 0, rough.weights, np.inf)
    scores = task.sample.scores + (exact.means - rough.means)[labels]
    nudged = with_rows(task.sample, scores, task.sample.weights * scales[labels])
    task = _with_sample(task, nudged)
    if not task.frame.interest:
        return _exchanged(task, SearchSettings.of(None), labels, rule.execution)
    centres, metric = _shape(rule, task.frame)
    found = _core.refit_rule(task, blend, centres, np.asarray(metric), exact.noise)
    return rule_from_frame(task, *found, rule.execution)


def _trace(task: Task, steps: list[_Step]) -> OptimizationTrace:
    label: ObjectiveLabel = "profiled_logdet" if task.frame.interest else "logdet_retained"
    values = [step.binned.log_retention for step in steps]
    if isinstance(task.resolved.criterion, NormalizedTrace):
        label, values = "whitened_sse", [task.frame.rank * (1 - step.retention) for step in steps]
    history: _core.History = {
        "centres": [_shape(step.rule, task.frame)[0] for step in steps],
        "bin_weights": [step.binned.shares.tolist() for step in steps],
        "values": values,
    }
    trace = trace_of(task, history, label, whiten=steps[0].rule.transform.whiten)
    return replace(trace, train_hard_retention=np.array([step.retention for step in steps]))
