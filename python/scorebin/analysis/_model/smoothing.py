"""The nominal yields of ordered cells, without the noise of the simulation."""

from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats

# An event's weight is read from a window that holds this many effective events.
_WINDOW_EVENTS = 25


class Smooth(NamedTuple):
    """Smooth yields and variances of shape [cell, process], and each cell's place.

    A place is the share of all simulated events that lie before the cell's middle.
    """

    yields: Floats
    variances: Floats
    places: Floats


def smoothed(yields: Floats, variances: Floats) -> Smooth:
    """Each process's share of the simulated events is smooth in their rank.

    So the observable's scale does not matter, and a narrow peak is as wide as its many events.
    """
    from scipy.special import ndtri

    units = event_weights(yields, variances)
    is_noisy = (units > 0).all(axis=0) & (yields.sum(axis=0) > 0)
    levelled = np.column_stack([_levelled(one) for one in yields.T])
    counts = levelled / np.where(is_noisy, units, np.inf)
    # A process without errors stands for as many events as the best simulated one.
    exact = np.abs(yields[:, ~is_noisy])
    exact = exact / np.maximum(exact.sum(axis=0), 1e-300) * counts.sum(axis=0).max()
    pooled = counts.sum(axis=1) + exact.sum(axis=1) + 1e-3
    places = (np.cumsum(pooled) - pooled / 2) / pooled.sum()
    smooth, squares = yields.copy(), variances.copy()
    # Cells are dense where the signal is, however few its events, so their number counts too.
    scores = ndtri((places + (np.arange(len(places)) + 0.5) / len(places)) / 2)
    if len(yields) > 2:
        own, levelled = (packed(one.T[is_noisy]) for one in (units, levelled))
        smooth.T[is_noisy] = _core.smooth_yields(scores, pooled * own, levelled, own).reshape(
            own.shape
        )
        squares.T[is_noisy] = smooth.T[is_noisy] * own
    return Smooth(smooth, squares, places)


def _levelled(yields: Floats) -> Floats:
    """Negative cells, filled from their neighbours. A Poisson fit would chase them to zero."""
    from scipy.optimize import isotonic_regression

    if yields.min() >= 0 or yields.sum() <= 0:
        return np.maximum(yields, 0)
    running = np.cumsum(yields)
    moved = isotonic_regression(running).x.clip(0, running[-1])[:-1] - running[:-1]
    return np.asarray(np.maximum(yields + np.diff(moved, prepend=0, append=0), 0))


def event_weights(yields: Floats, variances: Floats) -> Floats:
    """The variance of a yield over its mean, from the narrowest window that can tell."""
    units = np.zeros(yields.shape)
    is_open = np.ones(yields.shape, bool)
    total, square, reach = yields, variances, 0
    while True:
        is_last = reach >= len(yields)
        is_known = (
            is_open & (total > 0) & (square > 0) & (is_last | (total**2 >= _WINDOW_EVENTS * square))
        )
        units[is_known] = square[is_known] / total[is_known]
        is_open &= ~is_known
        if is_last or not is_open.any():
            return units
        step, reach = 2 * reach + 1, 3 * reach + 1
        total, square = _widened(total, step), _widened(square, step)
        if reach >= len(yields):
            total, square = (
                np.broadcast_to(one.sum(axis=0), one.shape) for one in (yields, variances)
            )


def _widened(sums: Floats, step: int) -> Floats:
    """Sums over windows three times as wide. Those that stick out lose what lies at the end."""
    wide = sums.copy()
    wide[step:] += sums[:-step]
    wide[:-step] += sums[step:]
    return wide
