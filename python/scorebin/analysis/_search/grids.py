"""Growing grids, with edges on each observable."""

import math
from collections.abc import Iterator

import numpy as np

from scorebin._base.types import Floats, Labels
from scorebin.analysis._model.source import Observables
from scorebin.analysis._rules import LookupRule
from scorebin.analysis._rules.base import Rule
from scorebin.analysis._search.cut_rows import CutSearch
from scorebin.analysis._search.limits import is_wide
from scorebin.analysis._search.runs import Budget

Grid = tuple[tuple[int, int, int], ...]
"""Edges as (channel, column, cut), in rising order."""

# The grids kept for each number of bins, each with other numbers of edges.
_BEAM = 4


class Grids:
    """A grid may have fewer bins than its budget, as their number is a product."""

    name = "grid"

    def __init__(self, search: CutSearch, on: Observables, discriminant: str | None) -> None:
        self._search, self._on = search, on
        self._axes = [
            (at, column) for at, own in enumerate(on.values()) for column in range(len(own))
        ]
        self._polished: dict[Grid, Grid] = {}
        self._extended: dict[tuple[Grid, int, int], list[tuple[float, Grid]]] = {}

    def best(self, budget: Budget) -> Grid:
        fields: dict[int, list[tuple[float, Grid]]] = {len(self._on): [(0.0, ())]}
        kept = []
        while fields:
            layouts: dict[tuple[tuple[int, int], ...], Grid] = {}
            for _, grid in sorted(fields.pop(min(fields))):
                layouts.setdefault(tuple(edge[:2] for edge in grid), grid)
            for grid in map(self.polished, list(layouts.values())[:_BEAM]):
                kept.append(grid)
                for axis in self._axes:
                    sizes = self._sizes((*grid, (*axis, 0)))
                    if np.less_equal(sizes if len(budget) > 1 else sum(sizes), budget).all():
                        fields.setdefault(sum(sizes), []).extend(self._with_edge(grid, *axis))
        return min(kept, key=lambda grid: float(self._search.rows.losses(self.sums(grid))))

    def polished(self, start: Grid) -> Grid:
        """Move each edge to its best place between its neighbours, until none moves."""
        if start not in self._polished:
            grid = start
            for _ in range(4):
                before = grid
                for at in range(len(grid)):
                    grid = next((one for _, one in self._moved(grid, at)), grid)
                if grid == before:
                    break
            self._polished[start] = grid
        return self._polished[start]

    def sums(self, grid: Grid) -> Floats:
        return self._search.rows.sums(self._labels(grid), sum(self._sizes(grid)))

    def rules(self, grid: Grid) -> dict[str, Rule]:
        rules: dict[str, Rule] = {}
        for at, ((name, columns), size) in enumerate(
            zip(self._on.items(), self._sizes(grid), strict=True)
        ):
            axes = tuple(
                np.r_[-np.inf, cuts[self._cuts(grid, at, column)], np.inf]
                for column, cuts in enumerate(self._search.rows.cuts[at])
            )
            rules[name] = LookupRule(columns, axes, np.arange(size, dtype=np.int32))
        return rules

    def _with_edge(self, grid: Grid, channel: int, column: int) -> list[tuple[float, Grid]]:
        """The best new edge in each of an axis's bins."""
        if (key := (grid, channel, column)) not in self._extended:
            edges = ((channel, column, cut) for cut in [-1, *self._cuts(grid, channel, column)])
            wider = (
                (tuple(sorted([*grid, edge])), sum(one <= edge for one in grid)) for edge in edges
            )
            self._extended[key] = [found for one, at in wider for found in self._moved(one, at)]
        return self._extended[key]

    def _moved(self, grid: Grid, at: int) -> Iterator[tuple[float, Grid]]:
        """The grid with one edge at its best place, if any is allowed."""
        channel, column, _ = grid[at]

        def moved(cut: int) -> Grid:
            return (*grid[:at], (channel, column, cut), *grid[at + 1 :])

        def stays_wide(cut: int) -> bool:
            return is_wide(self.rules(moved(cut)), self._search.limits)

        after = min(self._cuts(grid[at + 1 :], channel, column), default=self._search.rows.n_codes)
        before = max(self._cuts(grid[:at], channel, column), default=-1)
        below, above = self._labels(moved(after)), self._labels(moved(before))
        loss, cut = self._search.best_cut(below, above, column, sum(self._sizes(grid)), stays_wide)
        if cut >= 0:
            yield loss, moved(cut)

    @staticmethod
    def _cuts(grid: Grid, channel: int, column: int) -> list[int]:
        return [cut for *axis, cut in grid if axis == [channel, column]]

    def _sizes(self, grid: Grid) -> list[int]:
        return [
            math.prod(1 + len(self._cuts(grid, at, column)) for column in range(len(own)))
            for at, own in enumerate(self._on.values())
        ]

    def _labels(self, grid: Grid) -> Labels:
        rows, sizes = self._search.rows, self._sizes(grid)
        # What each channel's code in each column adds to a row's bin.
        steps, strides = (
            np.zeros((len(rows.codes), len(sizes), rows.n_codes), np.int32),
            list(sizes),
        )
        steps[0] = (np.cumsum(sizes) - sizes)[:, None]
        for channel, column in self._axes:
            cuts = self._cuts(grid, channel, column)
            strides[channel] //= 1 + len(cuts)
            steps[column, channel] += strides[channel] * np.searchsorted(
                cuts, np.arange(rows.n_codes)
            )
        offsets = rows.channels * rows.n_codes
        return np.asarray(
            sum(own.take(offsets + codes) for own, codes in zip(steps, rows.codes, strict=True))
        )
