"""The families of rules among which cross-validation chooses."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats
from scorebin._scores.data.criteria import DOptimality
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.fit.quantizer import fit_quantizer
from scorebin._scores.rule.quantizer import Quantizer
from scorebin.analysis._directions import threatening_directions
from scorebin.analysis._division import (
    Budget,
    Division,
    LimitsError,
    Runs,
    merge_greedily,
    too_many_bins,
)
from scorebin.analysis._grid import GRID_ROWS, grid_rule, quantile_cuts
from scorebin.analysis._limits import BinLimits, broken_limits, over_runs
from scorebin.analysis._model import Model
from scorebin.analysis._rules import EdgeRule, Rule, Rules, bin_ranges
from scorebin.analysis._score_model import FIT_ROWS, TRIAL_ROWS, Fitted, ScoreFitter
from scorebin.analysis._source import Points, Source
from scorebin.analysis._sums import ALL_GROUPS, Mask, Sums, covariance_of, shares_of
from scorebin.errors import ScoreQuantError

# Spare cells let the merging follow the true templates; too many let it follow their noise.
_CELLS_PER_BIN = (1.5, 4.0)
_N_TILTS = 8
_LEAST_POINTS = 5
# Beyond this many bins, the best tilt hardly depends on their number.
_TILT_BINS = 8


class Trial(NamedTuple):
    """Rules fitted on some groups of events, and their sums in every group."""

    rules: Rules
    sums: Sums
    ceiling: float | None = None


Candidate = Callable[[Mask, Budget], Trial]
Elsewhere = Callable[[Mask], Floats]
"""The information from constraints and fixed regions, by some groups' events."""


def divided(cells: "Trial | FineCells", division: Division) -> Trial:
    rules = {}
    for channel, own in bin_ranges(cells.rules).items():
        bins = division.bins[own]
        rules[channel] = cells.rules[channel]._merged(bins - bins.min())
    return Trial(rules, cells.sums.merged(division.bins), division.ceiling)


class FineCells:
    """Ordered cells, into which the events are read once, to be joined for any fold and budget."""

    def __init__(self, model: Source, rules: Rules, elsewhere: Elsewhere) -> None:
        self.rules, self.sums, self._elsewhere = rules, model._sums(rules), elsewhere
        self._known: dict[bytes, tuple[Floats, Runs]] = {}

    def runs(self, groups: Mask, budget: Budget) -> Runs:
        runs = self._totals(groups, budget.limits)[1]
        if budget.strict and runs.most_bins < budget.n_bins:
            raise too_many_bins(self.sums.total(groups), budget, runs.most_bins)
        return runs

    def balanced(self, groups: Mask, budget: Budget) -> Trial:
        """Bins with equal shares of signal plus background: TransfoD's aim, within the limits."""
        shares = self._totals(groups, budget.limits)[0]
        return divided(self, self.runs(groups, budget).balanced(budget.n_bins, shares))

    def optimised(self, groups: Mask, budget: Budget) -> Trial:
        return divided(self, self.runs(groups, budget).condensed.best(budget.n_bins))

    def certified(self, groups: Mask, budget: Budget) -> Trial:
        """Optimised bins, with their ceiling unless this is only a fold."""
        # The ceiling needs variances that add over cells.
        if not budget.strict or self.sums.gammas.size:
            return self.optimised(groups, budget)
        return divided(self, self.runs(groups, budget).certified(budget.n_bins))

    def _totals(self, groups: Mask, limits: BinLimits) -> tuple[Floats, Runs]:
        if (key := groups.tobytes()) not in self._known:
            cells = self.sums.total(groups)
            shares = shares_of(cells.signal) + shares_of(cells.background)
            self._known[key] = shares, Runs.of(cells, limits, self._elsewhere(groups))
        return self._known[key]


def grids_on(
    model: Source, on: Mapping[str, str], n_cells: int, decimals: int | None = None
) -> dict[str, EdgeRule]:
    axes, is_signal = model._axes(on, GRID_ROWS), model._is_signal
    return {
        name: grid_rule(on[name], axis, is_signal, n_cells, decimals) for name, axis in axes.items()
    }


