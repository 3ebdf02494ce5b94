"""Joining fine cells into bins that keep the limits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._arrays import packed
from scorebin._types import Floats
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

    @classmethod
    def of(cls, cells: Sums, budget: Budget) -> "Runs":
        requirements = requirements_of(budget.limits, cells)
        allowed = allowed_segments(requirements, cells)
        if budget.strict and (most := _core.most_bins(allowed)) < budget.n_bins:
            raise LimitsError(_binding(requirements, cells, budget.n_bins, most), "LIMITS")
        return cls(cells.slopes, cells.count_variances, allowed)

    @classmethod
    def joined(cls, parts: "list[Runs]") -> "Runs":
        slopes = np.concatenate([part.slopes for part in parts])
        variances = np.concatenate([part.variances for part in parts])
        return cls(slopes, variances, [table for part in parts for table in part.allowed])

    def balanced(self, n_bins: int, shares: Floats) -> Division:
        """The bins whose sums of ``shares`` are most nearly equal."""
        if not (n_bins := min(n_bins, _core.most_bins(self.allowed))):
            return self._whole_channels()
        return Division(_bins_between(_core.balanced_edges(shares, self.allowed, n_bins)))

    def best(self, n_bins: int, elsewhere: Floats) -> Division:
        """The bins that keep the most information, given the information from ``elsewhere``."""
        if not (n_bins := min(n_bins, _core.most_bins(self.allowed))):
            return self._whole_channels()
        # The core wants the parameter of interest last.
        slopes, prior = packed(self.slopes[:, ::-1]), packed(elsewhere[::-1, ::-1])
        boundaries, _, ceiling = _core.best_edges(
            slopes, self.variances, prior, self.allowed, n_bins
        )
        return Division(_bins_between(boundaries), ceiling)

    def information(self, bins: Bins) -> Floats:
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        slopes, variances = (np.add.reduceat(x, starts) for x in (self.slopes, self.variances))
        return np.asarray(slopes.T / np.where(variances > 0, variances, np.inf) @ slopes)

    def _whole_channels(self) -> Division:
        return Division(np.repeat(np.arange(len(self.allowed)), list(map(len, self.allowed))))


def _bins_between(boundaries: list[int]) -> Bins:
    return np.repeat(np.arange(len(boundaries) - 1), np.diff(boundaries))


def _binding(requirements: list[Requirement], cells: Sums, wanted: int, possible: int) -> str:
    """Say which limit stands in the way."""
    positive, *limits = requirements

    def most(kept: list[Requirement]) -> int:
        return _core.most_bins(allowed_segments([positive, *kept], cells))

    if (unlimited := most([])) < wanted:
        return (
            f"{wanted} bins are too many: the distinct values of the observable, as rounded or "
            f"binned, allow only {unlimited} with a positive yield. Ask for fewer"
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
    return (
        f"no {wanted} bins keep the limits; what binds is {' and '.join(binding)}. {remedy} relax "
        "it in BinLimits"
    )


def merge_greedily(cells: Sums, budget: Budget, elsewhere: Floats) -> Division:
    """Join cells that have no order, two at a time: first to keep the limits, then the budget."""
    bins = np.arange(cells.n_bins)
    while True:
        current = cells.merged(bins)
        broken = np.any(
            [*broken_limits(budget.limits, current).values(), np.zeros(current.n_bins)], axis=0
        )
        pairs = (current.channels[:, None] == current.channels) & ~np.eye(
            current.n_bins, dtype=bool
        )
        if (pairs & broken).any():
            pairs &= broken
        elif current.n_bins <= budget.n_bins or not pairs.any():
            break
        first, second = np.nonzero(pairs)
        at = np.argmin(_merge_losses(current, first, second, elsewhere))
        kept, dropped = sorted((first[at], second[at]))
        bins = np.where(bins == dropped, kept, bins - (bins > dropped))
    return Division(bins)


def _merge_losses(bins: Sums, first: Bins, second: Bins, elsewhere: Floats) -> Floats:
    """The rise in the signal strength's variance; joining two bins takes away a rank-one term."""
    covariance = covariance_of(bins.data_information() + elsewhere)
    variances, means = np.maximum(bins.count_variances, 1e-100), bins.means
    steps = means[first] - means[second]
    solved = steps @ covariance
    left = 1 / variances[first] + 1 / variances[second] - (solved * steps).sum(axis=1)
    return np.asarray(solved[:, 0] ** 2 / np.maximum(left, 1e-100))
