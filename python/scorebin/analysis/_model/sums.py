"""One channel's sums, which add over bins, and the smoothing of its variations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._model import shift_estimates
from scorebin.analysis._model.groups import Counts
from scorebin.analysis._model.smoothing import Smooth, smoothed
from scorebin.likelihood._templates import Merger

MANY_CELLS = 64
"""From this many cells on they are in order, and each is too sparse to tell its own noise."""


class Sums(NamedTuple):
    counts: Counts
    shifts: Floats
    """The change under each member of each variation, as [member, bin, process]."""
    doubts: Floats
    """What stays unknown of the smoothed changes, as independent ones: [row, bin, process]."""
    unknown: Floats
    """How much of that, as seen by the signal, each member brings: [member, process]. It is
    positive for just those that were smoothed.
    """

    @property
    def is_smoothed(self) -> Mask:
        return self.unknown > 0

    @classmethod
    def raw(cls, counts: Counts, shifts: Floats) -> Self:
        return cls(counts, shifts, shifts[:0], np.zeros((len(shifts), shifts.shape[2])))

    def merged(self, bins: Indices) -> Self:
        if np.array_equal(bins, np.arange(len(bins))):
            return self
        add = Merger(bins)
        return self._replace(
            counts=self.counts.merged(bins), shifts=add(self.shifts, 1), doubts=add(self.doubts, 1)
        )


class Noise(NamedTuple):
    """The variance of some changes, as [item, cell]."""

    variances: Floats
    own: Floats
    """The same from each cell's own events, which shows where a few heavy ones fell."""
    following: Floats
    """How far each change follows the nominal yield's own fluctuation, as under a new weight."""


NoiseOf = Callable[[Floats, Indices, Indices, Smooth], Noise]
"""Gives the noise of items: mixtures [item, 2] of two members [item, 2] of some processes."""


def smooth_variations(
    sums: Sums, pairs: Sequence[tuple[int, int]], noise_of: NoiseOf, is_signal: Mask
) -> Sums:
    """Replace the noisy changes by estimates. A pair is a variation's first and last member."""
    yields, variances = sums.counts.total()
    is_varied = sums.shifts.any(axis=1) & (yields.sum(axis=0) > 0)
    entries = [
        (first, last, process, sign)
        for first, last in pairs
        for process in np.flatnonzero(is_varied[first] | is_varied[last])
        for sign in ((1,) if first == last else (-1, 1))
    ]
    if not entries:
        return sums
    table = np.array(entries)
    members, processes, mixtures = (
        table[:, :2],
        table[:, 2],
        np.column_stack([table[:, 3], np.ones(len(table))]) / 2,
    )
    smooth = (
        smoothed(yields, variances)
        if len(yields) >= MANY_CELLS
        else _by_purity(yields, variances, is_signal)
    )
    noise, own, following = noise_of(mixtures, members, processes, smooth)
    spread = np.abs(smooth.yields).sum(axis=1) + smooth.variances.sum(axis=1)
    precisions = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    is_loud = noise @ precisions > shift_estimates.OPTIONS.least_noise * np.count_nonzero(spread)
    # The two parts of a variation are estimated together, or not at all.
    keys = members[:, 0] * len(is_signal) + processes
    noisy = np.isin(keys, keys[is_loud])
    if not noisy.any():
        return sums

    members, processes, mixtures = members[noisy], processes[noisy], mixtures[noisy]
    is_odd = (mixtures[:, 0] < 0) | (members[:, 0] == members[:, 1])
    carried = following[noisy] * (yields - smooth.yields).T[processes]
    shifts = mixed(sums.shifts, mixtures, members, processes) - carried
    signal = smooth.yields[:, is_signal].sum(axis=1)
    found, doubts, amounts = shift_estimates.estimate(
        shifts, noise[noisy], own[noisy], processes, is_odd, smooth, signal
    )
    found += carried
    found[found**2 @ precisions < shift_estimates.OPTIONS.least_size] = 0

    changed, unknown = sums.shifts.copy(), sums.unknown.copy()
    for side in (0, 1):
        changed[members[:, side], :, processes] = 0
        np.add.at(unknown, (members[:, side], processes), amounts * is_odd + 1e-300)
    for (first, last), process, sign, shift in zip(
        members, processes, 2 * mixtures[:, 0], found, strict=True
    ):
        changed[last, :, process] += shift
        changed[first, :, process] += sign * shift * (first != last)
    return Sums(sums.counts, changed, doubts, unknown)


def mixed(shifts: Floats, mixtures: Floats, members: Indices, processes: Indices) -> Floats:
    """Items of changes whose last three axes are [member, cell, process], as [..., item, cell]."""
    by_process = np.swapaxes(shifts, -1, -2)
    first, last = (by_process[..., members[:, side], processes, :] for side in (0, 1))
    return np.asarray(mixtures[:, :1] * first + mixtures[:, 1:] * last)


