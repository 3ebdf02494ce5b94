"""scorebin against itself: threads, rows and memory. The memory rows need Linux."""

import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import scorebin
from benches.peers.tables import LARGE, ring, spiral, workload
from benches.peers.timing import Row, timed
from scorebin import datasets

PROFILED = scorebin.ProfiledDOptimality(0)


def partition(table: Any, n_bins: int, criterion: Any = None, n_threads: int | None = None) -> Any:
    execution = scorebin.ExecutionConfig(n_threads=n_threads)
    return scorebin.optimize_partition(
        table[0], weights=table[1], n_bins=n_bins, criterion=criterion, execution=execution
    )


def extra_memory(call: Callable[[], object]) -> int:
    """The most resident memory that ``call`` adds, in bytes."""

    def kibibytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = kibibytes("VmRSS")
    call()
    return 1024 * (kibibytes("VmHWM") - before)


def memory_row(name: str, case: str, call: Callable[[], object], *given: Any) -> Iterator[Row]:
    if sys.platform == "linux":
        size = sum(array.nbytes for array in given)
        yield Row(name, case, extra_memory(call), "its input", size, 0.5, unit="B")


def name_of(criterion: Any) -> str:
    return "optimize_partition" + (", profiled" if criterion else "")


def rows() -> Iterator[Row]:
    for case, criterion in [(LARGE[0], None), (LARGE[1], None), (LARGE[0], PROFILED)]:
        call = partial(partition, case.make(), case.n_bins, criterion)
        two, one = (timed(partial(call, n_threads))[0] for n_threads in (2, 1))
        yield Row(name_of(criterion), str(case), two, "one thread", one, 1.7)

    for make, n_columns, n_bins, criterion in [
        (datasets.templates, 4, 16, None),
        (datasets.gaussian, 3, 8, None),
        (ring, 3, 10, PROFILED),
        (datasets.heavy_tails, 1, 8, None),
    ]:
        tenth, case = (
            workload(make, n_rows, n_columns, n_bins=n_bins, seed=31) for n_rows in (10**6, 10**7)
        )
        table = case.make()
        call = partial(partition, table, n_bins, criterion)
        yield from memory_row(name_of(criterion), str(case), call, *table)
        small, _ = timed(partial(partition, tenth.make(), n_bins, criterion))
        yield Row(
            name_of(criterion), str(case), timed(call)[0], "a tenth of the rows", small, 1 / 12
        )

    case = workload(spiral, 10**7, 3, n_bins=8, seed=32)
    scores, _ = case.make()
    for form, table in [
        ("no weights", scores),
        ("by columns", np.asfortranarray(scores)),
        ("float32", scores.astype(np.float32)),
    ]:
        call = partial(partition, (table, None), case.n_bins)
        yield from memory_row(name_of(None), f"{case}, {form}", call, table)
