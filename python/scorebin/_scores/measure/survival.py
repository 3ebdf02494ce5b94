"""How much of an optimised partition's profiled information is sampling noise."""

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Labels
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.task import Task

_N_GROUPS = 64
# A shorter table may well list a model's outcomes, each of which does come again.
_FEWEST_DRAWS = 500


def outlier_bins(binned: Binned) -> NDArray[np.bool_]:
    """Find the bins that measure a nuisance by a row or two, which new samples will lack."""
    kept = (binned.root[: len(binned.counts), : binned.frame.n_nuisance] ** 2).sum(axis=1)
    is_rare = (binned.effective_counts < 3) & (binned.shares * len(kept) < 0.01)
    # Without a bin that holds all of a direction, there is nothing left to fit.
    is_outlier: NDArray[np.bool_] = is_rare & (kept > 0.003) & (kept < 0.99)
    return is_outlier & bool(binned.counts.sum() >= _FEWEST_DRAWS)


def expected_retention(task: Task, binned: Binned, labels: Labels) -> float:
    """Estimate the retention of such bins on a new sample of the same size.

    The fitted tilt balances the bins against the nuisances. On new rows the balance is off by
    sampling noise, which costs its square over the nuisance information that the bins keep. The
    noise is read from the scatter among random groups of rows, and counts twice: once a sample.
    Bins that hang on an outlier count as empty.
    """
    frame, n_bins = binned.frame, task.n_bins
    stays = ~outlier_bins(binned)
    binned = Binned(frame, binned.counts * stays, binned.moments * stays[:, None])
    if binned.retention == 0:
        return 0.0
    groups = np.random.default_rng(0).integers(_N_GROUPS, size=len(labels), dtype=np.int32)
    parts = task._replace(n_bins=n_bins * _N_GROUPS).binned(groups * n_bins + labels).moments
    parts = parts.reshape(_N_GROUPS, n_bins, -1) * stays[:, None]
    noise = parts[:, :, :-2] - parts[:, :, -2:-1] * binned.means
    nuisances, tilted = binned.nuisance_whitening, binned.metric_root
    imbalances = (noise @ nuisances).swapaxes(1, 2) @ (binned.means @ tilted)
    imbalances += (binned.means @ nuisances).T @ (noise @ tilted)
    loss = float((imbalances**2).sum()) / frame.n_counted
    return binned.retention / (1 + 2 * loss)
