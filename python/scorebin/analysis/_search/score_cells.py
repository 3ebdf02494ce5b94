"""Candidates on several observables, through a score model that each fold fits for itself."""

from functools import cached_property

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats, Indices, Mask
from scorebin._scores.data.criteria import DOptimality, ProfiledDOptimality
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.fit.quantizer import fit_quantizer
from scorebin._scores.measure.task import Task
from scorebin._scores.rule.quantizer import Quantizer
from scorebin.analysis._model.grid import quantile_cuts
from scorebin.analysis._model.groups import ALL_GROUPS, Counts
from scorebin.analysis._model.source import Observables
from scorebin.analysis._model.sums import MANY_CELLS
from scorebin.analysis._rules.base import Rule, Rules, bin_ranges
from scorebin.analysis._rules.scores import Features, ScoreRule
from scorebin.analysis._search.cells import Candidate, Cells, OrderedCells
from scorebin.analysis._search.directions import measured_directions, threatening_directions
from scorebin.analysis._search.limits import BinLimits, broken_limits
from scorebin.analysis._search.merging import improved, merge_greedily
from scorebin.analysis._search.runs import (
    ROUGH,
    Budget,
    Division,
    LimitsError,
    Slopes,
)
from scorebin.analysis._search.score_fits import ScoreFits
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ScoreQuantError
from scorebin.likelihood._information import covariance_of

# Spare cells let the merging find the shape of each bin.
_CELLS_PER_BIN = 8
# Beyond this many bins, the best tilt hardly depends on their number.
_TILT_BINS = 8


def score_candidates(fits: ScoreFits, n_cells: int, most_bins: int) -> list[Candidate]:
    """The first is the one to prefer, unless another is clearly better."""
    found: list[Candidate] = [Thresholds(fits, n_cells, most_bins)]
    if len(fits.several) == len(fits.request.on):
        found.append(NearestCentres(fits, most_bins))
    return found


class BestColumn(OrderedCells):
    """Edges on one observable of each channel, as rules that take all of them."""

    def __init__(self, cells: Cells, on: Observables) -> None:
        super().__init__(cells, is_certified=False)
        self._on = on

    def _rules(self, bins: Indices) -> dict[str, Rule]:
        rules = super()._rules(bins)
        for channel, columns in self._on.items():
            if len(columns) > 1 and (axis := rules[channel]._axis):
                low, high = np.nan_to_num(axis.edges[[0, -1]])
                features = Features(((low, high, None, 0.0, 1.0),) * len(columns))
                form = np.array([[[0.0, *(column == axis.column for column in columns)]]])
                cells = np.arange(len(axis.edges) - 1, dtype=np.int32)
                rules[channel] = ScoreRule(
                    columns, features, 0 * form[0], form, axis.edges[1:-1], cells
                )
        return rules


class Thresholds(OrderedCells):
    """Thresholds on the score of interest, less the best mixture of the nuisances' scores."""

    def __init__(self, fits: ScoreFits, n_cells: int, most_bins: int) -> None:
        self._fits, self._shares = fits, dict[str, Floats]()
        self.name = "network thresholds" if fits.has_network else "score thresholds"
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
        return self.cells.merged(division.bins, 0, self._held_out)

    @cached_property
    def _held_out(self) -> Counts:
        return self._fits.held_out(self.cells.rules, self._fold_rules)

    def _fold_rules(self, groups: Mask) -> Rules:
        """Each cut keeps its share of the events."""
        rules = {}
        for channel, fit in self._fits.of(groups).items():
            forms = fit.scores.along(self._direction[None])
            cuts = np.quantile(fit.scores.values(forms, fit.columns), self._shares[channel])
            cuts = cuts + np.arange(len(cuts)) * 1e-14 * (np.abs(cuts).max(initial=0) + 1e-200)
            rules[channel] = fit.scores.rule(forms, cuts)
        return rules


def _best_tilt(fits: ScoreFits, n_bins: int) -> Floats:
    """The direction of the tightest ceiling on the estimated scores, averaged over the views."""
    values, weights = (
        np.concatenate([getattr(fit, name) for fit in fits.of(ALL_GROUPS).values()])
        for name in ("values", "weights")
    )
    direction = np.zeros(values.shape[1])
    for view in fits.views:
        kept = fits.kept(view)
        own, prior = values[:, kept], fits.external[np.ix_(kept, kept)]
        information = sum(fit.information for fit in fits.of(ALL_GROUPS).values())
        covariance = covariance_of(np.asarray(information)[np.ix_(kept, kept)] + prior)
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

    def __init__(self, fits: ScoreFits, most_bins: int) -> None:
        self.name, n_channels = (
            "network cells" if fits.has_network else "score cells",
            len(fits.several),
        )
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
        division = improved(self._views, contents, limits, division)
        return division.with_bias(self._views, contents)._replace(
            rules=self._cells.divided(division.bins)
        )

    def held_out(self, division: Division, budget: Budget) -> Counts:
        return self._cells.merged(division.bins, 0, self._held_out)

    @cached_property
    def _held_out(self) -> Counts:
        return self._fits.held_out(self._cells.rules, self._fold_rules)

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
            real = own, slice(shares.shape[1])
            counts = (
                shares
                * yields[real].sum(axis=0) ** 2
                / np.maximum(variances[real].sum(axis=0), 1e-300)
            )
            # The model speaks through a subsample, so a cell with more events knows better.
            trust = counts / (counts + np.bincount(labels, minlength=rule.n_bins)[:, None] + 1e-9)
            trust[shares == 0] = 1
            for sums in (yields[real], variances[real]):
                sums += (1 - trust) * (shares * sums.sum(axis=0) - sums)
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
    external = sum(
        (other.information for name, other in whole.items() if name != channel), fits.external
    )
    directions = threatening_directions(
        fit.information, external, sorted({view.interest for view in fits.views})
    )
    try:
        sample = ScoreSample(fit.values @ directions.T, fit.weights)
        criterion = DOptimality(directions @ external @ directions.T)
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
