import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from scorebin import datasets

N_ROWS = 60_000
NAMES = ["mu", "a", "b"]

_random = np.random.default_rng(0)
_x = _random.uniform(-1, 1, N_ROWS)
SCORES = np.column_stack([np.exp(-8 * _x**2) - 0.3, _x, _x**2 + 0.05 * _random.normal(size=N_ROWS)])
WEIGHTS = _random.lognormal(sigma=0.5, size=N_ROWS)
LABELS = np.digitize(_x, [-0.5, -0.1, 0.2, 0.7])
FRAME = pd.DataFrame(SCORES, columns=NAMES).assign(w=WEIGHTS, label=LABELS)
EVENTS = pd.DataFrame(datasets.analysis(12_000)).assign(id=np.arange(12_000))


def array(values, rows=7000):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


def frame(table=FRAME, n_partitions=5):
    return dd.from_pandas(table, npartitions=n_partitions)
