"""scorebin against itself: threads, sizes and memory."""

from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import scorebin
from benches.peers.tables import LARGE, ring, spiral, workload
from benches.peers.timing import Row, extra_memory, timed
from scorebin import analysis as sa
from scorebin import datasets
from tests.analysis.models import many_variations, many_variations_model

PROFILED = scorebin.ProfiledDOptimality(0)


def partition(table: Any, n_bins: int, criterion: Any = None, n_threads: int | None = None) -> Any:
    execution = scorebin.ExecutionConfig(n_threads=n_threads)
    return scorebin.optimize_partition(
        table[0], weights=table[1], n_bins=n_bins, criterion=criterion, execution=execution
    )


def memory_row(name: str, case: str, call: Callable[[], object], n_numbers: int) -> Row:
    return Row(
        name, case, extra_memory(call), "its input as float64", 8 * n_numbers, 1 / 1.5, unit="B"
    )


def tenfold(
    name: str, case: str, small: Callable[[], object], large: Callable[[], object]
) -> Iterator[Row]:
    yield Row(name, case, timed(large, 0.3)[0], "a tenth of that", timed(small, 0.3)[0], 1 / 12)
    yield Row(
        name, case, extra_memory(large), "a tenth of that", extra_memory(small), 1 / 12, unit="B"
    )


def name_of(criterion: Any) -> str:
    return "optimize_partition" + (", profiled" if criterion else "")


def thread_rows() -> Iterator[Row]:
    for case, criterion in [(LARGE[0], None), (LARGE[1], None), (LARGE[0], PROFILED)]:
        call = partial(partition, case.make(), case.n_bins, criterion)
        two, one = (timed(partial(call, n_threads))[0] for n_threads in (2, 1))
        yield Row(name_of(criterion), str(case), two, "one thread", one, 1.7)


def profiled_rule_rows() -> Iterator[Row]:
    for case in [
        workload(datasets.templates, 100_000, 6, n_bins=16),
        workload(datasets.templates, 1_000_000, 4, n_bins=16),
        workload(ring, 100_000, 3, n_bins=256, seed=33),
        workload(spiral, 100_000, 12, n_bins=32, seed=33),
        workload(datasets.templates, 100_000, 50, n_bins=64),
        workload(datasets.templates, 100_000, 50, n_bins=256, seed=33),
    ]:
        fit = partial(
            scorebin.fit_quantizer, scorebin.ScoreSample(*case.make()), n_bins=case.n_bins
        )
        seconds, plain = (timed(partial(fit, criterion=one), 0)[0] for one in (PROFILED, None))
        peer = ("plain D", plain, 1 / 3) if 3 * plain > 1 else ("a second", 1.0, 1)
        yield Row("fit_quantizer, profiled", str(case), seconds, *peer)


def table_rows() -> Iterator[Row]:
    for make, n_columns, n_bins, criterion in [
        (datasets.templates, 4, 16, None),
        (datasets.gaussian, 3, 8, None),
        (ring, 3, 10, PROFILED),
    ]:
        cases = [workload(make, size, n_columns, n_bins=n_bins, seed=31) for size in (10**6, 10**7)]
        calls = (partial(partition, case.make(), n_bins, criterion) for case in cases)
        yield from tenfold(name_of(criterion), str(cases[1]), *calls)

    case = workload(spiral, 10**7, 3, n_bins=8, seed=32)
    scores, _ = case.make()
    forms = {
        "by rows": np.asarray,
        "by columns": np.asfortranarray,
        "float32": np.float32,
        "data frame": pd.DataFrame,
    }
    for form, convert in forms.items():
        call = partial(partition, (convert(scores), None), case.n_bins)
        yield memory_row(name_of(None), f"{case}, {form}", call, scores.size)


def analysis(
    n_events: int = 200_000, n_channels: int = 2, n_processes: int = 3, n_variations: int = 10
) -> Any:
    """A call that makes the model, and one that finds four bins a channel."""
    events = many_variations(n_events, n_variations)
    rows, is_signal = np.arange(n_events), events["process"] == "signal"
    events["channel"] = rows % n_channels
    events["process"] = np.where(is_signal, "signal", (rows % 997 % (n_processes - 1)).astype("U2"))
    model = partial(many_variations_model, events, n_variations, "channel")
    return model, lambda: sa.optimize_binning(model(), "bdt", 4 * n_channels)


def analysis_rows() -> Iterator[Row]:
    for name, size in [
        ("events", 1_000_000),
        ("channels", 4),
        ("processes", 10),
        ("variations", 50),
    ]:
        calls = (analysis(**{f"n_{name}": one})[1] for one in (size, 10 * size))
        yield from tenfold("Model and optimize_binning", f"{10 * size:,} {name}", *calls)

    def writers(folder: str, **sizes: int) -> dict[str, Callable[[], object]]:
        binning = sa.equal_width(model := analysis(**sizes)[0](), "bdt", 10)
        card = partial(binning.to_datacard, folder, model)
        return {"to_pyhf": partial(binning.to_pyhf, model), "to_datacard": card}

    with TemporaryDirectory() as folder:
        for name, size in [("channels", 4), ("variations", 30)]:
            small, large = (writers(folder, **{f"n_{name}": one}) for one in (size, 10 * size))
            for call in small:
                yield next(tenfold(call, f"{10 * size} {name}", small[call], large[call]))


def rows() -> Iterator[Row]:
    for part in (thread_rows, profiled_rule_rows, table_rows, analysis_rows):
        yield from part()
