"""Candidates whose bins are plain cuts."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._model.binned import BinnedModel
from scorebin.analysis._model.grid import quantile_cuts
from scorebin.analysis._model.groups import ALL_GROUPS, Counts
from scorebin.analysis._rules.base import Rule, Rules, bin_channels, bin_ranges
from scorebin.analysis._search.cells import Cells
from scorebin.analysis._search.cut_rows import CutRows, CutSearch
from scorebin.analysis._search.grids import Grids
from scorebin.analysis._search.limits import BinContents, BinLimits, broken_limits
from scorebin.analysis._search.runs import ROUGH, Budget, Division, LimitsError, Slopes
from scorebin.analysis._search.score_fits import ScoreFits
from scorebin.analysis._search.trees import Trees
from scorebin.errors import ContractError

_N_CUTS = 64
# The limits hold for the events, but the search sees smooth sums. It tries these margins in turn.
_MARGINS = (1.0, 1.2, 1.5, 2.0, 3.0, 6.0, 20.0)


class Shape(Protocol):
    """A search for cuts of one kind, which it holds in a form of its own."""

    def best(self, budget: Budget) -> Any: ...

    def polished(self, cuts: Any, /) -> Any: ...

    def sums(self, cuts: Any, /) -> Floats: ...

    def rules(self, cuts: Any, /) -> dict[str, Rule]: ...


SHAPES: dict[str, Callable[..., Shape]] = {"tree": Trees, "grid": Grids}


class PlainCuts:
    """``rows_of`` gives the rows by the events of some groups, always with the same cuts."""

    def __init__(self, cells: Cells, rows_of: Callable[[Mask], CutRows]) -> None:
        self._cells, self._request, self.name = cells, cells.request, cells.request.shape or ""
        self._rows_of, self._whole = rows_of, rows_of(ALL_GROUPS)
        self._shapes: dict[tuple[str, float], Shape] = {}
        self._found: dict[Budget, tuple[Any, float]] = {}

    def divide(self, budget: Budget, limits: BinLimits) -> Division:
        broken: list[str] = []
        for margin in _MARGINS:
            if (key := (repr(limits.to_dict()), margin)) not in self._shapes:
                self._shapes[key] = self._shape(self._whole, limits, margin)
            if (cuts := (shape := self._shapes[key]).best(budget)) is None:
                break
            rules, sums = shape.rules(cuts), shape.sums(cuts)
            firsts = [own.start for own in bin_ranges(self._cells.rules).values()]
            factors = self._cells.factors[firsts][bin_channels(rules)]
            contents = self._cells.contents_of(
                rules, *self._request.model._counts(rules).total(), factors
            )
            if not (broken := list(broken_limits(limits, contents))):
                if limits == self._request.limits:
                    self._found[budget] = cuts, margin
                division = Division(
                    np.arange(len(sums)), float(self._whole.losses(sums)), rules=rules
                )
                return division.with_bias(list(self._whole.views(sums)), self._whole.contents(sums))
        raise LimitsError(
            f"no {self.name} of {sum(budget)} bins was found that keeps "
            f"{' and '.join(broken) or 'the limits'}: "
            'ask for fewer or for n_bins="auto", or relax BinLimits'
        )

    def held_out(self, division: Division, budget: Budget) -> Counts:
        """Each fold keeps the layout of the cuts, and moves them by its own events."""
        request, (cuts, margin) = self._request, self._found[budget]
        shapes = (
            self._shape(self._rows_of(~held), request.limits, margin) for held in request.folds
        )
        rules: list[Rules] = [shape.rules(shape.polished(cuts)) for shape in shapes]
        return self._cells.merged(
            division.bins, 0, request.model._fold_counts(request.folds, rules)
        )

    def _shape(self, rows: CutRows, limits: BinLimits, margin: float) -> Shape:
        return SHAPES[self.name](
            CutSearch(rows, limits, margin), self._request.on, self._request.discriminant
        )


def cuts_on_events(fits: ScoreFits) -> PlainCuts:
    """A subsample of the events, with the yields and slopes that the score model gives them."""
    request, whole, cuts = fits.request, fits.whole, list[list[Floats]]()
    for fit in fits.of(ALL_GROUPS).values():
        signal = fit.yields @ fits.model._is_signal
        found = (
            quantile_cuts(x, signal, fit.yields.sum(axis=1) - signal, _N_CUTS) for x in fit.columns
        )
        cuts.append([_rounded(own, request.decimals) for own in found])
    totals = [[fits.totals(channel, view) for channel in request.on] for view in fits.views]

    def rows_of(groups: Mask) -> CutRows:
        parts = list(fits.of(groups).values())
        channels = np.repeat(np.arange(len(parts)), [len(fit.weights) for fit in parts])
        slopes = np.vstack([fit.values * fit.weights[:, None] for fit in parts])
        yields, views = np.vstack([fit.yields for fit in parts]), []
        for view, own in zip(fits.views, totals, strict=True):
            variances = (yields * np.array([one.excess for one in own])[channels]).sum(axis=1)
            kept = fits.kept(view)
            whole_view = Slopes(
                slopes[:, kept], variances, fits.external[np.ix_(kept, kept)], view.weight
            )
            views.append(whole_view.along(whole_view.directions(10 * ROUGH)))
        factors = whole.factors[channels, : yields.shape[1]]
        units = np.array([one.units for one in totals[0]])[channels]
        names = fits.model.processes, fits.model._is_signal
        contents = BinContents(
            yields * factors, yields * units * factors**2, channels, *names, 0 * yields[:, 0]
        )
        return CutRows(cuts, _codes(cuts, [fit.columns for fit in parts]), views, contents)

    return PlainCuts(whole, rows_of)


def cuts_on_histograms(cells: Cells, model: BinnedModel) -> PlainCuts:
    """The histograms' own cells, with their yields smoothed."""
    cuts, places = [], []
    for channel, columns in cells.request.on.items():
        axes = {axis.name: axis for axis in model._axes[channel]}
        if any(axis.is_discrete for axis in axes.values()):
            raise ContractError(
                f"the histograms of {channel!r} have categories, which take no cuts"
            )
        starts = np.meshgrid(
            *(np.asarray(axis.marks)[:-1] for axis in axes.values()), indexing="ij"
        )
        cuts.append([np.asarray(axes[column].marks)[1:-1] for column in columns])
        places.append([starts[list(axes).index(column)].ravel() for column in columns])

    def rows_of(groups: Mask) -> CutRows:
        yields, variances = cells.counts.total(groups)
        for channel, own in bin_ranges(cells.rules).items() if cells.request.folds else ():
            yields[own], variances[own] = model._smooth_cells(channel, yields[own], variances[own])
        return CutRows(
            cuts,
            _codes(cuts, places),
            cells.slopes(yields, variances, 10 * ROUGH),
            cells.contents(groups),
        )

    return PlainCuts(cells, rows_of)


def _codes(cuts: list[list[Floats]], columns: list[list[Floats]]) -> Labels:
    """Channels with fewer observables than others have the code 0 in the rest."""
    parts = []
    for own_cuts, own in zip(cuts, columns, strict=True):
        codes = [np.searchsorted(*pair, "right") for pair in zip(own_cuts, own, strict=True)]
        parts.append(np.pad(codes, ((0, max(map(len, cuts)) - len(own)), (0, 0))))
    return np.hstack(parts).astype(np.int32)


def _rounded(cuts: Floats, decimals: int | None) -> Floats:
    """By default each cut has the fewest digits that move it little against its neighbours."""
    if decimals is not None:
        cuts = np.round(cuts, decimals)
    elif len(cuts) > 1:
        gaps = np.minimum(np.diff(cuts, prepend=-np.inf), np.diff(cuts, append=np.inf))
        digits = np.ceil(-np.log10(gaps / 2)).astype(int)
        cuts = np.array(list(map(round, cuts.tolist(), digits.tolist())))
    return np.asarray(np.unique(cuts) + 0.0)
