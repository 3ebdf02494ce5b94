"""Candidates on several observables, through a score model that each fold fits for itself."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats, Mask
from scorebin._scores.data.criteria import DOptimality, ProfiledDOptimality
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.fit.quantizer import fit_quantizer
from scorebin._scores.measure.task import Task
from scorebin._scores.rule.quantizer import Quantizer
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.grid import Points, quantile_cuts
from scorebin.analysis._model.groups import ALL_GROUPS, Counts
from scorebin.analysis._model.source import Observables
from scorebin.analysis._model.sums import MANY_CELLS
from scorebin.analysis._rules.base import Rule, Rules, bin_ranges
from scorebin.analysis._rules.edges import SINGLE_BIN
from scorebin.analysis._rules.scores import Features, ScoreRule
from scorebin.analysis._search.cells import Candidate, Cells, OrderedCells, Request, pooled
from scorebin.analysis._search.directions import measured_directions, threatening_directions
from scorebin.analysis._search.limits import BinLimits, broken_limits
from scorebin.analysis._search.runs import (
    ROUGH,
    Budget,
    Division,
    LimitsError,
    Slopes,
    merge_greedily,
)
from scorebin.analysis._search.score_model import FIT_ROWS, TRIAL_ROWS, Fitted, ScoreFitter
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ScoreQuantError
from scorebin.likelihood._information import covariance_of

# Spare cells let the merging find the shape of each bin.
_CELLS_PER_BIN = 4
# Beyond this many bins, the best tilt hardly depends on their number.
_TILT_BINS = 8

FoldRules = Callable[[Mask], Rules]
"""The same cells, as the score model of some groups draws them."""


def score_candidates(
    request: Request, model: Model, n_cells: int, most_bins: int
) -> list[Candidate]:
    """The first is the one to prefer, unless another is clearly better."""
    fits = ScoreFits(request, model, n_cells)
    found: list[Candidate] = [Thresholds(fits, n_cells, most_bins)]
    if len(fits.several) == len(request.on):
        found.append(NearestCentres(fits, most_bins))
    return [*found, BestColumn(fits.edges, request.on)]


class ScoreFits:
    """The score models of the channels with several observables, for any groups of events."""

    def __init__(self, request: Request, model: Model, n_cells: int) -> None:
        self.request, on = request, request.on
        self.several = [channel for channel, columns in on.items() if len(columns) > 1]
        model._nominal.extents(on)
        columns = list(dict.fromkeys(name for names in on.values() for name in names))
        thinned = model._subsample(columns, 2 * FIT_ROWS // (1 + len(model.systematics) // 25))
        points, trial = (
            thinned._points(on, size) for size in (FIT_ROWS, min(FIT_ROWS, TRIAL_ROWS * len(on)))
        )
        best = {c: (on[c][_best_column(own, model._is_signal)],) for c, own in points.items()}
        self.edges = Cells(request, model._grids(best, n_cells, request.decimals))
        self.views = self.edges.views
        # The scores are those of the first view's point, for the model's own parameters.
        whole = Cells(request, dict.fromkeys(on, SINGLE_BIN), self.views)
        size = len(model.parameters)
        self._fitters = {
            channel: ScoreFitter(
                thinned,
                channel,
                on[channel],
                points[channel],
                trial[channel],
                *_process_slopes(whole, at, size),
            )
            for at, channel in enumerate(on)
            if channel in self.several
        }
        self._fits: dict[bytes, dict[str, Fitted]] = {}
        fit = self.views[0]._replace(interest=0, held=()).of(self.edges.engine)
        fit = fit.only(fit.columns_of(list(range(size))))
        is_elsewhere = np.ones(len(fit.yields), bool)
        for channel, own in bin_ranges(self.edges.rules).items():
            is_elsewhere[own] = channel not in self.several
        self.elsewhere = fit._replace(slopes=fit.slopes * is_elsewhere[:, None]).information()
        """The information from constraints, and from the channels without a score model."""

    def of(self, groups: Mask) -> dict[str, Fitted]:
        if (key := groups.tobytes()) not in self._fits:
            self._fits[key] = {name: fitter.fit(groups) for name, fitter in self._fitters.items()}
        return self._fits[key]

    def held_out(self, cells: Cells, rules_of: FoldRules) -> list[Counts]:
        return [
            self.request.model._counts({**cells.rules, **rules_of(~held)})
            for held in self.request.folds
        ]


def _process_slopes(whole: Cells, channel: int, size: int) -> tuple[Floats, Floats, Floats]:
    """In a channel's one bin: each process's factor, its variance over its yield, and its relative
    slopes, as [parameter, process].
    """
    view, engine = whole.views[0]._replace(interest=0, held=()), whole.engine
    point = engine.initial.copy()
    point[[at for at, _ in view.values]] = [value for _, value in view.values]
    yields, step = engine.yields[channel], 1e-6 * np.eye(len(point))

    def cells(point: Floats) -> Floats:
        return np.asarray(engine.templates.table(engine.core.linearised(point)[0])[channel])

    slopes = (
        np.array([cells(point + step[at]) - cells(point - step[at]) for at in range(size)]) / 2e-6
    )
    known = np.where(yields > 0, yields, np.inf)
    return cells(point) / known, engine.variances[channel] / known, slopes / known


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


class BestColumn(OrderedCells):
    """Edges on one observable of each channel, as rules that take all of them."""

    def __init__(self, cells: Cells, on: Observables) -> None:
        super().__init__(cells, is_certified=False)
        self._on = on

    def rules(self, division: Division) -> dict[str, Rule]:
        rules = super().rules(division)
        for channel, columns in self._on.items():
            if len(columns) > 1 and (axis := rules[channel]._axis):
                low, high = np.nan_to_num(axis.edges[[0, -1]])
                features = Features(((low, high, None, 0.0, 1.0),) * len(columns))
                form = np.array([[[0.0, *(column == axis.column for column in columns)]]])
                bins = np.arange(len(axis.edges) - 1, dtype=np.int32)
                rules[channel] = ScoreRule(
                    columns, features, 0 * form[0], form, axis.edges[1:-1], bins
                )
        return rules


class Thresholds(OrderedCells):
    """Thresholds on the score of interest, less the best mixture of the nuisances' scores."""

    name = "score thresholds"

    def __init__(self, fits: ScoreFits, n_cells: int, most_bins: int) -> None:
        self._fits, self._shares = fits, dict[str, Floats]()
        self._direction = _best_tilt(fits, min(most_bins, max(_TILT_BINS, 2 * len(fits.several))))
        rules = dict(fits.edges.rules)
        for channel, fit in fits.of(ALL_GROUPS).items():
            tilted, signal = (
                fit.values @ self._direction,
                fit.yields @ fits.request.model._is_signal,
            )
            cuts = quantile_cuts(tilted, signal, fit.yields.sum(axis=1) - signal, n_cells)
            self._shares[channel] = np.searchsorted(np.sort(tilted), cuts) / len(tilted)
            rules[channel] = fit.scores.rule(fit.scores.along(self._direction[None]), cuts)
        super().__init__(Cells(fits.request, rules, fits.views), is_certified=False)

    def held_out(self, division: Division, budget: Budget) -> Counts:
        merged = [self.cells.merged(division.bins, 0, own) for own in self._fold_counts]
        return pooled(self.cells.request.folds, merged)

    @cached_property
    def _fold_counts(self) -> list[Counts]:
        return self._fits.held_out(self.cells, self._fold_rules)

    def _fold_rules(self, groups: Mask) -> Rules:
        """Each cut keeps its share of the events."""
        rules = {}
        for channel, fit in self._fits.of(groups).items():
            cuts = np.quantile(fit.values @ self._direction, self._shares[channel])
            cuts = cuts + np.arange(len(cuts)) * 1e-14 * (np.abs(cuts).max(initial=0) + 1e-200)
            rules[channel] = fit.scores.rule(fit.scores.along(self._direction[None]), cuts)
        return rules


