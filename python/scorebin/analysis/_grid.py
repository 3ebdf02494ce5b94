"""The fine grids from which edges are chosen."""

import math

import numpy as np

from scorebin._base.types import Floats
from scorebin.analysis._rows import Index
from scorebin.analysis._rules import EdgeRule
from scorebin.analysis._source import Axis
from scorebin.analysis._sums import Mask

GRID_ROWS = 100_000
"""The size of the subsample whose quantiles place a grid."""
MAX_CELLS = 2048


def cells_for(n_bins: int, n_channels: int) -> int:
    """The size of each channel's grid. The search's time grows with its square."""
    return max(256 if n_channels <= 4 else 128, 8 * n_bins // n_channels)


def quantile_cuts(values: Floats, signal: Floats, background: Floats, n_cells: int) -> Floats:
    """About ``n_cells`` cuts, dense where the signal is and in the background's tails.

    Each lies half-way between two neighbouring values, so that equal values share a cell.
    """
    order = np.argsort(values)
    values = values[order]
    gaps = np.flatnonzero(np.diff(values) > 0)
    if len(gaps) >= n_cells:

        def at_shares(weights: Floats, shares: Floats) -> Index:
            # Signed weights make the running sum fall back now and then.
            running = np.maximum.accumulate(np.cumsum(weights))[gaps]
            return np.asarray(np.searchsorted(running, shares * weights.sum()))

        def evenly(count: int) -> Floats:
            return np.linspace(0, 1, count + 1)[1:-1]

        tail = np.geomspace(1e-5, 0.02, n_cells // 16)
        widths = values[0] + evenly(n_cells // 8) * (values[-1] - values[0])
        places = np.concatenate(
            [
                at_shares(signal[order], evenly(n_cells // 2)),
                at_shares(background[order], np.r_[tail, evenly(n_cells // 4), 1 - tail]),
                np.searchsorted(values[gaps], widths),
            ]
        )
        gaps = gaps[np.unique(np.minimum(places, len(gaps) - 1))]
    below, above = values[gaps], values[gaps + 1]
    middle = below / 2 + above / 2
    return np.where(middle > below, middle, above)


def grid_rule(
    column: str, axis: Axis, is_signal: Mask, n_cells: int, decimals: int | None
) -> EdgeRule:
    """A grid on one observable: a histogram's own edges, round numbers, or quantiles."""
    points = axis.points
    if axis.edges is not None and len(axis.edges) <= 4 * n_cells + 1 <= MAX_CELLS + 1:
        return EdgeRule(column, axis.edges)
    signal = points.weight * is_signal[points.process]
    cuts = quantile_cuts(points.columns[0], signal, points.weight - signal, n_cells)
    if axis.edges is not None:
        places = np.searchsorted(axis.edges[:-1] / 2 + axis.edges[1:] / 2, cuts)
        return EdgeRule(column, axis.edges[np.unique(np.r_[0, places, len(axis.edges) - 1])])
    low, high = outer_edges(axis.low, axis.high, decimals)
    if decimals is not None:
        n_steps = (high - low) * 10.0**decimals
        if n_steps <= min(4 * n_cells, MAX_CELLS):
            cuts = np.linspace(low, high, round(n_steps) + 1)
        cuts = np.unique(np.round(cuts, decimals)) + 0.0
    return EdgeRule(column, np.r_[low, cuts[(cuts > low) & (cuts < high)], high])


def outer_edges(low: float, high: float, decimals: int | None = None) -> tuple[float, float]:
    """Round numbers that enclose a range, so that a histogram with these ends loses nothing."""
    if decimals is None:
        decimals = 1 - math.floor(math.log10((high - low) * 0.999 or abs(high) or 1.0))
    step = 10.0**-decimals
    below, above = round(low, decimals), round(high, decimals)
    below = below if below <= low else round(below - step, decimals)
    # The last bin of a `hist` axis does not hold its upper edge.
    above = above if above > high else round(above + step, decimals)
    return min(below, low) + 0.0, max(above, math.nextafter(high, math.inf))
