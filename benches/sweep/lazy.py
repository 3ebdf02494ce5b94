"""Dask collections of rows in memory, in partitions of at most a million, on Dask's threads."""

from collections.abc import Callable

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

import scorebin as sb
from scorebin import datasets
from scorebin.dask import LazySample

SHAPES = ("1e3x1x2", "1e5x3x8", "1e6x8x256", "1e6x50x64", "1e7x3x8")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    scores, weights = datasets.templates(n_rows, max(n_columns, 2), seed=46)
    scores = scores[:, :n_columns]

    def arrays(size: int) -> LazySample:
        return LazySample(da.from_array(scores, (size, -1)), da.from_array(weights, size))

    size = min(n_rows // 4, 1_000_000)
    sample, shredded = arrays(size), arrays(max(n_rows // 1000, 1))
    table = pd.DataFrame(scores.astype(np.float32)).add_prefix("p")
    frame = dd.from_pandas(table, chunksize=size).persist()
    rule = sb.fit_quantizer(scores[:20_000], n_bins=n_bins).quantizer
    found: dict[str, Callable[[], object]] = {
        "fisher_information": lambda: sb.fisher_information(sample),
        "the same, 1,000 partitions": lambda: sb.fisher_information(shredded),
        "evaluate_scores": lambda: rule.evaluate_scores(sample),
        "the same, float32 frame": lambda: rule.evaluate_scores(frame, weights),
        "predict_scores": lambda: rule.predict_scores(sample).compute(),
        "fit_quantizer": lambda: sb.fit_quantizer(sample, n_bins=n_bins),
    }
    if n_columns > 1:
        criterion = sb.ProfiledDOptimality(0)
        found["profiled rule"] = lambda: sb.fit_quantizer(
            sample, n_bins=n_bins, criterion=criterion
        )
    return found