def _best_tilt(fits: ScoreFits, n_bins: int) -> Floats:
    """The direction of the tightest ceiling on the estimated scores, averaged over the views."""
    values, weights = (
        np.concatenate([getattr(fit, name) for fit in fits.of(ALL_GROUPS).values()])
        for name in ("values", "weights")
    )
    direction = np.zeros(values.shape[1])
    for view in fits.views:
        kept = np.r_[
            view.interest, np.setdiff1d(np.arange(len(direction)), [view.interest, *view.held])
        ]
        own, prior = values[:, kept], fits.elsewhere[np.ix_(kept, kept)]
        rough = own.T @ (own * weights[:, None]) + prior
        covariance = covariance_of(rough)
        tilt = covariance[0] / covariance[0, 0]
        basis = measured_directions(own * weights[:, None], weights, prior, 10 * ROUGH)
        try:
            criterion = ProfiledDOptimality(0, prior=basis @ prior @ basis.T)
            task = Task.of(ScoreSample(own @ basis.T, weights), criterion, n_bins, 1e-12)
            found = basis.T @ task.frame.matrix @ _core.ceiling(task, tighten=True)["directions"][0]
            tilt = found / found[0]
        except ScoreQuantError:
            pass  # Too few distinct events, for which the unbinned regression does as well.
        direction[kept] += view.weight * tilt * np.sqrt(covariance[0, 0])
    return direction


