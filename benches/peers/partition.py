"""The default fits against scorequant's."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scorequant

import scorebin
from benches.peers.tables import LARGE, OTHERS, SMALL, STATED, Case
from benches.peers.timing import Row, timed


def on_faster_backend(call: Any, n_rows: int) -> tuple[float, Any]:
    """Time a scorequant call. From 100,000 rows on, JAX is several times the faster."""
    backends = ["jax"] if n_rows >= 100_000 else ["jax", "numpy"]
    executions = [scorequant.ExecutionConfig(backend=backend) for backend in backends]
    return min((timed(partial(call, execution=one)) for one in executions), key=lambda run: run[0])


def partition(library: Any, table: Any, n_bins: int, is_profiled: bool, **options: Any) -> Any:
    criterion = library.ProfiledDOptimality((0,)) if is_profiled else None
    return library.optimize_partition(
        table[0], weights=table[1], n_bins=n_bins, criterion=criterion, **options
    )


def fit(library: Any, table: Any, n_bins: int, is_profiled: bool, **options: Any) -> Any:
    if is_profiled:
        # The soft fit is scorequant's only profiled rule.
        config = library.SoftVoronoiConfig() if library is scorequant else None
        options |= {"criterion": library.ProfiledDOptimality((0,)), "config": config}
    return library.fit_quantizer(library.ScoreSample(*table), n_bins=n_bins, **options)


def compare(name: str, call: Any, case: Case, is_profiled: bool = False) -> Row:
    scores, weights = table = case.make()
    seconds, ours = timed(partial(call, scorebin, table, case.n_bins, is_profiled))
    peer_seconds, theirs = on_faster_backend(
        partial(call, scorequant, table, case.n_bins, is_profiled), len(scores)
    )
    report = scorebin.information_report
    if is_profiled:
        report = partial(scorebin.profiled_information_report, interest=0)
    retentions = [
        report(scores, np.asarray(result.labels), weights=weights).retention
        for result in (ours, theirs)
    ]
    title = f"{name}, profiled" if is_profiled else name
    is_repeated = 2 * len(np.unique(scores, axis=0)) < len(scores)
    target = 50 if len(scores) < 100_000 else 100 if is_repeated else 200
    return Row(title, str(case), seconds, "scorequant", peer_seconds, target, *retentions)


def rows() -> Iterator[Row]:
    for case in SMALL + STATED + OTHERS + LARGE:
        yield compare("optimize_partition", partition, case)
    for case in [SMALL[0], STATED[0]]:
        yield compare("optimize_partition", partition, case, is_profiled=True)
    for case in [SMALL[0], STATED[0], STATED[3], OTHERS[0]]:
        yield compare("fit_quantizer", fit, case)
    for case in [SMALL[0], STATED[0]]:
        yield compare("fit_quantizer", fit, case, is_profiled=True)
