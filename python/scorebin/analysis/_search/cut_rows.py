"""Rows with smooth sums, on which trees and grids place their cuts."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._search.limits import BinContents, BinLimits, requirements_of
from scorebin.analysis._search.runs import Slopes
from scorebin.likelihood._information import covariance_of

Ends = tuple[tuple[int, int], ...]
"""The first and last code in each column."""


class CutRows:
    """Events or cells. A row lies above cut ``k`` of a column if its code there exceeds ``k``.

    ``cuts`` is by channel and column, and ``codes`` is [column, row].
    """

    def __init__(
        self, cuts: list[list[Floats]], codes: Labels, views: list[Slopes], contents: BinContents
    ) -> None:
        self.cuts, self.codes, self._views, self._contents = cuts, codes, views, contents
        self.channels = contents.channels.astype(np.int32)
        self.n_codes = 1 + max(len(one) for own in cuts for one in own)
        parts = [contents.yields, contents.variances]
        parts += [np.column_stack([view.variances, view.slopes]) for view in views]
        self._table, self._ends = packed(np.hstack(parts)), np.cumsum([p.shape[1] for p in parts])
        self._ones = np.ones(len(self._table))
        self._boxes: dict[tuple[int, Ends], Floats] = {}

    def sums(self, cells: Labels, n_cells: int) -> Floats:
        """Of shape [cell, quantity]. Rows in cell -1 are left out."""
        return _core.sum_columns(cells, n_cells, [self._ones], self._table).reshape(n_cells, -1)

    def in_box(self, channel: int, ends: Ends) -> Floats:
        """The sums of some rows by each column's code, as [column, code, quantity]."""
        if (channel, ends) not in self._boxes:
            inside = self.channels == channel
            for codes, (first, last) in zip(self.codes, ends, strict=True):
                if last - first + 1 < self.n_codes:
                    inside &= (codes >= first) & (codes <= last)
            rows = np.flatnonzero(inside)
            ones, table = self._ones[: len(rows)], self._table.take(rows, axis=0)
            sums = [
                _core.sum_columns(codes[rows], self.n_codes, [ones], table) for codes in self.codes
            ]
            self._boxes[channel, ends] = np.reshape(sums, (len(sums), self.n_codes, -1))
        return self._boxes[channel, ends]

    def views(self, sums: Floats) -> Iterator[Slopes]:
        for view, own in zip(self._views, np.split(sums, self._ends, axis=-1)[2:], strict=False):
            yield view._replace(slopes=own[..., 1:], variances=own[..., 0])

    def contents(self, sums: Floats) -> BinContents:
        yields, variances, _ = np.split(sums.reshape(-1, sums.shape[-1]), self._ends[:2], axis=1)
        channels, widths = np.zeros(len(yields), np.intp), np.full(len(yields), np.inf)
        return self._contents._replace(
            yields=yields, variances=variances, channels=channels, widths=widths
        )

    def losses(self, sums: Floats) -> Floats:
        """The log of the error of each binning, whose sums are [..., bin, quantity]."""
        total = np.zeros(sums.shape[:-2])
        for view in self.views(sums):
            information = np.swapaxes(view.means, -1, -2) @ view.slopes + view.external
            total += view.weight * np.log(np.abs(covariance_of(information)[..., 0, 0])) / 2
        return total


class CutSearch(NamedTuple):
    """Some rows under limits, which are made stricter by ``margin``."""

    rows: CutRows
    limits: BinLimits
    margin: float

    def is_allowed(self, sums: Floats) -> Mask:
        contents = self.rows.contents(sums / self.margin)
        checks = [
            one.holds(contents, lambda x: x, 1) for one in requirements_of(self.limits, contents)
        ]
        return np.asarray(np.all(checks, axis=0)).reshape(sums.shape[:-1])

    def best_cut(
        self, below: Labels, above: Labels, column: int, n_bins: int, is_wide: Callable[[int], bool]
    ) -> tuple[float, int]:
        """The loss and the place of a cut that sends each row to its bin ``below`` or ``above``."""
        rows, n_codes, is_moved = self.rows, self.rows.n_codes, below != above
        low, high = (
            rows.sums(
                np.where(is_moved, rows.codes[column] * n_bins + bins, -1), n_codes * n_bins
            ).reshape(n_codes, n_bins, -1)
            for bins in (below, above)
        )
        sums = np.cumsum(low[:-1], axis=0) + np.cumsum(high[:0:-1], axis=0)[::-1]
        sums += rows.sums(np.where(is_moved, -1, below), n_bins)
        places = np.flatnonzero(self.is_allowed(sums).all(axis=1))
        ranked = sorted(zip(rows.losses(sums[places]).tolist(), places.tolist(), strict=True))
        return next(
            (one for one in ranked if not self.limits.min_width or is_wide(one[1])), (np.inf, -1)
        )