class NearestCentres:
    """Nearest-centre cells of the scores, which can give each background a bin of its own.

    They are joined by the score model's smooth yields. Their own events only enforce the limits.
    """

    name = "score cells"

    def __init__(self, fits: ScoreFits, most_bins: int) -> None:
        n_channels = len(fits.several)
        n_cells = _CELLS_PER_BIN * min(most_bins - n_channels + 1, 2 * most_bins // n_channels)
        self._fits, self._centres = (
            fits,
            {
                c: _find_centres(
                    fits, c, max(min(n_cells, MANY_CELLS - 1), most_bins // n_channels)
                )
                for c in fits.several
            },
        )
        self._cells = Cells(fits.request, self._fold_rules(ALL_GROUPS), fits.views)

    def divide(self, budget: Budget, limits: BinLimits) -> Division:
        contents = self._cells.contents()
        division = merge_greedily(self._views, contents, limits, budget)
        if division.bins.max() + 1 != sum(budget) or broken_limits(
            limits, contents.merged(division.bins)
        ):
            raise LimitsError(f"no {sum(budget)} bins of this kind keep the limits")
        return division.with_bias(self._views, contents)

    def rules(self, division: Division) -> dict[str, Rule]:
        return self._cells.divided(division.bins)

    def held_out(self, division: Division, budget: Budget) -> Counts:
        merged = [self._cells.merged(division.bins, 0, own) for own in self._fold_counts]
        return pooled(self._cells.request.folds, merged)

    @cached_property
    def _fold_counts(self) -> list[Counts]:
        return self._fits.held_out(self._cells, self._fold_rules)

    @cached_property
    def _views(self) -> list[Slopes]:
        cells = self._cells
        yields, variances = cells.counts.total()
        for channel, own in bin_ranges(cells.rules).items() if cells.request.folds else ():
            fit, rule = self._fits.of(ALL_GROUPS)[channel], cells.rules[channel]
            labels = rule._label(EventRows(dict(zip(rule.columns, fit.columns, strict=True))), None)
            smooth = np.column_stack(
                [np.bincount(labels, one, rule.n_bins) for one in fit.yields.T]
            ).clip(0)
            shares = smooth / np.maximum(smooth.sum(axis=0), 1e-300)
            yields[own], variances[own] = (
                shares * yields[own].sum(axis=0),
                shares * variances[own].sum(axis=0),
            )
        return cells.slopes(yields, variances, 10 * ROUGH)

    def _fold_rules(self, groups: Mask) -> Rules:
        rules = {}
        for channel, (directions, rule) in self._centres.items():
            scores = self._fits.of(groups)[channel].scores
            forms = scores.along(directions)
            rules[channel] = scores.rule(
                forms[:1] if rule is None else _nearest_centre_forms(rule, forms), np.empty(0)
            )
        return rules


def _find_centres(fits: ScoreFits, channel: str, n_cells: int) -> tuple[Floats, Quantizer | None]:
    """Directions in the space of scores and cells there, which all folds share as a grid."""
    whole = fits.of(ALL_GROUPS)
    fit = whole[channel]
    elsewhere = sum(
        (other.information for name, other in whole.items() if name != channel), fits.elsewhere
    )
    directions = threatening_directions(
        fit.information, elsewhere, sorted({view.interest for view in fits.views})
    )
    try:
        sample = ScoreSample(fit.values @ directions.T, fit.weights)
        criterion = DOptimality(directions @ elsewhere @ directions.T)
        return directions, fit_quantizer(sample, n_bins=n_cells, criterion=criterion).quantizer
    except ScoreQuantError:
        # Too few distinct events for so many cells; another candidate will do better.
        return directions, None


def _nearest_centre_forms(rule: Quantizer, forms: Floats) -> Floats:
    """Forms of which the largest belongs to the nearest centre."""
    pulled = rule.centers if rule.metric is None else rule.centers @ rule.metric
    nearest = np.tensordot(pulled @ rule.transform.matrix.T, forms, 1)
    # The shares sum to 1, so a constant in every process is a constant.
    nearest[:, :, 0] -= (pulled * rule.centers).sum(axis=1)[:, None] / 2
    return nearest
