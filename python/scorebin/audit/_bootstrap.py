"""A bootstrap of histograms whose cost barely grows with the number of replicas.

Events are dealt at random into blocks, and the blocks are resampled. Each event then appears a
Poisson number of times, as in the usual bootstrap of weighted events, but a replica is a sum over
blocks instead of over events.
"""

import numpy as np

from scorebin._base.settings import as_integer
from scorebin._base.types import Floats, Labels
from scorebin.audit._sample import NOMINAL, Sample

_N_BLOCKS = 2048


class Resampler:
    """The replicas of one set of events."""

    def __init__(self, n_events: int, n_replicas: int, random: np.random.Generator) -> None:
        self._blocks = random.integers(_N_BLOCKS, size=n_events, dtype=np.int16)
        draws = random.integers(_N_BLOCKS, size=(n_replicas, _N_BLOCKS), dtype=np.int16)
        repeats = [np.bincount(draw, minlength=_N_BLOCKS) for draw in draws]
        self._repeats = np.column_stack([np.ones(_N_BLOCKS), *repeats]).astype(np.uint8)

    def histograms(self, cells: Labels, weights: Floats, n_cells: int) -> Floats:
        """The weight in each cell: first as observed, then one row for each replica."""
        from scipy.sparse import csr_array

        repeats = self._repeats.astype(np.float64)
        if 20 * len(weights) < n_cells * _N_BLOCKS:
            sparse = csr_array((weights, (cells, self._blocks)), (n_cells, _N_BLOCKS))
            return np.asarray((sparse @ repeats).T)
        places = np.multiply(cells, _N_BLOCKS, dtype=np.intp)
        places += self._blocks
        sums = np.bincount(places, weights, n_cells * _N_BLOCKS).reshape(n_cells, _N_BLOCKS)
        return np.asarray((sums @ repeats).T)


def resamplers(
    samples: dict[str, Sample], n_replicas: int, seed: int
) -> dict[str, list[Resampler]]:
    """For each sample, the resampler of each class. The same events share one."""
    n_replicas = as_integer(n_replicas, "n_bootstrap", 100, 10_000)
    random = np.random.default_rng(as_integer(seed, "seed", 0, 2**64 - 1))
    found: dict[str, list[Resampler]] = {}
    for name, sample in samples.items():
        own = []
        for at, events in enumerate(sample.classes):
            twins = (
                found[other][at]
                for other in found
                if (other == NOMINAL and sample.same_events)
                or events.has_values_of(samples[other].classes[at])
            )
            own.append(next(twins, None) or Resampler(len(events.values), n_replicas, random))
        found[name] = own
    return found
