"""Background efficiency at fixed signal efficiency, with bootstrap replicas."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin._base.edges import bin_of
from scorebin._base.types import Floats
from scorebin.audit._bootstrap import Resampler
from scorebin.audit._sample import Sample, effective_count

# Replicas find their cuts on a grid about each working point, in steps of its standard error.
_GRID = np.linspace(-4, 4, 17)
# A sum of equal weights that should meet an efficiency exactly can fall short by this much.
_ROUNDING = 1e-10


class Ranking(NamedTuple):
    """Events from the highest output to the lowest."""

    rows: NDArray[np.intp]
    values: Floats

    @classmethod
    def of(cls, values: Floats) -> "Ranking":
        rows = np.argsort(values)[::-1]
        return cls(rows, values[rows])


class Roc:
    """One sample's ROC curve, from the ranking of its signal.

    The cut is the tightest that reaches the efficiency. Events that tie with it pass in
    proportion, so that the efficiency is met exactly.
    """

    def __init__(self, sample: Sample, ranking: Ranking) -> None:
        self._classes, self._values = sample.classes, ranking.values
        reached = sample.signal.weights[ranking.rows]
        np.cumsum(reached, out=reached)
        self._total = reached[-1]
        # A cut cannot part ties, and with negative weights the efficiency can fall as it loosens.
        reached[:-1][self._values[1:] == self._values[:-1]] = 0
        self._reached = np.maximum.accumulate(reached, out=reached)

    def rejections(self, efficiencies: Floats) -> Floats:
        """The observed rejection at each efficiency."""
        edges = self._edges(efficiencies)
        signal, background = (
            np.bincount(bin_of(events.values, edges), events.weights, len(edges) + 1)[None]
            for events in self._classes
        )
        return _rejections(_passing(signal), _passing(background), efficiencies)[:, 0]

    def replicas(self, efficiencies: Floats, resamplers: list[Resampler]) -> Floats:
        """For each efficiency, the observed rejection and then its replicas."""
        n_signal = effective_count(self._classes[0].weights)
        steps = np.sqrt(efficiencies * (1 - efficiencies) / n_signal)
        edges = self._edges(efficiencies[:, None] + steps[:, None] * _GRID)
        signal, background = (
            resampler.histograms(bin_of(events.values, edges), events.weights, len(edges) + 1)
            for events, resampler in zip(self._classes, resamplers, strict=True)
        )
        return _rejections(_passing(signal), _passing(background), efficiencies)

    def n_effective(self, efficiencies: Floats) -> Floats:
        """The smaller of the two classes' effective counts past each cut."""
        cuts, positions = np.unique(self._cuts(efficiencies), return_inverse=True)
        counts = []
        for events in self._classes:
            cells, shares = bin_of(events.values, cuts), events.weights / events.weights.sum()
            sums, squares = (
                np.bincount(cells, terms, len(cuts) + 1)[:0:-1].cumsum()[::-1]
                for terms in (shares, shares**2)
            )
            counts.append(sums**2 / np.where((sums > 0) & (squares > 0), squares, np.inf))
        return np.asarray(np.minimum(*counts)[positions])

    def _cuts(self, efficiencies: Floats) -> Floats:
        first = self._reached.searchsorted((efficiencies - _ROUNDING) * self._total)
        return np.asarray(self._values[first.clip(max=len(self._values) - 1)])

    def _edges(self, efficiencies: Floats) -> Floats:
        """Edges about each cut that give the events that tie with it a cell of their own."""
        cuts = np.unique(self._cuts(efficiencies))
        return np.column_stack([cuts, np.nextafter(cuts, np.inf)]).reshape(-1)


def _passing(sums: NDArray[Any]) -> Floats:
    """The share of each row that passes, from none to all, as the cut loosens cell by cell."""
    passing = np.zeros((len(sums), sums.shape[1] + 1))
    np.cumsum(sums[:, ::-1], axis=1, out=passing[:, 1:])
    totals = passing[:, -1:]
    return np.asarray(passing / np.where(totals > 0, totals, np.nan))


def _rejections(signal: Floats, background: Floats, efficiencies: Floats) -> Floats:
    """Follow each row's polyline to where the signal first reaches each efficiency."""
    reached = np.maximum.accumulate(signal[:, 1:-1], axis=1)
    ends = np.array([row.searchsorted(efficiencies - _ROUNDING) for row in reached]).T + 1
    rows = np.arange(len(signal))
    low, high = signal[rows, ends - 1], signal[rows, ends]
    with np.errstate(divide="ignore", invalid="ignore"):
        part = ((efficiencies[:, None] - low) / (high - low)).clip(0, 1)
        passing = (1 - part) * background[rows, ends - 1] + part * background[rows, ends]
        return np.asarray(1 / np.maximum(passing, 0.0))
