"""The default profiled fit: candidate rules, judged on rows that did not fit them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._frame import Frame
from scorebin._input import Table
from scorebin._solvers import Fit, trace_of
from scorebin._task import Task
from scorebin._types import Floats, Labels
from scorebin.config import ExecutionConfig
from scorebin.errors import ContractError, RefusalError
from scorebin.quantizer import rule_from_frame
from scorebin.results.fit import HeldOutRetention
from scorebin.sources import borrow_sample

_SEED = 0
_LARGEST_HALF = 50_000
# Small tables are halved up to this many times, until so many rows have been held out.
_MOST_SPLITS = 4
_ENOUGH_HELD_OUT = 4_000


class _Candidate(NamedTuple):
    """A rule in the coordinates of the frame that it was fitted in."""

    frame: Frame
    blend: float
    centres: Floats
    metric: Floats

    def labels(self, task: Task) -> Labels:
        return _core.predict(task.rows, self.frame.matrix, self.centres, self.metric)

    def refitted(self, task: Task) -> "_Candidate":
        there, back = (
            self.frame.loadings @ task.frame.matrix,
            task.frame.loadings @ self.frame.matrix,
        )
        rule = _core.refit_rule(task, self.blend, self.centres @ there, back @ self.metric @ back.T)
        return _Candidate(task.frame, self.blend, *rule)


def select_profiled_rule(task: Task, check: Task | None, execution: ExecutionConfig) -> Fit:
    """Choose on ``check``; or without it choose by cross-validation, and refit on all rows."""
    if check is not None:
        chosen, held_out = _choose([(task, check)])
    else:
        try:
            chosen, held_out = _choose(list(_halves(task)))
        except (ContractError, RefusalError):
            # Half of the rows cannot fill the bins. Plain D is the candidate that overfits least.
            return _fit_of(task, _candidates(task)[0], None, execution)
        chosen, held_out = chosen.refitted(task), replace(held_out, method="cross_validation")
    return _fit_of(task, chosen, held_out, execution)


def _candidates(task: Task) -> list[_Candidate]:
    rules = _core.candidate_rules(task, _SEED)
    return [_Candidate(task.frame, blend, *rule) for blend, rule in rules]


def _choose(folds: list[tuple[Task, Task]]) -> tuple[_Candidate, HeldOutRetention]:
    """Return the blend with the best mean retention, from the fold where it did best."""
    fields = [_candidates(train) for train, _ in folds]
    retentions = np.array(
        [
            [_judged(candidate, check) for candidate in field]
            for field, (_, check) in zip(fields, folds, strict=True)
        ]
    )
    means = retentions.mean(axis=0)
    best = int(means.argmax())
    errors = [
        measure_held_out(check, field[best].labels(check)).standard_error
        for field, (_, check) in zip(fields, folds, strict=True)
    ]
    # The two halves of one split are independent, but further splits reuse the same rows.
    error = np.sqrt(np.mean(np.square(errors)) / min(len(folds), 2))
    scatter = retentions[:, best].std() / np.sqrt(max(len(folds) - 1, 1))
    held_out = HeldOutRetention(
        retention=float(means[best]),
        standard_error=float(np.fmax(error, scatter)),
        method="validation",
        candidates={rule.blend: float(mean) for rule, mean in zip(fields[0], means, strict=True)},
        blend=fields[0][best].blend,
    )
    return fields[retentions[:, best].argmax()][best], held_out


def _judged(candidate: _Candidate, check: Task) -> float:
    return check.binned(candidate.labels(check)).retention


def _halves(task: Task) -> Iterator[tuple[Task, Task]]:
    weights, random = task.rows.weights, np.random.default_rng(_SEED)
    rows = np.arange(len(task.rows.scores)) if weights is None else np.flatnonzero(weights)
    size = min(len(rows), 2 * _LARGEST_HALF)
    for _ in range(min(-(-_ENOUGH_HELD_OUT // size), _MOST_SPLITS)):
        drawn = rows[random.choice(len(rows), size, replace=False)]
        first, second = (_part(task, np.sort(half)) for half in np.array_split(drawn, 2))
        yield first, second
        yield second, first


def _part(task: Task, chosen: NDArray[np.intp]) -> Task:
    """Return some rows, scaled up to the whole weight so that a prior counts as much as before."""
    scores = task.rows.scores.take(chosen, axis=0)
    weights = np.ones(len(chosen)) if task.rows.weights is None else task.rows.weights[chosen]
    total = weights.sum()
    if not total > 0:
        raise ContractError("half of the rows have no positive weight")
    weights = weights / total * task.frame.total_weight
    rows = task.rows._replace(scores=scores, weights=weights)
    sample = borrow_sample(Table(scores, None, task.sample.epsilon), weights)
    frame = Frame.of(rows, task.resolved, sample.epsilon, None)
    return task._replace(sample=sample, rows=rows, frame=frame)


def _fit_of(
    task: Task, chosen: _Candidate, held_out: HeldOutRetention | None, execution: ExecutionConfig
) -> Fit:
    binned = task.binned(chosen.labels(task))
    history: _core.History = {
        "centres": [chosen.centres],
        "bin_weights": [binned.shares.tolist()],
        "values": [binned.log_retention],
    }
    rule = rule_from_frame(task, chosen.centres, chosen.metric, execution)
    return Fit(rule, trace_of(task, history, "profiled_logdet"), held_out)


def measure_held_out(check: Task, labels: Labels) -> HeldOutRetention:
    """Return the retention of ``labels`` on rows that did not fit them, with its error."""
    return HeldOutRetention(check.binned(labels).retention, float("nan"), "validation")
