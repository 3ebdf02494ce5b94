"""Cells that hold the events, to be joined into bins for any fold and budget."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from scorebin._base.threads import in_parallel
from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._model.groups import ALL_GROUPS, Counts, pooled
from scorebin.analysis._model.smoothing import smoothed
from scorebin.analysis._model.source import Observables, Source
from scorebin.analysis._objectives.base import Objective, View
from scorebin.analysis._rules.base import Rule, Rules, bin_channels, bin_ranges, bin_widths
from scorebin.analysis._search.limits import (
    BinContents,
    BinLimits,
    allowed_segments,
    requirements_of,
)
from scorebin.analysis._search.runs import (
    FINE,
    ROUGH,
    Budget,
    Division,
    Slopes,
    best_runs,
    fitted_budget,
    too_many_bins,
)
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Mixtures, usable_variances


class Request(NamedTuple):
    """A checked request. ``on`` covers the channels that are not ``fixed``."""

    model: Source
    on: Observables
    fixed: Rules
    objective: Objective
    limits: BinLimits
    folds: list[Mask]
    """The groups that each fold holds out. Without any, the bins may follow the very events."""
    decimals: int | None
    shape: str | None
    discriminant: str | None
    seed: int = 0


class Candidate(Protocol):
    """A family of rules."""

    @property
    def name(self) -> str: ...

    def divide(self, budget: Budget, limits: BinLimits) -> Division:
        """Its best bins, or a `LimitsError`."""

    def held_out(self, division: Division, budget: Budget) -> Counts:
        """Each group's sums in those bins, as a fit that never saw the group draws them."""


class Cells:
    """The templates of some rules' cells, followed by those of the fixed channels."""

    def __init__(self, request: Request, rules: Rules, views: list[View] | None = None) -> None:
        self.request, self.rules = request, rules
        templates, self.counts = request.model._tally({**rules, **request.fixed}, is_final=False)
        self.engine = Engine(templates, as_stated=True, is_additive=True)
        self.views = views or request.objective.views(self.engine)
        self.channels = bin_channels(rules)
        self._mixtures: dict[tuple[View, float], Mixtures] = {}
        self.free = slice(len(self.channels))
        ones = np.ones_like(templates.yields)
        filled, empty = (
            self.engine.refilled(share * ones, ones).expected(self.engine.initial)[0]
            for share in (1, 0)
        )
        self.factors = filled - empty
        """What the nominal values of the parameters make of each yield."""

    def contents(self, groups: Mask = ALL_GROUPS) -> BinContents:
        """What the limits see of the cells: their own events."""
        sums = (one[self.free] for one in self.counts.total(groups))
        return self.contents_of(self.rules, next(sums), next(sums), self.factors[self.free])

    def contents_of(
        self, rules: Rules, yields: Floats, variances: Floats, factors: Floats
    ) -> BinContents:
        templates = self.engine.templates
        names = templates.processes, templates.is_signal
        return BinContents(
            yields * factors, variances * factors**2, bin_channels(rules), *names, bin_widths(rules)
        )

    def slopes(self, yields: Floats, variances: Floats, floor: float) -> list[Slopes]:
        """Each view of these nominal sums of all cells."""
        engine = self.engine.refilled(yields, variances)
        return [self._along(engine, view, self._mixed(engine, view, floor)) for view in self.views]

    def _mixed(self, engine: Engine, view: View, floor: float) -> Mixtures:
        """The mixtures that matter hardly change from one fold to the next, so the first stay."""
        if (view, floor) not in self._mixtures:
            if floor > 10 * FINE:
                finer = self._mixed(engine, view, 10 * FINE)
                found = finer.along(self._along(engine, view, finer).directions(floor))
            else:
                fit = view.of(engine)
                whole = self._split(
                    fit.slopes, fit.yields, fit.simulation, np.diag(fit.precisions), view
                )
                found = fit.mixtures(whole.directions(floor), len(engine.parameters))
            self._mixtures[view, floor] = found
        return self._mixtures[view, floor]

    def _along(self, engine: Engine, view: View, mixtures: Mixtures) -> Slopes:
        point = view.point(engine)
        slopes = engine.core.mixed_effects(point, mixtures.effects)
        return self._split(slopes, *engine.expected(point), mixtures.prior, view)

    def _split(
        self, slopes: Floats, yields: Floats, simulation: Floats, prior: Floats, view: View
    ) -> Slopes:
        """The cells, with what the fixed channels measure as part of the prior."""
        free, fixed = self.free, slice(self.free.stop, None)
        if len(slopes[fixed]):
            roots = slopes[fixed] / np.sqrt(usable_variances(yields, simulation)[fixed, None])
            prior = prior + roots.T @ roots
        return Slopes(slopes[free], (yields.sum(axis=1) + simulation)[free], prior, view.weight)

    def smooth_slopes(self, yields: Floats, variances: Floats, floor: float) -> list[Slopes]:
        """The same, with the sums of the ordered cells smoothed."""
        return self.slopes(*self.smooth_sums(yields, variances), floor)

    def smooth_sums(self, yields: Floats, variances: Floats) -> tuple[Floats, Floats]:
        yields, variances = yields.copy(), variances.copy()
        for own in bin_ranges(self.rules).values():
            # The terms of couplings, which follow the processes, are no counts to smooth.
            real = own, slice(len(self.request.model.processes))
            yields[real], variances[real], _ = smoothed(yields[real], variances[real])
        return yields, variances

    def best_bins(
        self, yields: Floats, variances: Floats, like: Indices, *, is_smooth: bool
    ) -> Indices:
        """The best runs by other sums, with as many in each channel as the bins ``like`` have."""
        counts = tuple(len(np.unique(like[own])) for own in bin_ranges(self.rules).values())
        contents = self.contents_of(
            self.rules, *(one[self.free] for one in (yields, variances, self.factors))
        )
        allowed = allowed_segments(requirements_of(self.request.limits, contents), contents)
        if fitted_budget(allowed, counts) != counts:
            return like
        views = (self.smooth_slopes if is_smooth else self.slopes)(yields, variances, 10 * ROUGH)
        return best_runs(views, allowed, counts, ROUGH).bins

    def divided(self, bins: Indices) -> dict[str, Rule]:
        return {
            channel: self.rules[channel]._merged(bins[own] - bins[own].min())
            for channel, own in bin_ranges(self.rules).items()
        }

    def merged(self, bins: Indices, n_bins: int, counts: Counts | None = None) -> Counts:
        """The sums in some bins of the cells, or of ``counts`` for them, and in the fixed bins."""
        fixed = Counts(*(one[:, self.free.stop :] for one in self.counts))
        own = counts or Counts(*(one[:, self.free] for one in self.counts))
        return Counts.joined([own.merged(bins, n_bins), fixed])


