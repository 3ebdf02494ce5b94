"""Choosing among candidates and bin budgets."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.grid import cells_for
from scorebin.analysis._model.groups import N_GROUPS, Counts, paired_error
from scorebin.analysis._objectives.base import Objective
from scorebin.analysis._rules.base import Rule, bin_ranges
from scorebin.analysis._search.cells import Candidate, Cells, OrderedCells, Request
from scorebin.analysis._search.limits import NO_LIMITS
from scorebin.analysis._search.runs import Budget, Division, LimitsError
from scorebin.analysis._search.score_cells import score_candidates
from scorebin.errors import RefusalError
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._templates import Templates

# A later candidate must lead by the paired error, but by no more than this, however erratic it is.
_LARGEST_TIE = 0.1


class Judged:
    """An objective's figure on some sums, and the same without each group of events."""

    def __init__(self, objective: Objective, engine: Engine, counts: Counts) -> None:
        self._objective, self._engine, self._counts = objective, engine, counts

    @cached_property
    def figure(self) -> float:
        return self._of(np.ones(N_GROUPS, bool))

    @cached_property
    def replicates(self) -> Floats:
        return np.array([self._of(groups) for groups in ~np.eye(N_GROUPS, dtype=bool)])

    @serial_blas()
    def _of(self, groups: np.ndarray) -> float:
        return float(
            np.exp(self._objective.loss(self._engine.refilled(*self._counts.total(groups))))
        )


class Trial:
    """One candidate's bins for one budget."""

    def __init__(self, request: Request, candidate: Candidate, budget: Budget) -> None:
        self.request, self.candidate, self.budget = request, candidate, budget
        self.division: Division = candidate.divide(budget, request.limits)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return {**self.candidate.rules(self.division), **self.request.fixed}

    @cached_property
    def _filled(self) -> tuple[Engine, Counts]:
        templates, counts = self.request.model._tally(self.rules)
        return Engine(templates, as_stated=True), counts

    @cached_property
    def _held_out(self) -> Counts:
        return (
            self.candidate.held_out(self.division, self.budget)
            if self.request.folds
            else self._filled[1]
        )

    @property
    def templates(self) -> Templates:
        return self._filled[0].templates

    def training(self, objective: Objective) -> Judged:
        return Judged(objective, *self._filled)

    def held_out(self, objective: Objective) -> Judged:
        return Judged(objective, self._filled[0], self._held_out)

    @cached_property
    def judged(self) -> Judged:
        return self.held_out(self.request.objective)

    def ordered_rules(self) -> dict[str, Rule]:
        """The rules, with the bins that have no order of their own numbered by rising purity."""
        rules, templates = dict(self.rules), self._filled[0].templates
        sizes = np.abs(templates.yields)
        purity = sizes @ templates.is_signal / np.maximum(sizes.sum(axis=1), 1e-300)
        for channel, own in bin_ranges(rules).items():
            if channel in self.request.on and rules[channel]._axis is None:
                rules[channel] = rules[channel]._merged(
                    np.argsort(np.argsort(purity[own], kind="stable"))
                )
        return rules

    def limit_costs(self) -> dict[str, float]:
        """For each limit that binds, the error with it over the error that is expected without."""
        limits, unlimited = self.request.limits, NO_LIMITS.to_dict()

        def cost(dropped: dict[str, Any]) -> float:
            try:
                freer = self.candidate.divide(self.budget, replace(limits, **dropped))
                return float(np.exp(self.division.loss - freer.loss))
            except LimitsError:
                return 1.0

        if limits == NO_LIMITS or not cost(unlimited) > 1.001:
            return {}
        costs = {
            name: cost({name: off})
            for name, off in unlimited.items()
            if getattr(limits, name) != off
        }
        return {
            name: one for name, one in (costs | {"all": cost(unlimited)}).items() if one > 1.001
        }


class Search:
    """The candidates of one request, kept so that many bin budgets can share their passes."""

    @serial_blas()
    def __init__(self, request: Request, most_bins: int) -> None:
        self.request, model = request, request.model
        n_cells = cells_for(most_bins, len(request.on))
        if isinstance(model, Model) and any(len(columns) > 1 for columns in request.on.values()):
            self._candidates = score_candidates(request, model, n_cells, most_bins)
        else:
            cells = Cells(request, model._grids(request.on, n_cells, request.decimals))
            self._candidates = [OrderedCells(cells, is_certified=True)]

    @serial_blas()
    def trials(self, budget: Budget) -> list[Trial]:
        """The candidates that can keep the limits and measure the signal with these bins."""
        trials, refusals = [], []
        for candidate in self._candidates:
            try:
                trials.append(Trial(self.request, candidate, budget))
            except LimitsError as refusal:
                refusals.append(refusal)
        if not trials:
            raise refusals[-1]
        return trials


class Choice(NamedTuple):
    winner: Trial
    field: list[Trial]


@serial_blas()
def choose(field: list[Trial]) -> Choice:
    """The first trial, unless a later one is better on held-out events by more than the error."""
    winner = field[0]
    for rival in field[1:]:
        if rival.judged.figure < winner.judged.figure:
            error = paired_error(rival.judged.replicates, winner.judged.replicates)
            if rival.judged.figure * np.exp(min(error, _LARGEST_TIE)) < winner.judged.figure:
                winner = rival
    if np.isinf(winner.training(winner.request.objective).figure):
        raise RefusalError(
            f"with {sum(winner.budget)} bins the nuisances that float explain the whole signal: "
            "use "
            "more bins, constrain them, or add a control region"
        )
    return Choice(winner, field)


def fewest_bins(fields: list[list[Trial]], tolerance: float) -> Choice:
    """Each candidate's fewest bins within ``tolerance`` of its best, and the choice among them.

    The errors and biases that the search expects decide the number, as they do not fluctuate.
    """
    by_candidate: dict[Candidate, list[Trial]] = {}
    for trial in (trial for field in fields for trial in field):
        by_candidate.setdefault(trial.candidate, []).append(trial)
    enough = []
    for trials in by_candidate.values():
        losses = [one.division.loss + np.log(np.hypot(1, one.division.bias)) for one in trials]
        enough.append(trials[int(np.argmax(losses <= min(losses) + np.log1p(tolerance)))])
    return choose(enough)
