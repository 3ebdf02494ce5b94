"""Background efficiency at fixed signal efficiency, with bootstrap replicas."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin._types import Floats
from scorebin.audit._bootstrap import Resampler
from scorebin.audit._sample import Events, effective_count

# Replicas find their cuts on a grid about each working point, in steps of its standard error.
_GRID = np.linspace(-4, 4, 17)
# A sum of equal weights that should meet an efficiency exactly can fall short by this much.
_ROUNDING = 1e-10


class Ranking(NamedTuple):
    """Events from the highest output to the lowest. ``keys`` are minus the outputs."""

    rows: NDArray[np.intp]
    keys: Floats

    @classmethod
    def of(cls, values: Floats) -> "Ranking":
        rows = np.argsort(-values)
        return cls(rows, -values[rows])


class RankedClass:
    """One class of one sample, in the order in which a loosening cut lets it through."""

    def __init__(self, events: Events, ranking: Ranking, resampler: Resampler) -> None:
        self.ranking, self.resampler = ranking, resampler
        self.shares = events.weights[ranking.rows] / events.weights.sum()
        self.cumulative = np.r_[0.0, np.cumsum(self.shares)]

    def counts_passing(self, cuts: Floats) -> NDArray[np.intp]:
        """For each cut, the count that passes strictly and with its ties, between none and all."""
        keys = self.ranking.keys
        pairs = np.column_stack([keys.searchsorted(cuts), keys.searchsorted(cuts, "right")])
        return np.concatenate([[0], pairs.reshape(-1), [len(keys)]])

    def replicas_passing(self, cuts: Floats) -> Floats:
        """The efficiency at each of `counts_passing`, as observed and in each replica."""
        sizes = np.diff(self.counts_passing(cuts), prepend=0)
        cells = np.repeat(np.arange(len(sizes)), sizes)
        sums = self.resampler.histograms(cells, self.shares, len(sizes), self.ranking.rows)
        passing = sums.cumsum(axis=1)
        totals = passing[:, -1:]
        return np.asarray(passing / np.where(totals > 0, totals, np.nan))


class Roc:
    """One sample's ROC curve.

    The cut is the tightest that reaches the efficiency. Events that tie with it pass in
    proportion, so that the efficiency is met exactly.
    """

    def __init__(self, signal: RankedClass, background: RankedClass) -> None:
        self._signal, self._background = signal, background
        keys = signal.ranking.keys
        ends = np.flatnonzero(np.r_[keys[1:] > keys[:-1], True])
        self._keys = keys[ends]
        # With negative weights the efficiency can fall as the cut loosens.
        self._reached = np.maximum.accumulate(signal.cumulative[ends + 1])
        self._n_signal = effective_count(signal.shares)

    def rejections(self, efficiencies: Floats) -> Floats:
        """The observed rejection at each efficiency."""
        cuts = self._cuts(efficiencies)
        signal, background = (
            each.cumulative[None, each.counts_passing(cuts)]
            for each in (self._signal, self._background)
        )
        return _rejections(signal, background, efficiencies)[:, 0]

    def replicas(self, efficiencies: Floats) -> Floats:
        """For each efficiency, the observed rejection and then its replicas."""
        steps = np.sqrt(efficiencies * (1 - efficiencies) / self._n_signal)
        cuts = self._cuts((efficiencies[:, None] + steps[:, None] * _GRID).reshape(-1))
        signal, background = (
            each.replicas_passing(cuts) for each in (self._signal, self._background)
        )
        return _rejections(signal, background, efficiencies)

    def n_effective(self, efficiency: float) -> float:
        """The smaller of the two classes' effective counts past the cut."""
        cut = self._cuts(np.array([efficiency]))
        return min(
            effective_count(each.shares[: each.counts_passing(cut)[2]])
            for each in (self._signal, self._background)
        )

    def _cuts(self, efficiencies: Floats) -> Floats:
        first = self._reached.searchsorted(efficiencies - _ROUNDING)
        return np.unique(self._keys.take(first, mode="clip"))


def _rejections(signal: Floats, background: Floats, efficiencies: Floats) -> Floats:
    """Follow each row's polyline to where the signal first reaches each efficiency."""
    rows = np.arange(len(signal))
    passing = []
    for efficiency in efficiencies:
        end = np.argmax(signal[:, 1:] >= efficiency - _ROUNDING, axis=1) + 1
        low, high = signal[rows, end - 1], signal[rows, end]
        with np.errstate(divide="ignore", invalid="ignore"):
            part = ((efficiency - low) / (high - low)).clip(0, 1)
        passing.append((1 - part) * background[rows, end - 1] + part * background[rows, end])
    with np.errstate(divide="ignore"):
        return np.asarray(1 / np.maximum(passing, 0.0))
