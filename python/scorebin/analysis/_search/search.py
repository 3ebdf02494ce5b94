"""Choosing among candidates and bin budgets."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scorebin._base.threads import serial_blas
from scorebin.analysis._model.binned import BinnedModel
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.grid import cells_for
from scorebin.analysis._model.groups import Counts, paired_error
from scorebin.analysis._objectives.base import Objective
from scorebin.analysis._objectives.sigma import Sigma
from scorebin.analysis._rules.base import Rule, bin_ranges
from scorebin.analysis._search.cells import Candidate, Cells, OrderedCells, Request
from scorebin.analysis._search.judging import Judged
from scorebin.analysis._search.limits import NO_LIMITS, BinLimits, broken_limits
from scorebin.analysis._search.runs import Budget, Division, LimitsError
from scorebin.analysis._search.score_cells import BestColumn, score_candidates
from scorebin.analysis._search.score_fits import ScoreFits
from scorebin.analysis._search.shapes import cuts_on_events, cuts_on_histograms
from scorebin.errors import RefusalError
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._templates import Templates

# A later candidate must lead by the paired error, but by no more than this, however erratic it is.
_LARGEST_TIE = 0.1


class Trial:
    """One candidate's bins for one budget."""

    def __init__(
        self, search: "Search", request: Request, candidate: Candidate, budget: Budget
    ) -> None:
        self.search, self.request, self.candidate, self.budget = search, request, candidate, budget
        self.division: Division = candidate.divide(budget, request.limits)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        return {**self.division.rules, **self.request.fixed}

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

    @cached_property
    def trained(self) -> Judged:
        return self.training(self.request.objective)

    @property
    def is_validated(self) -> bool:
        return "_held_out" in vars(self)

    def ordered_rules(self) -> dict[str, Rule]:
        """The rules, with the bins that have no order of their own numbered by rising purity."""
        rules, templates = dict(self.rules), self._filled[0].templates
        sizes = np.abs(templates.yields)
        purity = sizes @ templates.is_signal / np.maximum(sizes.sum(axis=1), 1e-300)
        for channel, own in bin_ranges(rules).items():
            if (
                channel in self.request.on
                and rules[channel]._axis is None
                and self.request.shape != "grid"
            ):
                rules[channel] = rules[channel]._merged(
                    np.argsort(np.argsort(purity[own], kind="stable"))
                )
        return rules

    def limit_costs(self) -> dict[str, float]:
        """For each limit that binds, the error with it over the error that is expected without."""
        limits = self.request.limits

        def under(kept: BinLimits) -> Division:
            try:
                return self.candidate.divide(self.budget, kept)
            except LimitsError:
                return self.division

        def cost(freer: Division) -> float:
            return float(np.exp(self.division.loss - freer.loss))

        if limits == NO_LIMITS or not cost(free := under(NO_LIMITS)) > 1.001:
            return {}
        costs = {}
        for name, off in NO_LIMITS.to_dict().items():
            if getattr(limits, name) != off:
                others = replace(limits, **{name: off})
                is_free = free.contents and not broken_limits(others, free.contents)
                costs[name] = cost(free if is_free and not others.min_width else under(others))
        return {name: one for name, one in (costs | {"all": cost(free)}).items() if one > 1.001}


class Search:
    """The candidates of one request, kept so that many bin budgets can share their passes."""

    @serial_blas()
    def __init__(self, request: Request, most_bins: int) -> None:
        self.request, self._most_bins = request, most_bins
        self._n_cells = cells_for(most_bins, len(request.on))
        model, is_several = request.model, any(len(columns) > 1 for columns in request.on.values())
        self._fits = (
            ScoreFits(request, model, self._n_cells)
            if is_several and isinstance(model, Model)
            else None
        )
        if self._fits and request.shape:
            # Cuts cannot follow what only a network finds, but the terms of couplings need one.
            self._fits = (self._fits.model.couplings and self._fits.with_networks()) or self._fits
            self._candidates: list[Candidate] = [cuts_on_events(self._fits)]
        elif self._fits:
            self._candidates = [*self._free, BestColumn(self._fits.edges, request.on)]
            if request.folds and (learned := self._fits.with_networks()):
                self._candidates += score_candidates(learned, self._n_cells, most_bins)
        elif request.shape and isinstance(model, BinnedModel):
            rules = {channel: model._own_rules()[channel] for channel in request.on}
            self._candidates = [cuts_on_histograms(Cells(request, rules), model)]
        else:
            self._candidates = self._free

    @cached_property
    def _free(self) -> list[Candidate]:
        """The candidates of no prescribed shape."""
        request = self.request
        if self._fits:
            return score_candidates(self._fits, self._n_cells, self._most_bins)
        cells = Cells(request, request.model._grids(request.on, self._n_cells, request.decimals))
        return [OrderedCells(cells, is_certified=True)]

    def shape_cost(self, trial: Trial) -> float | None:
        """A shape's figure over that of the best free rule with as many bins."""
        free, request = (
            [],
            self.request._replace(limits=replace(self.request.limits, min_width=None)),
        )
        for candidate in self._free if request.shape else ():
            with suppress(LimitsError):
                free.append(Trial(self, request, candidate, trial.budget).trained.figure)
        return trial.trained.figure / min(free) if free else None

    @serial_blas()
    def trials(self, budget: Budget) -> list[Trial]:
        """The candidates that can keep the limits and measure the signal with these bins."""
        trials, refusals = [], []
        for candidate in self._candidates:
            try:
                trials.append(Trial(self, self.request, candidate, budget))
            except LimitsError as refusal:
                refusals.append(refusal)
        if not trials:
            # The longest message is one that names the limit.
            raise max(refusals, key=lambda refusal: len(str(refusal)))
        return trials


class Choice(NamedTuple):
    winner: Trial
    field: list[Trial]


@serial_blas()
def choose(field: list[Trial]) -> Choice:
    """The first trial, unless a later one is better on held-out events by more than the error."""
    figures = (
        {trial: trial.trained.figure for trial in field} if len(field) > 1 else {field[0]: 0.0}
    )
    leader = min(figures, key=figures.__getitem__)
    # Held-out events only make a figure worse, so one that is behind in training needs none.
    winner, *rivals = (
        one
        for one in field
        if one is leader or figures[one] < leader.judged.figure * np.exp(_LARGEST_TIE)
    )
    for rival in rivals:
        if figures[rival] < winner.judged.figure > rival.judged.figure:
            error = paired_error(rival.judged.replicates, winner.judged.replicates)
            if rival.judged.figure * np.exp(min(error, _LARGEST_TIE)) < winner.judged.figure:
                winner = rival
    if np.isinf(winner.training(Sigma()).figure):
        raise RefusalError(
            f"with {sum(winner.budget)} bins the nuisances that float explain the whole signal: "
            "use more bins, constrain them, or add a control region"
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
        # Who allows any simulation error has accepted the bias that comes with it.
        is_minded = trials[0].request.limits.max_mc_error is not None
        losses = [
            one.division.loss + np.log(np.hypot(1, one.division.bias * is_minded)) for one in trials
        ]
        enough.append(trials[int(np.argmax(losses <= min(losses) + np.log1p(tolerance)))])
    return choose(enough)
