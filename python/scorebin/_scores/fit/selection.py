"""The default profiled fit: candidate rules, judged on rows that did not fit them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import joined
from scorebin._base.input import Table
from scorebin._base.progress import counted
from scorebin._base.types import Floats, Labels
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.sample import borrow_sample
from scorebin._scores.fit.partition import SearchSettings
from scorebin._scores.fit.solvers import FittedRule, trace_of
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.frame import Frame
from scorebin._scores.measure.survival import expected_retention, outlier_bins
from scorebin._scores.measure.task import Task
from scorebin._scores.measure.uncertainty import standard_error
from scorebin._scores.results.fit import HeldOutRetention
from scorebin._scores.rule.quantizer import Quantizer, rule_from_frame
from scorebin.errors import ContractError, RefusalError


class SelectionTuning(NamedTuple):
    """The tuned constants of the choice. ``benches/ablation.py`` switches each off in turn."""

    refuting_errors: float = 4
    """A half fits a bold rule less well than all rows will, so only this many errors count."""
    survival: bool = True
    """Whether a rule is worth what its own rows say will survive, or just its held-out figure."""
    tie_digits: int = 5
    """Retentions that agree to this many digits are a tie, which the more cautious rule wins."""
    most_clearings: int = 3
    """Fits without the outliers that got a bin of their own, which new rows would leave empty."""
    largest_half: int = 50_000
    """More rows would rank the candidates no better, and only the leaders are refitted on all."""
    most_splits: int = 4
    enough_held_out: int = 4_000
    """A small table is halved again and again, until so many rows have been held out."""
    large_job: float = 1e7
    """From so many rows times bins times columns on, the candidates are fitted only once."""


TUNING = SelectionTuning()


class _Candidate(NamedTuple):
    """A rule in the coordinates of the frame that it was fitted in."""

    frame: Frame
    blend: float
    centres: Floats
    metric: Floats

    def labels(self, task: Task) -> Labels:
        blocks, _, n_threads = task.rows
        return _core.predict(blocks, n_threads, self.frame.matrix, self.centres, self.metric)

    def refitted(self, task: Task) -> "_Candidate":
        there, back = (
            self.frame.loadings @ task.frame.matrix,
            task.frame.loadings @ self.frame.matrix,
        )
        centres, metric = self.centres @ there, back @ self.metric @ back.T

        def fit(rows: Task) -> list[_Candidate]:
            rule = _core.refit_rule(rows, self.blend, centres, metric, None)
            return [_Candidate(task.frame, self.blend, *rule)]

        return _clear_of_outliers(task, fit)[0]


class _Validation:
    """The candidates of some training tasks, each judged on its task's held-out rows."""

    def __init__(
        self, folds: Iterable[tuple[Task, Task]], fit: Callable[[Task], list[_Candidate]]
    ) -> None:
        self.folds = [(fit(train), check) for train, check in counted(list(folds))]
        self.retentions = np.array(
            [
                [check.binned(candidate.labels(check)).retention for candidate in field]
                for field, check in self.folds
            ]
        )
        self.means = self.retentions.mean(axis=0)

    def best_of(self, index: int) -> _Candidate:
        """Return a blend's rule from the fold where it did best."""
        return self.folds[self.retentions[:, index].argmax()][0][index]

    def held_out(self, index: int) -> HeldOutRetention:
        errors = []
        for field, check in self.folds:
            labels = field[index].labels(check)
            errors.append(measure_held_out(check, labels, check.binned(labels)).standard_error)
        # The two halves of one split are independent, but further splits reuse the same rows.
        error = np.sqrt(np.mean(np.square(errors)) / min(len(errors), 2))
        scatter = self.retentions[:, index].std() / np.sqrt(max(len(errors) - 1, 1))
        blends = [candidate.blend for candidate in self.folds[0][0]]
        return HeldOutRetention(
            retention=float(self.means[index]),
            standard_error=float(np.maximum(error, scatter)),
            method="cross_validation",
            candidates=dict(zip(blends, self.means.tolist(), strict=True)),
            blend=blends[index],
        )


def select_profiled_rule(task: Task, check: Task | None, execution: ExecutionConfig) -> FittedRule:
    """Choose on ``check``; or without it choose by cross-validation, and refit on all rows."""
    try:
        validation = _Validation(_halves(task) if check is None else [(task, check)], _candidates)
    except (ContractError, RefusalError):
        # Half of the rows cannot fill the bins. Plain D is the candidate that overfits least.
        return _fit_of(task, _candidates(task)[0], None, execution)

    finals = validation.folds[0][0]
    if check is None:
        # On a large table the whole path is too slow to repeat, and a half's rule a close start.
        is_small = task.sample._shape[0] <= TUNING.largest_half
        finals = _candidates(task) if is_small and not _is_large(task) else []

    # Held-out figures are noisy, and a refit can land on a fragile rule. So a rule is worth what
    # its own rows say will survive, but no more than its held-out retention allows.
    order = np.argsort(-validation.means.round(TUNING.tie_digits), kind="stable").tolist()
    figures = [validation.held_out(index) for index in range(len(order))]
    if check is not None:
        figures = [replace(one, method="validation") for one in figures]
    allowed = [one.retention + TUNING.refuting_errors * one.standard_error for one in figures]
    worths: list[tuple[float, int, _Candidate]] = []
    for index in order:
        if any(worth >= round(allowed[index], TUNING.tie_digits) for worth, _, _ in worths):
            continue
        rule = finals[index] if finals else validation.best_of(index).refitted(task)
        labels = rule.labels(task)
        binned = task.binned(labels)
        survives = expected_retention(task, binned, labels) if binned.is_physical else 0
        survives = survives if TUNING.survival else validation.means[index]
        worths.append((round(min(allowed[index], survives), TUNING.tie_digits), index, rule))
    _, index, rule = max(worths, key=lambda entry: entry[0])
    return _fit_of(task, rule, figures[index], execution)