class OrderedCells:
    """Bins that are runs of neighbouring cells.

    They are placed on smooth yields, so that no edge can find a dip of the simulation. The cells'
    own events only enforce the limits.
    """

    name = "optimised edges"

    def __init__(self, cells: Cells, *, is_certified: bool) -> None:
        self.cells, self._tolerance = cells, FINE if is_certified else ROUGH
        self._allowed: dict[str, list[Mask]] = {}

    def divide(self, budget: Budget, limits: BinLimits) -> Division:
        if (key := repr(limits.to_dict())) not in self._allowed:
            self._allowed[key] = self._runs(ALL_GROUPS, limits)
        allowed = self._allowed[key]
        if fitted_budget(allowed, budget) != budget:
            raise too_many_bins(self.cells.contents(), limits, budget, list(self.cells.rules))
        tolerance = self._tolerance if limits == self.cells.request.limits else ROUGH
        division = best_runs(self._whole, allowed, budget, tolerance)
        gap = division.gap if tolerance == FINE else None
        division = division.with_bias(self._whole, self.cells.contents())
        return division._replace(gap=gap, rules=self._rules(division.bins))

    def _rules(self, bins: Indices) -> dict[str, Rule]:
        return self.cells.divided(bins)

    def held_out(self, division: Division, budget: Budget) -> Counts:
        cells, final = self.cells, division.bins
        ranges = bin_ranges(cells.rules).values()
        counts, near = (
            tuple(len(np.unique(final[own])) for own in ranges),
            [_near(final[own]) for own in ranges],
        )

        def held_out(fold: tuple[list[Slopes], list[Mask]]) -> Counts:
            allowed = list(map(np.logical_and, fold[1], near))
            is_possible = fitted_budget(allowed, counts) == counts
            bins = best_runs(fold[0], allowed, counts, ROUGH).bins if is_possible else final
            return cells.merged(bins, sum(counts))

        return pooled(cells.request.folds, in_parallel(held_out, self._folds, self._size))

    @property
    def _size(self) -> int:
        return self._whole[0].slopes.size

    @cached_property
    def _whole(self) -> list[Slopes]:
        return self._views(ALL_GROUPS, 10 * self._tolerance)

    @cached_property
    def _folds(self) -> list[tuple[list[Slopes], list[Mask]]]:
        def without(held: Mask) -> tuple[list[Slopes], list[Mask]]:
            return self._views(~held, 10 * ROUGH), self._runs(~held, self.cells.request.limits)

        # The first fold settles the mixtures, whichever thread would have been first.
        first, *others = self.cells.request.folds
        return [without(first), *in_parallel(without, others, self._size)]

    def _views(self, groups: Mask, floor: float) -> list[Slopes]:
        slopes_of = self.cells.smooth_slopes if self.cells.request.folds else self.cells.slopes
        return slopes_of(*self.cells.counts.total(groups), floor)

    def _runs(self, groups: Mask, limits: BinLimits) -> list[Mask]:
        contents = self.cells.contents(groups)
        return allowed_segments(requirements_of(limits, contents), contents)


def _near(bins: Indices) -> Mask:
    """The runs whose ends lie nearest to those of one of these bins, so that they pair with it."""
    edges = np.r_[0, np.flatnonzero(np.diff(bins)) + 1, len(bins)]
    nearest = np.searchsorted((edges[:-1] + edges[1:]) / 2, np.arange(len(bins) + 1))
    return np.asarray(nearest[1:, None] == nearest[:-1] + 1)
