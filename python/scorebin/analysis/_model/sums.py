"""One channel's sums, which add over bins, and the smoothing of its variations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._model import shift_estimates
from scorebin.analysis._model.groups import Counts
from scorebin.analysis._model.smoothing import Smooth, smoothed
from scorebin.analysis._model.varied import Varied
from scorebin.likelihood._templates import Merger

MANY_CELLS = 64
"""From this many cells on they are in order, and each is too sparse to tell its own noise."""


class Sums(NamedTuple):
    counts: Counts
    varied: Varied
    shifts: Floats
    """The changes, as [row of ``varied``, bin]."""
    doubts: Floats
    """What stays unknown of the smoothed changes, as independent ones: [doubt, bin, process]."""
    unknown: Floats
    """How much of that, as seen by the signal, each row brings. It is positive for just those that
    were smoothed.
    """

    @property
    def is_smoothed(self) -> Mask:
        return self.unknown > 0

    @classmethod
    def raw(cls, counts: Counts, varied: Varied, shifts: Floats) -> Self:
        return cls(counts, varied, shifts, counts.yields[:0], np.zeros(len(shifts)))

    @classmethod
    def unvaried(cls, counts: Counts, varied: Varied | None = None) -> Self:
        _, n_bins, n_processes = counts.yields.shape
        varied = Varied(np.zeros((0, n_processes), bool)) if varied is None else varied
        return cls.raw(counts, varied, np.zeros((len(varied), n_bins)))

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
"""Gives the noise of items: mixtures [item, 2] of two rows [item, 2] of some processes."""


class Evidence(NamedTuple):
    """What tells the noise of some changes, as the fields of `Filled` but for one factor."""

    parts: Floats
    shifts: Floats
    """Of shape [part, row, bin]."""
    squares: Floats


def smooth_on(
    bins: Indices, raw: Sums, evidence: Evidence, pairs: Sequence[tuple[int, int]], is_signal: Mask
) -> Sums:
    """Smooth the variations in some coarser ``bins``, and share the estimates out again."""
    add, merged = Merger(bins), raw.merged(bins)
    if add.n_bins >= MANY_CELLS:
        noise = roughness_noise(*merged.counts.total(), merged.shifts, add(evidence.squares))
    else:
        noise = scatter_noise(add(evidence.parts, 1), add(evidence.shifts))
    found = smooth_variations(merged, pairs, noise, is_signal)
    if not found.is_smoothed.any():
        return raw
    if add.n_bins == len(bins):
        return found
    # An edge inside a cell divides the estimate as it does the events.
    sizes = raw.counts.total()[1].sum(axis=1) + 1e-300
    shares = sizes / add(sizes)[bins]
    changes = np.where(found.is_smoothed[:, None], found.shifts[:, bins] * shares, raw.shifts)
    return found._replace(
        counts=raw.counts, shifts=changes, doubts=found.doubts[:, bins] * shares[:, None]
    )


def smooth_variations(
    sums: Sums, pairs: Sequence[tuple[int, int]], noise_of: NoiseOf, is_signal: Mask
) -> Sums:
    """Replace the noisy changes by estimates. A pair is a variation's first and last member."""
    yields, variances = sums.counts.total()
    ends = np.array(pairs, int).reshape(-1, 2)
    rows = np.column_stack([sums.varied.of(side) for side in ends.T])
    is_varied = sums.shifts.any(axis=1) & (yields.sum(axis=0) > 0)[sums.varied.processes]
    rows = rows[is_varied[rows].any(axis=1)]
    if not len(rows):
        return sums
    is_ordered = len(yields) >= MANY_CELLS
    smooth = smoothed(yields, variances) if is_ordered else _by_purity(yields, variances, is_signal)
    spread = np.abs(smooth.yields).sum(axis=1) + smooth.variances.sum(axis=1)
    precisions = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    least_noise = shift_estimates.OPTIONS.least_noise * np.count_nonzero(spread)
    if is_ordered:
        # Over many cells, a change is never far smaller than its own noise.
        rows = rows[(sums.shifts**2 @ precisions)[rows].max(axis=1) > least_noise / 10]
    # Two sides make an odd part and an even one.
    n_items = 1 + (rows[:, 0] != rows[:, 1])
    rows, mixtures = np.repeat(rows, n_items, axis=0), np.full((n_items.sum(), 2), 0.5)
    mixtures[(np.cumsum(n_items) - 2)[n_items > 1], 0] = -0.5
    processes = sums.varied.processes[rows[:, 0]]
    noise, own, following = noise_of(mixtures, rows, processes, smooth)
    is_loud = noise @ precisions > least_noise
    # The two parts of a variation are estimated together, or not at all.
    noisy = np.isin(rows[:, 0], rows[is_loud, 0])
    if not noisy.any():
        return sums

    rows, processes, mixtures = rows[noisy], processes[noisy], mixtures[noisy]
    is_odd = (mixtures[:, 0] < 0) | (rows[:, 0] == rows[:, 1])
    carried = following[noisy] * (yields - smooth.yields).T[processes]
    shifts = mixed(sums.shifts, mixtures, rows) - carried
    signal = smooth.yields[:, is_signal].sum(axis=1)
    found, doubts, amounts = shift_estimates.estimate(
        shifts, noise[noisy], own[noisy], processes, is_odd, smooth, signal
    )
    found += carried
    found[found**2 @ precisions < shift_estimates.OPTIONS.least_size] = 0

    changed, unknown = sums.shifts.copy(), sums.unknown.copy()
    changed[rows] = 0
    np.add.at(unknown, rows, (amounts * is_odd + 1e-300)[:, None])
    np.add.at(changed, rows[:, 1], found)
    np.add.at(changed, rows[:, 0], found * (2 * mixtures[:, :1] * (rows[:, :1] != rows[:, 1:])))
    return sums._replace(shifts=changed, doubts=doubts, unknown=unknown)


