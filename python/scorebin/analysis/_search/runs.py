"""Joining cells into bins that keep the limits."""

from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._rules.base import Rules
from scorebin.analysis._search.directions import measured_directions
from scorebin.analysis._search.limits import (
    BinLimits,
    Contents,
    Requirement,
    allowed_segments,
    broken_limits,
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

    def with_bias(self, views: "list[Slopes]", cells: Contents) -> Self:
        """A bin whose simulation fell short gets more weight, and shows an excess."""
        merged, square = cells.merged(self.bins), 0.0
        yields, variances = merged.yields.sum(axis=1), merged.variances.sum(axis=1)
        for view in (one.merged(self.bins) for one in views):
            row = view.covariance()[0]
            square += view.weight * (view.means @ row @ (variances / yields)) ** 2 / abs(row[0])
        return self._replace(bias=float(square) ** 0.5)


class Slopes(NamedTuple):
    """Cells in one view, with its parameter of interest first."""

    slopes: Floats
    variances: Floats
    external: Floats
    """The information from constraints and fixed channels."""
    weight: float

    def condensed(self, floor: float) -> Self:
        """The same in fewer parameters."""
        directions = measured_directions(self.slopes, self.variances, self.external, floor)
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
    cells: Contents, limits: BinLimits, budget: Budget, channels: list[str]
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


def merge_greedily(
    views: list[Slopes], cells: Contents, limits: BinLimits, budget: Budget
) -> Division:
    """Join cells that have no order, two at a time: first to keep the limits, then the budget."""
    bins = np.arange(len(cells.channels))
    while True:
        pairs = cells.channels[:, None] == cells.channels
        np.fill_diagonal(pairs, val=False)
        broken = np.any(list(broken_limits(limits, cells).values()), axis=0)
        counts = np.bincount(cells.channels)
        is_over = (counts > budget)[cells.channels] if len(budget) > 1 else counts.sum() > budget[0]
        pairs &= broken if (pairs & broken).any() else is_over
        covariances = [view.covariance() for view in views]
        if not pairs.any():
            loss = sum(
                view.weight * np.log(abs(own[0, 0]))
                for view, own in zip(views, covariances, strict=True)
            )
            return Division(bins, float(loss / 2))
        losses = sum(map(_merge_losses, views, covariances))
        kept, dropped = sorted(divmod(int(np.where(pairs, losses, np.inf).argmin()), len(pairs)))
        joined = np.insert(np.arange(len(pairs) - 1), dropped, kept)
        views, cells, bins = (
            [view.merged(joined) for view in views],
            cells.merged(joined),
            joined[bins],
        )


def _merge_losses(view: Slopes, covariance: Floats) -> Floats:
    """The weighted rise of the log of the variance. Joining two bins takes away a rank-one term."""
    solved = view.means @ covariance
    products = solved @ view.means.T
    own = 1 / np.maximum(view.variances, 1e-100) - products.diagonal()
    left = np.maximum(own[:, None] + own + 2 * products, 1e-100)
    rises = np.subtract.outer(solved[:, 0], solved[:, 0]) ** 2 / left
    return np.asarray(view.weight * np.log1p(rises / abs(covariance[0, 0])))
