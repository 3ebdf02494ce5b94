"""Plain D and prediction against scikit-learn's k-means, and the programme against ckmeans."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import ckmeans
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

import scorebin
from benches.peers.tables import LARGE, OTHERS, SMALL, STATED, WIDE, workload
from benches.peers.timing import Row, timed
from scorebin import datasets


def k_means_rows() -> Iterator[Row]:
    for case in SMALL + STATED + OTHERS + LARGE + WIDE:
        scores, weights = case.make()
        seconds, ours = timed(
            partial(scorebin.optimize_partition, scores, weights=weights, n_bins=case.n_bins)
        )
        # k-means gets its scores already whitened.
        whitened = ours.transform.apply(scores) * np.sqrt(weights.sum())
        model = KMeans(case.n_bins, n_init=8, random_state=0)
        peer_seconds, _ = timed(partial(model.fit, whitened, sample_weight=weights))
        theirs = scorebin.information_report(scores, model.labels_, weights).retention
        yield Row(
            "optimize_partition",
            str(case),
            seconds,
            "KMeans",
            peer_seconds,
            5,
            ours.retention,
            theirs,
        )


def prediction_rows() -> Iterator[Row]:
    forms = {"": np.asarray, ", float32": np.float32, ", data frame": pd.DataFrame}
    shapes = [(2, 8), (3, 8), (4, 16), (5, 12), (8, 16), (12, 16)]
    for (n_columns, n_bins), (form, convert) in product(shapes, forms.items()):
        if form and n_columns != 4:
            continue
        case = workload(datasets.templates, 1_000_000, n_columns, n_bins=n_bins)
        table = convert(case.make()[0])
        rule = scorebin.fit_quantizer(table[:20_000], n_bins=n_bins)
        model = KMeans(n_bins, n_init=1, random_state=0).fit(table[:20_000])
        seconds, _ = timed(partial(rule.predict_scores, table))
        peer_seconds, _ = timed(partial(model.predict, table))
        yield Row("predict_scores", f"{case}{form}", seconds, "KMeans", peer_seconds, 4)


def intervals(values: Any, weights: Any, n_bins: int) -> Any:
    sample = scorebin.ScoreSample(values, weights)
    return scorebin.fit_quantizer(sample, n_bins=n_bins, config=scorebin.ScalarDPConfig())


def programme_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=1_000_000), rng.lognormal(sigma=0.5, size=1_000_000)
    for n_bins, target in [(8, 2), (64, 5)]:
        seconds, _ = timed(partial(intervals, values, weights, n_bins))
        # ckmeans has no weights, which makes its problem the easier one.
        peer_seconds, _ = timed(partial(ckmeans.ckmeans, values, n_bins))
        case = f"1,000,000 weighted normal values, {n_bins} bins"
        yield Row("scalar programme", case, seconds, "ckmeans", peer_seconds, target)


def rows() -> Iterator[Row]:
    yield from k_means_rows()
    yield from prediction_rows()
    yield from programme_rows()
