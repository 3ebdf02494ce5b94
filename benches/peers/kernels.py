"""The ceiling, the soft fit and the report against scorequant's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scorequant

import scorebin
from benches.peers.partition import on_faster_backend
from benches.peers.tables import LARGE, SMALL, STATED, workload
from benches.peers.timing import Row, timed
from scorebin import datasets


def compare(name: str, case: object, call: Any, n_rows: int, target: float, rate: Any) -> Row:
    seconds, ours = timed(partial(call, scorebin))
    peer_seconds, theirs = on_faster_backend(partial(call, scorequant), n_rows)
    qualities = (None, None) if rate is None else (rate(ours), rate(theirs))
    return Row(name, str(case), seconds, "scorequant", peer_seconds, target, *qualities)


def soft(table: Any, n_bins: int, library: Any, **options: Any) -> Any:
    return library.fit_quantizer(
        library.ScoreSample(*table),
        n_bins=n_bins,
        criterion=library.ProfiledDOptimality((0,)),
        config=library.SoftVoronoiConfig(max_iter=300),
        **options,
    )


def rows() -> Iterator[Row]:
    case = workload(datasets.peak, 20_000, n_bins=8)
    scores, weights = case.make()

    def bound(library: Any, **options: Any) -> Any:
        return library.efficient_score_bound(
            scores, interest=(0,), weights=weights, n_bins=8, **options
        )

    yield compare("efficient_score_bound", case, bound, 20_000, 1000, None)

    for case in [SMALL[0], STATED[2]]:
        table = case.make()
        yield compare(
            "soft Voronoi, profiled, 300 steps",
            case,
            partial(soft, table, case.n_bins),
            len(table[0]),
            20,
            lambda fit: fit.train_profiled_report.geometric_mean_retention,
        )

    scores, weights = LARGE[0].make()
    labels = scorebin.fit_quantizer(scores[:20_000], n_bins=16).predict_scores(scores)

    def report(library: Any, **options: Any) -> float:
        found = library.information_report(scores, labels, weights, **options)
        return float(np.asarray(found.geometric_mean_retention))

    yield compare("information_report", LARGE[0], report, 0, 10, float)