def _by_purity(yields: Floats, variances: Floats, is_signal: Mask) -> Smooth:
    """A few bins have enough events each, and lie in the order of their signal's share."""
    sizes = np.abs(yields)
    order = np.argsort(sizes @ is_signal / np.maximum(sizes.sum(axis=1), 1e-300), kind="stable")
    pooled = (sizes / np.maximum(sizes.sum(axis=0), 1e-300)).sum(axis=1)[order] + 1e-9
    places = np.empty(len(order))
    places[order] = (np.cumsum(pooled) - pooled / 2) / pooled.sum()
    return Smooth(yields, variances, places)


def scatter_noise(yields: Floats, shifts: Floats) -> NoiseOf:
    """The noise of a few bins, as it shows among random parts of the events: the first axis.

    If a variation moves the same events, only those that migrate or change their weight add to it.
    """

    def noise_of(mixtures: Floats, members: Indices, processes: Indices, smooth: Smooth) -> Noise:
        changes, nominal = (
            mixed(shifts, mixtures, members, processes),
            np.swapaxes(yields, 1, 2)[:, processes],
        )
        ratios = _relative(changes.sum(axis=0), nominal.sum(axis=0), smooth.variances.T[processes])
        left = (changes - ratios * nominal).var(axis=0, ddof=1) * len(yields)
        # Other events scatter at least as much as the nominal ones, and do not follow them.
        share = (
            1 - 2 * _ratio(left, smooth.variances.T[processes]).mean(axis=1, keepdims=True)
        ).clip(0)
        squares = (changes - share * ratios * nominal).var(axis=0, ddof=1) * len(yields)
        return Noise(_pooled(squares, smooth, processes, ratios), squares, share * ratios)

    return noise_of


def roughness_noise(yields: Floats, shifts: Floats, independent: Floats) -> NoiseOf:
    """The noise of ordered cells, which do not say whether a variation has the nominal's events.

    Its noise is at most that of ``independent`` samples, whose variances are [member, cell,
    process] with the nominal's last. It is less if the relative change is smoother than that.
    """

    def noise_of(mixtures: Floats, members: Indices, processes: Indices, smooth: Smooth) -> Noise:
        nominal, changes = yields.T[processes], mixed(shifts, mixtures, members, processes)
        is_single = (members[:, 0] == members[:, 1])[:, None]
        varied = mixed(independent, mixtures**2, members, processes) * (1 + is_single)
        most = varied + independent[-1].T[processes] * mixtures.sum(axis=1, keepdims=True) ** 2
        fine = share = _rough_share(changes, nominal, most)
        if len(yields) >= 2 * MANY_CELLS:
            # Events that migrate between neighbours make cells noisy, but not runs of them.
            add = Merger(np.arange(len(yields)) * 32 // len(yields))
            share = np.minimum(fine, _rough_share(add(changes), add(nominal), add(most)))
        window = _window(len(yields), 24)
        ratios = _relative(
            changes @ window, nominal @ window, smooth.variances.T[processes] @ window
        )
        pooled = _pooled(most, smooth, processes, ratios)
        return Noise(share * pooled, fine * most, (1 - fine) * ratios)

    return noise_of


def _rough_share(changes: Floats, nominal: Floats, most: Floats) -> Floats:
    """The share of the variances ``most`` that shows in each relative change, cell to cell."""
    ratios, errors = _ratio(changes, nominal), _ratio(most, nominal**2)
    expected = errors[:, :-2] + 4 * errors[:, 1:-1] + errors[:, 2:]
    is_filled = nominal > 0
    is_known = is_filled[:, :-2] & is_filled[:, 1:-1] & is_filled[:, 2:] & (expected > 0)
    bends = np.minimum(_ratio(np.diff(ratios, 2) ** 2, expected), 9.0) * is_known
    share = _ratio(bends.sum(axis=1), is_known.sum(axis=1))[:, None]
    # Few cells tell the share only roughly, so one that could be 1 counts as that.
    return np.where(share > 0.3, 1.0, share)


def _pooled(squares: Floats, smooth: Smooth, processes: Indices, ratios: Floats) -> Floats:
    """Variances in proportion to the nominal's, or to the change where that is the larger, by a
    factor that varies slowly.
    """
    usual, yields = (
        one.T[processes] * np.hypot(1, ratios) for one in (smooth.variances, smooth.yields)
    )
    window = _window(len(smooth.yields), 6)
    # A cell with few events counts for as much as it has, and one with many for one cell.
    weights = _ratio(yields**2, usual * (yields**2 + 3 * usual))
    window = window + 0.1 * window.mean()
    return usual * _ratio((squares * weights) @ window, (usual * weights) @ window)


def _window(n_cells: int, n_widths: int) -> Floats:
    """Weights that average each of many cells with its neighbours."""
    if n_cells < MANY_CELLS:
        return np.eye(n_cells)
    apart = np.subtract.outer(np.arange(n_cells), np.arange(n_cells)) * n_widths / n_cells
    return np.asarray(np.maximum(1 - np.abs(apart), 0))


def _relative(changes: Floats, yields: Floats, variances: Floats) -> Floats:
    """Signed weights can cancel to a yield that is no measure of the events behind it."""
    return _ratio(changes, np.maximum(yields, np.sqrt(variances)))


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(np.divide(above, below, out=np.zeros(np.shape(above)), where=below > 0))
