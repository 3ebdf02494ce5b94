"""Joining cells that have no order."""

import numpy as np

from scorebin._base.types import Floats, Indices
from scorebin.analysis._search.limits import BinContents, BinLimits, broken_limits
from scorebin.analysis._search.runs import ROUGH, Budget, Division, Slopes

_SHAKES = 16


def merge_greedily(
    views: list[Slopes], cells: BinContents, limits: BinLimits, budget: Budget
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


def improved(
    views: list[Slopes], cells: BinContents, limits: BinLimits, division: Division
) -> Division:
    """Exchange cells. Several views have many local optima, so bins are also shaken up."""
    best, random = _exchanged(views, cells, limits, division), np.random.default_rng(0)
    for _ in range(_SHAKES * (len({view.slopes[:, 0].tobytes() for view in views}) > 1)):
        channel = cells.channels == random.choice(cells.channels)
        chosen = np.flatnonzero(channel & np.isin(best.bins, random.choice(best.bins[channel], 3)))
        bins = best.bins.copy()
        bins[chosen] = random.permutation(bins[chosen])
        if not broken_limits(limits, cells.merged(bins)):
            rival = _exchanged(views, cells, limits, Division(bins, np.inf))
            best = rival if rival.loss < best.loss - ROUGH else best
    return best


def _exchanged(
    views: list[Slopes], cells: BinContents, limits: BinLimits, division: Division
) -> Division:
    """Move single cells to other bins of their channel, the best move first, while any gains."""
    bins, loss = division.bins.copy(), division.loss
    for _ in range(4 * len(bins)):
        merged = cells.merged(bins)
        losses = np.sum([_move_losses(view, bins) for view in views], axis=0)
        is_open = (cells.channels[:, None] == merged.channels) & (np.bincount(bins)[bins] > 1)[
            :, None
        ]
        is_open[np.arange(len(bins)), bins] = False
        for place in np.argsort(np.where(is_open, losses, np.inf), axis=None):
            cell, to = np.unravel_index(place, is_open.shape)
            if not (is_open[cell, to] and losses[cell, to] < loss - ROUGH / 10):
                return Division(bins, loss)
            moved = np.where(np.arange(len(bins)) == cell, to, bins)
            if not broken_limits(limits, cells.merged(moved)):
                bins, loss = moved, float(losses[cell, to])
                break
    return Division(bins, loss)


def _move_losses(view: Slopes, bins: Indices) -> Floats:
    """The weighted log of the error after each move, as [cell, bin].

    A move splits the cell from its bin and joins it to another: two terms of rank one.
    """
    whole = view.merged(bins)
    covariance, variances = whole.covariance(), np.maximum(view.variances, 1e-100)
    rest = view._replace(
        slopes=whole.slopes[bins] - view.slopes, variances=whole.variances[bins] - variances
    )
    split = (view.means - rest.means) * np.sqrt(
        np.abs(variances * rest.variances / whole.variances[bins])
    )[:, None]
    solved = split @ covariance
    solved /= np.sqrt(1 + np.abs((solved * split).sum(axis=1)))[:, None]
    # The products of each cell's mean less each bin's, without a table of those differences.
    cells, bins_pulled = view.means @ covariance, whole.means @ covariance
    along = (view.means * solved).sum(axis=1, keepdims=True) - solved @ whole.means.T
    own, others = (cells * view.means).sum(axis=1), (bins_pulled * whole.means).sum(axis=1)
    squares = own[:, None] + others - 2 * cells @ whole.means.T - along**2
    pulled = cells[:, :1] - bins_pulled[:, 0] - along * solved[:, :1]
    left = 1 / variances[:, None] + 1 / whole.variances - squares
    after = covariance[0, 0] - solved[:, :1] ** 2 + pulled**2 / np.maximum(left, 1e-100)
    return np.asarray(view.weight * np.log(np.where(after > 0, after, np.inf)) / 2)
