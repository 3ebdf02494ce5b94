"""Dask collections as blocks of rows, and the two things done with them: reduce and label."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeVar

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

from scorebin import _core
from scorebin._base.dask.cutting import Cutter, checked_length, known_lengths, new_name, whole_rows
from scorebin._base.lazy import is_lazy
from scorebin._base.threads import serial_blas
from scorebin._base.types import Labels
from scorebin.errors import ContractError

_FAN_IN = 8

T = TypeVar("T")
Block = dict[str, Any]
"""The same rows of each argument, in memory."""


class Blocks:
    """Arguments that pair by row, cut at the same places. The first one's partitions lead."""

    def __init__(self, **arguments: Any) -> None:
        given = {name: value for name, value in arguments.items() if value is not None}
        self._cutter = Cutter()
        self._blocks = self._cutter.paired(given)

    def __len__(self) -> int:
        return len(self._blocks)

    def reduce(self, work: Callable[[Block, int], T], combine: Callable[[T, T], T]) -> T | None:
        """Fold the work on each block and its number, in a fixed tree. None if all are empty.

        The tasks have no side effects, so a scheduler may run one again when a worker dies.
        """
        graph, name = dict(self._cutter.graph), new_name("reduce")

        def add(function: Callable[..., Any], *arguments: Any) -> Any:
            key = name, len(graph)
            graph[key] = Task(key, function, *arguments)
            return TaskRef(key)

        run, fold = partial(_run, work), partial(_fold, combine)
        level = [add(run, block, number) for number, block in enumerate(self._blocks)]
        while len(level) > 1:
            level = [add(fold, *level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        result: T | None = Delayed(level[0].key, graph).compute()
        return result


def lazy_labels(rows: Any, label: Callable[[Any], Labels]) -> Any:
    """Label each partition when asked to: a Series for a frame or Series, else an array."""
    work = partial(_label, label)
    if isinstance(rows, dd.DataFrame | dd.Series):
        return rows.map_partitions(work, meta=("bin", np.int32))
    meta = np.empty(0, np.int32)
    if isinstance(rows, da.Array):
        others = list(range(1, rows.ndim))
        return whole_rows(rows).map_blocks(work, drop_axis=others, meta=meta)
    cutter, name = Cutter(), new_name("label")
    blocks = cutter.paired(rows)
    tasks = {(name, at): Task((name, at), work, block) for at, block in enumerate(blocks)}
    lengths = known_lengths(next(filter(is_lazy, rows.values()))) or (np.nan,) * len(blocks)
    return da.Array(cutter.graph | tasks, name, (lengths,), meta=meta)


def names_of(rows: Any) -> tuple[str, ...] | None:
    """Return the column names of a frame, a dict or an array of records."""
    if isinstance(rows, da.Array):
        names: tuple[str, ...] | None = rows.dtype.names
        return names
    labels = list(rows if isinstance(rows, dict) else getattr(rows, "columns", ()))
    return None if all(isinstance(label, int) for label in labels) else tuple(map(str, labels))


def select(rows: Any, names: Sequence[str]) -> Any:
    """Keep some named columns, so that a reader of Parquet skips the others."""
    if isinstance(rows, da.Array):
        return rows[list(names)]
    labels = {str(label): label for label in (rows if isinstance(rows, dict) else rows.columns)}
    if isinstance(rows, dict):
        return {name: rows[labels[name]] for name in names}
    return rows[[labels[name] for name in names]]


@contextmanager
def _one_thread() -> Iterator[None]:
    before = _core.set_inline(True)
    try:
        with serial_blas():
            yield
    finally:
        _core.set_inline(before)


def _run(work: Callable[[Block, int], T], block: Block, number: int) -> T | None:
    with _one_thread():
        try:
            return work(block, number) if checked_length(block) else None
        except ContractError as error:
            raise ContractError(f"in partition {number}, {error}") from None


def _fold(combine: Callable[[T, T], T], *parts: T | None) -> T | None:
    present = [part for part in parts if part is not None]
    with _one_thread():
        return reduce(combine, present) if present else None


def _label(label: Callable[[Any], Labels], rows: Any) -> Any:
    with _one_thread():
        labels = label(rows) if checked_length(rows) else np.empty(0, np.int32)
    if isinstance(rows, pd.DataFrame | pd.Series):
        return pd.Series(labels, rows.index, name="bin", copy=False)
    return labels