def mixed(shifts: Floats, mixtures: Floats, rows: Indices) -> Floats:
    """Items of changes whose last two axes are [row, cell], as [..., item, cell]."""
    first, last = (shifts.take(rows[:, side], axis=-2) for side in (0, 1))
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

    def noise_of(mixtures: Floats, rows: Indices, processes: Indices, smooth: Smooth) -> Noise:
        changes, nominal = (
            mixed(shifts, mixtures, rows),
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


def roughness_noise(yields: Floats, variances: Floats, shifts: Floats, squares: Floats) -> NoiseOf:
    """The noise of ordered cells, which do not say whether a variation has the nominal's events.

    Its noise is at most that of independent samples, whose variances are the rows of ``squares``,
    or without any the nominal's. It is less if the relative change is smoother than that.
    """

    def noise_of(mixtures: Floats, rows: Indices, processes: Indices, smooth: Smooth) -> Noise:
        nominal, changes = yields.T[processes], mixed(shifts, mixtures, rows)
        parts = mixtures**2 * (1 + (rows[:, :1] == rows[:, 1:]))
        most, nominal_part = variances.T[processes], mixtures.sum(axis=1, keepdims=True) ** 2
        if len(squares):
            most = most * nominal_part + mixed(squares, parts, rows)
        else:
            most *= nominal_part + parts.sum(axis=1, keepdims=True)
        fine = share = _rough_share(changes, nominal, most)
        if len(yields) >= 2 * MANY_CELLS:
            # Events that migrate between neighbours make cells noisy, but not runs of them.
            add = Merger(np.arange(len(yields)) * 32 // len(yields))
            share = np.minimum(fine, _rough_share(add(changes), add(nominal), add(most)))
        window = _window(len(yields), 24)
        ratios = _relative(
            changes @ window, *((one.T @ window)[processes] for one in (yields, smooth.variances))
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
    growth = np.sqrt(1 + ratios**2)
    usual, yields = (one.T[processes] * growth for one in (smooth.variances, smooth.yields))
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
