"""How much of an optimised partition's profiled information is sampling noise."""

import numpy as np

from scorebin._binned import Binned
from scorebin._task import Task
from scorebin._types import Labels

_N_GROUPS = 64
_N_DRAWS = 64


def expected_retention(task: Task, binned: Binned, labels: Labels) -> float:
    """Return the mean retention when each bin's mean score is shaken by its sampling error.

    Two samples differ by twice the variance of one, which is what the shaking applies. The errors
    come from the scatter among random groups of a bin's rows.
    """
    random = np.random.default_rng(0)
    n_bins, width = binned.means.shape
    groups = labels * _N_GROUPS + random.integers(_N_GROUPS, size=len(labels), dtype=np.int32)
    parts = task._replace(n_bins=n_bins * _N_GROUPS).binned(groups).moments
    parts = parts.reshape(n_bins, _N_GROUPS, -1)
    residuals = parts[:, :, :width] - parts[:, :, width, None] * binned.means[:, None]
    retentions = []
    for _ in range(_N_DRAWS):
        moments = binned.moments.copy()
        shakes = random.normal(scale=np.sqrt(2), size=(n_bins, 1, _N_GROUPS))
        moments[:, :width] += (shakes @ residuals)[:, 0]
        retentions.append(Binned(binned.frame, binned.counts, moments).retention)
    return min(float(np.mean(retentions)), binned.retention)
