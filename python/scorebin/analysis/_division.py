"""Joining fine cells into bins that keep the limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats
from scorebin.analysis._directions import measured_directions
from scorebin.analysis._limits import (
    BinLimits,
    Requirement,
    allowed_segments,
    broken_limits,
    requirements_of,
)
from scorebin.analysis._sums import Mask, Sums, covariance_of
from scorebin.errors import RefusalError

Bins = NDArray[np.intp]
"""The bin of each cell."""

# The shares of the information that a search may neglect, without a certificate and with one.
_ROUGH, _FINE = 1e-4, 1e-7


class LimitsError(RefusalError):
    """The limits allow fewer bins than were asked for."""


class Division(NamedTuple):
    bins: Bins
    ceiling: float | None = None
    """The most information that any allowed edges on these cells keep, if it was sought."""


@dataclass(frozen=True)
class Budget:
    """How many bins to make. If it is not ``strict``, fewer will do where the limits demand it."""

    n_bins: int
    limits: BinLimits
    strict: bool


@dataclass(frozen=True)
class Runs:
    """Ordered cells, and for each channel the runs of neighbours that may be a bin.

    Where the runs allow fewer bins than were asked for, a division has as many as they do allow.
    """

    slopes: Floats
    variances: Floats
    allowed: list[Mask]
    elsewhere: Floats
    """The information from constraints and fixed regions."""

    @classmethod
    def of(cls, cells: Sums, limits: BinLimits, elsewhere: Floats) -> "Runs":
        allowed = allowed_segments(requirements_of(limits, cells), cells)
        # A workspace's relative errors mean nothing in a cell whose yields nearly cancel.
        is_signed = (cells.yields < 0).any(axis=1)
        plain = (cells.yields + cells.variances).sum(axis=1)
        return cls(
            cells.slopes, np.where(is_signed, plain, cells.count_variances), allowed, elsewhere
        )

    @classmethod
    def joined(cls, parts: "list[Runs]") -> "Runs":
        slopes = np.concatenate([part.slopes for part in parts])
        variances = np.concatenate([part.variances for part in parts])
        allowed = [table for part in parts for table in part.allowed]
        return cls(slopes, variances, allowed, parts[0].elsewhere)

    @cached_property
    def most_bins(self) -> int:
        return _core.most_bins(self.allowed)

    @cached_property
    def condensed(self) -> "Runs":
        """The same in fewer parameters, which is good enough to choose bins."""
        return self._condensed(10 * _ROUGH)

    def within(self, other: "Runs") -> "Runs":
        """Only the runs that ``other`` allows too."""
        return replace(self, allowed=list(map(np.logical_and, self.allowed, other.allowed)))

    def balanced(self, n_bins: int, shares: Floats) -> Division:
        """The bins whose sums of ``shares`` are most nearly equal."""
        if not (n_bins := min(n_bins, self.most_bins)):
            return self._whole_channels()
        return Division(_bins_between(_core.balanced_edges(shares, self.allowed, n_bins)))

    def best(self, n_bins: int) -> Division:
        """The bins that keep the most information."""
        return Division(self._search(n_bins, _ROUGH).bins)

    def certified(self, n_bins: int) -> Division:
        """The best bins, with the ceiling."""
        return self._condensed(10 * _FINE)._search(n_bins, _FINE)

    def information(self, bins: Bins) -> Floats:
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        slopes, variances = (np.add.reduceat(x, starts) for x in (self.slopes, self.variances))
        counted = slopes.T / np.where(variances > 0, variances, np.inf) @ slopes
        return np.asarray(counted + self.elsewhere)

    def _search(self, n_bins: int, tolerance: float) -> Division:
        if not (n_bins := min(n_bins, self.most_bins)):
            return self._whole_channels()
        # The core wants the parameter of interest last.
        slopes, prior = packed(self.slopes[:, ::-1]), packed(self.elsewhere[::-1, ::-1])
        boundaries, ceiling = _core.best_edges(
            slopes, self.variances, prior, self.allowed, n_bins, tolerance
        )
        return Division(_bins_between(boundaries), ceiling)

    def _condensed(self, floor: float) -> "Runs":
        directions = measured_directions(self.slopes, self.variances, self.elsewhere, floor)
        elsewhere = directions @ self.elsewhere @ directions.T
        return replace(self, slopes=self.slopes @ directions.T, elsewhere=elsewhere)

    def _whole_channels(self) -> Division:
        return Division(np.repeat(np.arange(len(self.allowed)), list(map(len, self.allowed))))


def _bins_between(boundaries: list[int]) -> Bins:
    return np.repeat(np.arange(len(boundaries) - 1), np.diff(boundaries))


def too_many_bins(cells: Sums, budget: Budget, possible: int) -> LimitsError:
    """Say which limit stands in the way."""
    (positive, *limits), wanted = requirements_of(budget.limits, cells), budget.n_bins

    def most(kept: list[Requirement]) -> int:
        return _core.most_bins(allowed_segments([positive, *kept], cells))

    if (unlimited := most([])) < wanted:
        return LimitsError(
            f"{wanted} bins are too many: the distinct values of the observable, as rounded or "
            f"binned, allow only {unlimited} with a positive yield. Ask for fewer",
            "LIMITS",
        )
    without = {one.title: most([other for other in limits if other is not one]) for one in limits}
    alone = {one.title: most([one]) for one in limits}
    binding = (
        [title for title, count in without.items() if count >= wanted]
        or [title for title, count in alone.items() if count < wanted]
        or [title for title, count in without.items() if count > possible]
        or list(without)
    )
    binding.sort(key=alone.__getitem__)
    remedy = (
        f'Ask for at most {possible} or for n_bins="auto", or'
        if possible
        else "Not even one bin a channel keeps them, so"
    )
    return LimitsError(
        f"no {wanted} bins keep the limits; what binds is {' and '.join(binding)}. {remedy} relax "
        "it in BinLimits",
        "LIMITS",
    )


def merge_greedily(cells: Sums, budget: Budget, elsewhere: Floats) -> Division:
    """Join cells that have no order, two at a time: first to keep the limits, then the budget."""
    directions = measured_directions(cells.slopes, cells.count_variances, elsewhere, 10 * _ROUGH)
    current = replace(cells, slopes=cells.slopes @ directions.T)
    bins, elsewhere = np.arange(cells.n_bins), directions @ elsewhere @ directions.T
    while True:
        pairs = current.channels[:, None] == current.channels
        np.fill_diagonal(pairs, val=False)
        broken = np.any(list(broken_limits(budget.limits, current).values()), axis=0)
        if (pairs & broken).any():
            pairs &= broken
        elif current.n_bins <= budget.n_bins or not pairs.any():
            return Division(bins)
        losses = np.where(pairs, _merge_losses(current, elsewhere), np.inf)
        kept, dropped = sorted(divmod(int(losses.argmin()), current.n_bins))
        joined = np.insert(np.arange(current.n_bins - 1), dropped, kept)
        current, bins = current.merged(joined), joined[bins]


def _merge_losses(bins: Sums, elsewhere: Floats) -> Floats:
    """The rise in the signal strength's variance; joining two bins takes away a rank-one term."""
    means = bins.means
    solved = means @ covariance_of(bins.data_information() + elsewhere)
    products = solved @ means.T
    own = 1 / np.maximum(bins.count_variances, 1e-100) - products.diagonal()
    left = own[:, None] + own + 2 * products
    return np.asarray(np.subtract.outer(solved[:, 0], solved[:, 0]) ** 2 / np.maximum(left, 1e-100))
