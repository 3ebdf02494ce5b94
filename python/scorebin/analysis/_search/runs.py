"""Joining ordered cells into bins that keep the limits."""

from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._rules.base import Rules
from scorebin.analysis._search.directions import measured_directions
from scorebin.analysis._search.limits import (
    BinContents,
    BinLimits,
    Requirement,
    allowed_segments,
    requirements_of,
)
from scorebin.errors import RefusalError
from scorebin.likelihood._information import covariance_of
from scorebin.likelihood._templates import Merger

# The shares of the information that a search may neglect, without a certificate and with one.
ROUGH, FINE = 1e-4, 1e-7


class LimitsError(RefusalError):
    """The limits allow fewer bins than were asked for."""


Budget = tuple[int, ...]
"""The number of bins in all, or in each channel."""


class Division(NamedTuple):
    bins: Indices
    """The bin of each cell."""
    loss: float
    """The logarithm of the error that the search expects of these bins."""
    gap: float | None = None
    """The log of the most information that any allowed edges keep, over theirs."""
    bias: float = 0.0
    """The fit's bias from weighting the bins by noisy yields, in units of the error."""
    rules: Rules = MappingProxyType({})
    """The rules of the channels that are not fixed, once a candidate has made them."""
    contents: BinContents | None = None
    """What the search sees in the bins."""

    def with_bias(self, views: "list[Slopes]", cells: BinContents) -> Self:
        """A bin whose background fell short gets more weight, and shows an excess."""
        merged, square = cells.merged(self.bins), 0.0
        yields, variances = (one @ ~cells.is_signal for one in (merged.yields, merged.variances))
        noise = variances * (1 + variances / np.where(yields > 0, yields, np.inf))
        for view in (one.merged(self.bins) for one in views):
            row, shifts = (
                view.covariance()[0],
                noise / np.where(view.variances > 0, view.variances, np.inf),
            )
            square += view.weight * (view.means @ row @ shifts) ** 2 / abs(row[0])
        return self._replace(bias=float(square) ** 0.5, contents=merged)


class Slopes(NamedTuple):
    """Cells in one view, with its parameter of interest first."""

    slopes: Floats
    variances: Floats
    external: Floats
    """The information from constraints and fixed channels."""
    weight: float

    def directions(self, floor: float) -> Floats:
        return measured_directions(self.slopes, self.variances, self.external, floor)

    def along(self, directions: Floats) -> Self:
        """The same in fewer parameters."""
        return self._replace(
            slopes=self.slopes @ directions.T, external=directions @ self.external @ directions.T
        )

    def merged(self, bins: Indices) -> Self:
        add = Merger(bins)
        return self._replace(slopes=add(self.slopes, 0), variances=add(self.variances))

    @property
    def means(self) -> Floats:
        return np.asarray(
            self.slopes / np.where(self.variances > 0, self.variances, np.inf)[..., None]
        )

    def covariance(self) -> Floats:
        return covariance_of(self.means.T @ self.slopes + self.external)


def best_runs(
    views: list[Slopes], allowed: list[Mask], budget: Budget, tolerance: float
) -> Division:
    """The runs of ordered cells that keep the most information."""
    # The core wants the parameter of interest last.
    tables = [
        (
            packed(one.slopes[:, ::-1]),
            packed(one.variances),
            packed(one.external[::-1, ::-1]),
            one.weight,
        )
        for one in views
    ]
    boundaries, information, ceiling = _core.best_edges(tables, allowed, budget, tolerance)
    bins = np.repeat(np.arange(len(boundaries) - 1), np.diff(boundaries))
    if information <= 0:
        return Division(bins, np.inf)
    return Division(bins, float(-np.log(information) / 2), float(np.log(ceiling / information)))


def fitted_budget(allowed: list[Mask], budget: Budget) -> Budget | None:
    """As much of a budget as the allowed runs can hold; None if some channel has none."""
    most = [_core.most_bins([table]) for table in allowed]
    if not all(most):
        return None
    return tuple(map(min, budget, most if len(budget) > 1 else [sum(most)]))


def too_many_bins(
    cells: BinContents, limits: BinLimits, budget: Budget, channels: list[str]
) -> LimitsError:
    """Say which limit stands in the way, and in which channel if it is one alone."""
    requirements = requirements_of(limits, cells)
    counts = [_core.most_bins([table]) for table in allowed_segments(requirements, cells)]
    needs = budget if len(budget) > 1 else (1,) * len(counts)
    short = [at for at, (count, need) in enumerate(zip(counts, needs, strict=True)) if count < need]
    (positive, *others), wanted, possible, where = requirements, sum(budget), sum(counts), ""
    if short and len(channels) > 1:
        cells = cells.only(cells.channels == short[0])
        wanted, possible, where = needs[short[0]], counts[short[0]], f" in {channels[short[0]]!r}"

    def most(kept: list[Requirement]) -> int:
        return _core.most_bins(allowed_segments([positive, *kept], cells))

    or_fixed = ", or list the channel in fixed=" * bool(where)
    if (unlimited := most([])) < wanted:
        return LimitsError(
            f"{wanted} bins are too many{where}: the distinct values of the observable, as rounded "
            f"or binned, allow only {unlimited} with a positive yield. Ask for fewer{or_fixed}"
        )
    without = {one.title: most([other for other in others if other is not one]) for one in others}
    alone = {one.title: most([one]) for one in others}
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
        f"no {wanted} bins{where} keep the limits; what binds is {' and '.join(binding)}. {remedy} "
        f"relax it in BinLimits{or_fixed}"
    )
