"""The fine grids from which edges are chosen."""

import math
from typing import NamedTuple

import numpy as np

from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._formats.histograms import nearest
from scorebin.analysis._rules import EdgeRule

GRID_ROWS = 100_000
"""The size of the subsample whose quantiles place a grid."""
MAX_CELLS = 2048


class Points(NamedTuple):
    """A weighted subsample of one channel."""

    columns: list[Floats]
    weight: Floats
    process: Labels
    group: Labels


class Spectrum(NamedTuple):
    """One channel's observable: its range, a subsample and, for histograms, their edges."""

    low: float
    high: float
    points: Points
    edges: Floats | None = None


def cells_for(n_bins: int, n_channels: int) -> int:
    """The size of each channel's grid. The search's time grows with its square."""
    return max(256 if n_channels <= 4 else 128, 8 * n_bins // n_channels)


def quantile_cuts(values: Floats, signal: Floats, background: Floats, n_cells: int) -> Floats:
    """About ``n_cells`` cuts, dense where the signal is and in the background's tails.

    Each lies half-way between two neighbouring values, so that equal values share a cell. Only the
    order of the values matters, and not its direction.
    """
    order = np.argsort(values)
    values = values[order]
    gaps = np.flatnonzero(np.diff(values) > 0)
    if len(gaps) >= n_cells:

        def at_odds(weights: Floats, odds: Floats) -> np.ndarray:
            """The gaps with nearly these log odds of the weight below them against that above."""
            sizes = np.abs(weights[order]) + 1e-30 * np.abs(weights).max(initial=1e-200)
            below, above = np.cumsum(sizes)[gaps], np.cumsum(sizes[::-1])[::-1][gaps + 1]
            found = np.log(below / above)
            # Among gaps with no weight between them, the one nearest to the middle is taken.
            wanted = nearest(np.r_[-odds, odds], found)
            first, last = (
                np.searchsorted(found, found[wanted], side) for side in ("left", "right")
            )
            return np.asarray(np.where(found[wanted] < 0, last - 1, first))

        def evenly(count: int) -> Floats:
            # The irrational offset keeps a cut from falling midway between equal weights.
            shares = (np.arange(count // 2) + math.sqrt(2e-6)) / count
            return np.asarray(np.log((0.5 + shares) / (0.5 - shares)))

        tails = np.linspace(4, 11.5, n_cells // 16)
        places = [
            at_odds(signal, np.r_[evenly(n_cells // 2), 8.0, 60.0]),
            at_odds(background, np.r_[evenly(n_cells // 4), tails]),
            at_odds(np.ones(len(values)), evenly(n_cells // 8)),
        ]
        gaps = gaps[np.unique(np.concatenate(places))]
    below, above = values[gaps], values[gaps + 1]
    middle = below / 2 + above / 2
    return np.where(middle > below, middle, above)


def grid_rule(
    column: str, axis: Spectrum, is_signal: Mask, n_cells: int, decimals: int | None
) -> EdgeRule:
    """A grid on one observable: a histogram's own edges, round numbers, or quantiles."""
    points = axis.points
    if axis.edges is not None and len(axis.edges) <= 4 * n_cells + 1 <= MAX_CELLS + 1:
        return EdgeRule(column, axis.edges)
    signal = points.weight * is_signal[points.process]
    cuts = quantile_cuts(points.columns[0], signal, points.weight - signal, n_cells)
    if axis.edges is not None:
        places = nearest(cuts, axis.edges)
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
    if max(abs(low), abs(high)) > 1e300:
        return -math.inf, math.inf
    if decimals is None:
        decimals = 1 - math.floor(math.log10((high - low) * 0.999 or abs(high) or 1.0))
    step = 10.0**-decimals
    below, above = round(low, decimals), round(high, decimals)
    below = below if below <= low else round(below - step, decimals)
    # The last bin of a `hist` axis does not hold its upper edge.
    above = above if above > high else round(above + step, decimals)
    return min(below, low) + 0.0, max(above, math.nextafter(high, math.inf))