def cross_validated_rules(
    task: Task, execution: ExecutionConfig
) -> list[tuple[Quantizer, HeldOutRetention]]:
    """Return each blend's best rule from half of the rows, with its held-out figures."""
    try:
        validation = _Validation(_halves(task), _candidates)
    except (ContractError, RefusalError):
        return []
    found = []
    for index in range(len(validation.means)):
        frame, _, centres, metric = validation.best_of(index)
        rule = rule_from_frame(task._replace(frame=frame), centres, metric, execution)
        found.append((rule, validation.held_out(index)))
    return found


def cross_validate_plain(task: Task) -> HeldOutRetention | None:
    """Return the held-out retention of the default plain-D rule, if half of the rows can fit it."""

    def fit(half: Task) -> list[_Candidate]:
        solved = _core.optimize(half, SearchSettings.of(None), None)
        return [_Candidate(half.frame, 1.0, solved["history"]["centres"][-1], solved["metric"])]

    try:
        return _Validation(_halves(task), fit).held_out(0)
    except (ContractError, RefusalError):
        return None


def _candidates(task: Task) -> list[_Candidate]:
    def fit(rows: Task) -> list[_Candidate]:
        rules = _core.candidate_rules(rows)
        return [_Candidate(task.frame, blend, *rule) for blend, rule in rules]

    return _clear_of_outliers(task, fit)


def _clear_of_outliers(task: Task, fit: Callable[[Task], list[_Candidate]]) -> list[_Candidate]:
    """Fit again, without the outliers that got bins of their own, until none does.

    Such a bin measures a nuisance for free on these rows, and is empty on new ones.
    """
    field = fit(task)
    for _ in range(TUNING.most_clearings):
        outliers: list[int] = []
        for labels in (candidate.labels(task) for candidate in field):
            if (is_outlier := outlier_bins(task.binned(labels))).any():
                outliers.extend(np.flatnonzero(is_outlier[labels]))
        if not outliers:
            break
        given = task.rows.weights
        weights = np.ones(task.sample._shape[0]) if given is None else given.copy()
        weights[outliers] = 0
        task = task._replace(rows=task.rows._replace(weights=weights))
        field = fit(task)
    return field


def _is_large(task: Task) -> bool:
    return task.sample._shape[0] * task.n_bins * task.frame.rank > TUNING.large_job


def _halves(task: Task) -> Iterator[tuple[Task, Task]]:
    weights, random = task.rows.weights, np.random.default_rng(0)
    rows = np.arange(task.sample._shape[0]) if weights is None else np.flatnonzero(weights)
    size = min(len(rows), 2 * TUNING.largest_half)
    for _ in range(min(-(-TUNING.enough_held_out // size), TUNING.most_splits)):
        drawn = rows[random.choice(len(rows), size, replace=False)]
        first, second = (_part(task, np.sort(half)) for half in np.array_split(drawn, 2))
        yield first, second
        if _is_large(task):
            return
        yield second, first


def _part(task: Task, chosen: NDArray[np.intp]) -> Task:
    """Return some rows, scaled up to the whole weight so that a prior counts as much as before."""
    scores = joined([block.take(chosen, axis=0) for block in task.rows.blocks])
    weights = np.ones(len(chosen)) if task.rows.weights is None else task.rows.weights[chosen]
    total = weights.sum()
    if not total > 0:
        raise ContractError("half of the rows have no positive weight")
    weights = weights / total * task.frame.total_weight
    rows = task.rows._replace(blocks=[scores], weights=weights)
    sample = borrow_sample(Table(scores, None, task.sample.epsilon), weights)
    frame = Frame.of(rows, task.resolved, sample.epsilon, None)
    return task._replace(sample=sample, rows=rows, frame=frame)


def _fit_of(
    task: Task, chosen: _Candidate, held_out: HeldOutRetention | None, execution: ExecutionConfig
) -> FittedRule:
    binned = task.binned(chosen.labels(task))
    history: _core.History = {
        "centres": [chosen.centres],
        "bin_weights": [binned.shares.tolist()],
        "values": [binned.log_retention],
    }
    rule = rule_from_frame(task, chosen.centres, chosen.metric, execution)
    return FittedRule(rule, trace_of(task, history, "profiled_logdet"), held_out)


def measure_held_out(check: Task, labels: Labels, binned: Binned) -> HeldOutRetention:
    """Return the retention of ``labels`` on rows that did not fit them, with its error."""
    error = standard_error(check.rows, binned, labels) if binned.retention > 0 else 0.0
    return HeldOutRetention(binned.retention, error, "validation")
