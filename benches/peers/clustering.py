"""Plain D and prediction against scikit-learn's k-means, and the programme against ckmeans."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import ckmeans
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

import scorebin
from benches.peers.tables import LARGE, OTHERS, STATED, WIDE
from benches.peers.timing import Row, timed


def k_means_rows() -> Iterator[Row]:
    for case in STATED + OTHERS + LARGE + WIDE:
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
            2,
            ours.retention,
            theirs,
        )


def prediction_rows() -> Iterator[Row]:
    scores, _ = LARGE[0].make()
    for form, table in [
        ("", scores),
        (", float32", scores.astype(np.float32)),
        (", data frame", pd.DataFrame(scores, columns=list("abcd"))),
    ]:
        rule = scorebin.fit_quantizer(table[:20_000], n_bins=16)
        model = KMeans(16, n_init=1, random_state=0).fit(table[:20_000])
        seconds, _ = timed(partial(rule.predict_scores, table))
        peer_seconds, _ = timed(partial(model.predict, table))
        yield Row("predict_scores", f"{LARGE[0]}{form}", seconds, "KMeans", peer_seconds, 2)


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