class ScoreCandidates:
    """Rules on several observables, through a score model that each fold fits for itself."""

    def __init__(
        self,
        model: Model,
        on: Mapping[str, tuple[str, ...]],
        n_cells: int,
        decimals: int | None,
        elsewhere: Elsewhere,
    ) -> None:
        self._model, self._on, self._n_cells, self._elsewhere = model, on, n_cells, elsewhere
        model._nominal.extents(on)
        columns = list(dict.fromkeys(name for names in on.values() for name in names))
        self._thinned = model._subsample(
            columns, 2 * FIT_ROWS // (1 + len(model.systematics) // 25)
        )
        self._points, self._trial = (
            self._thinned._points(on, size)
            for size in (FIT_ROWS, min(FIT_ROWS, TRIAL_ROWS * len(on)))
        )
        self._fitters: dict[str, ScoreFitter] = {}
        self._fits: dict[bytes, dict[str, Fitted]] = {}
        self._tilted: dict[tuple[bytes, int], tuple[FineCells, Runs]] = {}
        self._centres: dict[tuple[str, int], tuple[Floats, Quantizer | None]] = {}
        self.grids = grids_on(model, self._best_columns(), n_cells, decimals)
        plain = {name: grid for name, grid in self.grids.items() if len(on[name]) == 1}
        self._plain = FineCells(model, plain, elsewhere) if plain else None

    def _best_columns(self) -> dict[str, str]:
        """The observable of each channel that best tells signal from background by itself."""

        def separation(points: Points, values: Floats) -> float:
            is_signal = self._model._is_signal[points.process]
            cells = np.searchsorted(np.quantile(values, np.linspace(0, 1, 17)[1:-1]), values)
            signal, total = (
                np.bincount(cells, w) for w in (points.weight * is_signal, points.weight)
            )
            spread = total + np.bincount(cells, points.weight**2)
            return float((signal[total > 0] ** 2 / spread[total > 0]).sum())

        best = {}
        for channel, points in self._points.items():
            separations = [separation(points, values) for values in points.columns]
            best[channel] = self._on[channel][int(np.argmax(separations))]
        return best

    def thresholds(self, groups: Mask, budget: Budget) -> Trial:
        """Thresholds on the signal's score less the best mixture of the nuisances' scores.

        The score model's smooth templates place them, and the true ones only enforce the limits.
        """
        cells, smooth = self._ladders(groups, budget)
        allowed = smooth.within(cells.runs(groups, budget))
        trial = divided(cells, allowed.best(budget.n_bins))
        return _checked(trial, groups, budget)

    def tuned_thresholds(self, groups: Mask, budget: Budget) -> Trial:
        """The same, placed by the true templates, which are noisier but cannot be wrong."""
        return self._ladders(groups, budget)[0].optimised(groups, budget)

    def cells(self, groups: Mask, budget: Budget) -> Trial:
        """Nearest-centre cells of the scores, which can give each background a bin of its own."""
        n_channels = len(self._on)
        most_bins = min(budget.n_bins - n_channels + 1, 2 * budget.n_bins / n_channels)
        for cells_per_bin in _CELLS_PER_BIN:
            n_cells = math.ceil(cells_per_bin * most_bins)
            rules = {name: self._quantized(name, groups, n_cells) for name in self._on}
            cells = Trial(rules, self._model._sums(rules))
            division = merge_greedily(cells.sums.total(groups), budget, self._elsewhere(groups))
            trial = divided(cells, division)
            if _is_complete(trial, groups, budget):
                return trial
        return _checked(trial, groups, budget)

    def _quantized(self, channel: str, groups: Mask, n_cells: int) -> Rule:
        scores = self._fitted(groups)[channel].scores
        if (channel, n_cells) not in self._centres:
            self._centres[channel, n_cells] = self._find_centres(channel, n_cells)
        directions, rule = self._centres[channel, n_cells]
        forms = scores.along(directions)
        return scores.rule(
            forms[:1] if rule is None else _nearest_centre_forms(rule, forms), np.empty(0)
        )

    def _find_centres(self, channel: str, n_cells: int) -> tuple[Floats, Quantizer | None]:
        """Directions in the space of scores and cells there, which all folds share as a grid."""
        fits = self._fitted(ALL_GROUPS)
        others = (fit.information for name, fit in fits.items() if name != channel)
        _, values, weights, information = fits[channel]
        elsewhere = sum(others, self._elsewhere(ALL_GROUPS))
        directions = threatening_directions(information, elsewhere)
        prior = directions @ elsewhere @ directions.T
        try:
            sample = ScoreSample(values @ directions.T, weights)
            rule = fit_quantizer(sample, n_bins=n_cells, criterion=DOptimality(prior)).quantizer
        except ScoreQuantError:
            # Too few distinct events for so many cells; another candidate will do better.
            return directions, None
        return directions, rule

    def _ladders(self, groups: Mask, budget: Budget) -> tuple[FineCells, Runs]:
        """Fine cells along the best tilt, with their true sums and their smooth ones."""
        n_bins = min(budget.n_bins, max(_TILT_BINS, 2 * len(self._on)))
        key = (groups.tobytes(), n_bins)
        if key not in self._tilted:
            rules, smooth = self._best_tilt(groups, Budget(n_bins, budget.limits, strict=False))
            self._tilted[key] = FineCells(self._model, rules, self._elsewhere), smooth
        return self._tilted[key]

    def _best_tilt(self, groups: Mask, budget: Budget) -> tuple[Rules, Runs]:
        fits, elsewhere = self._fitted(groups), self._elsewhere(groups)
        plain, unbinned = [], sum((fit.information for fit in fits.values()), elsewhere)
        if self._plain is not None:
            plain = [self._plain.runs(groups, budget)]
            unbinned = unbinned + self._plain.sums.total(groups).data_information()
        curvature = covariance_of(unbinned[1:, 1:])
        direction = np.r_[1.0, -curvature @ unbinned[1:, 0]]
        tried = []
        for _ in range(_N_TILTS):
            ladders = {name: self._ladder(fit, direction, elsewhere) for name, fit in fits.items()}
            runs = Runs.joined([*(smooth for _, smooth in ladders.values()), *plain])
            information = runs.information(runs.condensed.best(budget.n_bins).bins)
            variance = covariance_of(information)[0, 0]
            tried.append((variance, {name: rule for name, (rule, _) in ladders.items()}, runs))
            # A Newton step on the bound of the tilt, with the unbinned curvature.
            gradient = information[1:] @ direction
            direction[1:] -= curvature @ gradient
            if gradient @ curvature @ gradient * variance < 1e-4:
                break
        _, rules, runs = min(tried, key=lambda entry: entry[0])
        return {**rules, **(self._plain.rules if self._plain else {})}, runs.condensed

    def _ladder(self, fit: Fitted, direction: Floats, elsewhere: Floats) -> tuple[Rule, Runs]:
        tilted, signal = fit.values @ direction, fit.weights * fit.values[:, 0]
        cuts = quantile_cuts(tilted, signal, fit.weights - signal, self._n_cells)
        cells, columns = _core.locate_cells(tilted, cuts), [fit.weights, fit.weights**2]
        totals, squares = _core.sum_columns(cells, len(cuts) + 1, columns, None).reshape(2, -1)
        slopes = _core.sum_columns(cells, len(totals), columns[:1], fit.values)
        # Where signed weights nearly cancel, the ratio of two sums means nothing.
        sums = over_runs(totals)
        allowed = (sums > 0) & (sums**2 >= _LEAST_POINTS * over_runs(squares))
        rule = fit.scores.rule(fit.scores.along(direction[None]), cuts)
        return rule, Runs(slopes.reshape(len(totals), -1), totals, [allowed], elsewhere)

    def _fitted(self, groups: Mask) -> dict[str, Fitted]:
        if not self._fitters:
            self._fitters = {
                name: ScoreFitter(
                    self._thinned, name, columns, self._points[name], self._trial[name]
                )
                for name, columns in self._on.items()
                if len(columns) > 1
            }
        if groups.tobytes() not in self._fits:
            self._fits[groups.tobytes()] = {
                n: fitter.fit(groups) for n, fitter in self._fitters.items()
            }
        return self._fits[groups.tobytes()]


def _is_complete(trial: Trial, groups: Mask, budget: Budget) -> bool:
    is_allowed = not broken_limits(budget.limits, trial.sums.total(groups))
    return is_allowed and trial.sums.n_bins == budget.n_bins


def _checked(trial: Trial, groups: Mask, budget: Budget) -> Trial:
    if budget.strict and not _is_complete(trial, groups, budget):
        raise LimitsError(f"no {budget.n_bins} bins of this kind keep the limits", "LIMITS")
    return trial


def _nearest_centre_forms(rule: Quantizer, forms: Floats) -> Floats:
    """Forms of which the largest belongs to the nearest centre."""
    pulled = rule.centers if rule.metric is None else rule.centers @ rule.metric
    nearest = np.tensordot(pulled @ rule.transform.matrix.T, forms, 1)
    # The shares sum to 1, so a constant in every process is a constant.
    nearest[:, :, 0] -= (pulled * rule.centers).sum(axis=1)[:, None] / 2
    return nearest
