"""The score models of a request's channels."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from scorebin._base.types import Floats, Mask
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.grid import Points
from scorebin.analysis._model.groups import Counts
from scorebin.analysis._objectives.base import View
from scorebin.analysis._rules.base import Rules, bin_ranges
from scorebin.analysis._rules.edges import SINGLE_BIN
from scorebin.analysis._rules.scores import Features
from scorebin.analysis._search.cells import Cells, Request
from scorebin.analysis._search.network import is_promising, learned_features
from scorebin.analysis._search.score_model import (
    FIT_ROWS,
    LEARNING,
    TRIAL_ROWS,
    Fitted,
    ScoreFitter,
    Totals,
)


class ScoreFits:
    """The score models of the channels with several observables, for any groups of events."""

    def __init__(self, request: Request, model: Model, n_cells: int) -> None:
        self.request, self.model, on = request, model, request.on
        self.several = [c for c, columns in on.items() if len(columns) > 1 or request.shape]
        self.has_network = False
        model._samples.nominal.extents(on)
        columns = list(dict.fromkeys(name for names in on.values() for name in names))
        self._thinned = model._subsample(
            columns, 2 * FIT_ROWS // (1 + len(model.systematics) // 25)
        )
        self._points, self._trial = (
            self._thinned._samples.points(on, size)
            for size in (FIT_ROWS, min(FIT_ROWS, TRIAL_ROWS * len(on)))
        )
        best = {c: (on[c][_best_column(own, model._is_signal)],) for c, own in self._points.items()}
        self.edges = Cells(request, model._grids(best, n_cells, request.decimals))
        self.views = self.edges.views
        self.whole = Cells(request, dict.fromkeys(on, SINGLE_BIN), self.views)
        self._fitters = {channel: self._fitter(channel, None) for channel in self.several}
        self._fits: dict[bytes, dict[str, Fitted]] = {}
        fit = self.views[0]._replace(interest=0, held=()).of(self.edges.engine)
        fit = fit.only(fit.columns_of(list(range(len(model.parameters)))))
        is_external = np.ones(len(fit.yields), bool)
        for channel, own in bin_ranges(self.edges.rules).items():
            is_external[own] = channel not in self.several
        self.external = fit._replace(slopes=fit.slopes * is_external[:, None]).information()
        """The information from constraints, and from the channels without a score model."""

    def with_networks(self) -> Self | None:
        """The same with learned features, in the channels where held-back events promise a gain."""
        learned = {
            channel: self._fitter(channel, learned_features(self.model, channel, fitter))
            for channel, fitter in self._fitters.items()
            if is_promising(self.model, fitter)
        }
        other = copy.copy(self)
        other._fitters, other._fits, other.has_network = self._fitters | learned, {}, True
        return other if learned else None

    def of(self, groups: Mask) -> dict[str, Fitted]:
        if (key := groups.tobytes()) not in self._fits:
            self._fits[key] = {name: fitter.fit(groups) for name, fitter in self._fitters.items()}
        return self._fits[key]

    def held_out(self, rules: Rules, rules_of: Callable[[Mask], Rules]) -> Counts:
        """Each group's sums in some cells, as a fit without that group draws them.

        A network is trained only once, so the events that it never saw stand for all.
        """
        if self.has_network:
            return self.model._held_back_counts(~LEARNING, rules)
        folds = self.request.folds
        return self.model._fold_counts(folds, [{**rules, **rules_of(~held)} for held in folds])

    def totals(self, channel: str, view: View) -> Totals:
        """At a view's point. The terms of couplings count towards their processes."""
        engine, at, model = self.whole.engine, list(self.request.on).index(channel), self.model
        names = [*model.processes, *(term.process for term in model._terms)]
        parents = np.array(names)[:, None] == np.array(model.processes)

        def yields(point: Floats) -> Floats:
            return np.asarray(engine.expected(point)[0][at] @ parents)

        point, size = view.point(engine), len(model.processes)
        steps = 1e-6 * np.eye(len(model.parameters), len(point))
        slopes = np.array([yields(point + step) - yields(point - step) for step in steps]) / 2e-6
        known = np.where(engine.yields[at, :size] > 0, engine.yields[at, :size], np.inf)
        return Totals(yields(point) / known, engine.variances[at, :size] / known, slopes / known)

    def kept(self, view: View) -> np.ndarray:
        """The scores that a view fits, with that of interest first."""
        others = np.setdiff1d(np.arange(len(self.external)), [view.interest, *view.held])
        return np.append(view.interest, others)

    def _fitter(self, channel: str, features: Features | None) -> ScoreFitter:
        """The scores are those at the first view's point, of the model's own parameters."""
        samples = self._points[channel], self._trial[channel]
        totals = self.totals(channel, self.views[0])
        return ScoreFitter(
            self._thinned, channel, self.request.on[channel], *samples, totals, features
        )


def _best_column(points: Points, is_signal: Mask) -> int:
    """The observable that best tells signal from background by itself."""

    def separation(values: Floats) -> float:
        cells = np.searchsorted(np.quantile(values, np.linspace(0, 1, 17)[1:-1]), values)
        signal, total = (
            np.bincount(cells, w)
            for w in (points.weight * is_signal[points.process], points.weight)
        )
        spread = total + np.bincount(cells, points.weight**2)
        return float((signal[total > 0] ** 2 / spread[total > 0]).sum())

    return int(np.argmax(list(map(separation, points.columns))))
