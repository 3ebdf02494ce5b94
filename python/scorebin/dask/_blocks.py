"""Dask collections as blocks of rows, and the two things done with them: reduce and label."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed

from scorebin import _core
from scorebin._arrays import check_same_rows
from scorebin._blas import serial_blas
from scorebin._lazy import is_lazy
from scorebin._types import Labels
from scorebin.errors import ContractError

_FAN_IN = 8

T = TypeVar("T")
Block = dict[str, Any]
"""The same rows of each argument, in memory."""


class Blocks:
    """Arguments that pair by row, cut at the same places. The first one's partitions lead."""

    def __init__(self, **arguments: Any) -> None:
        given = {name: value for name, value in arguments.items() if value is not None}
        self._blocks = _paired(given)

    def __len__(self) -> int:
        return len(self._blocks)

    def reduce(self, work: Callable[[Block, int], T], combine: Callable[[T, T], T]) -> T | None:
        """Fold the work on each block and its number, in a fixed tree. None if all are empty.

        The tasks have no side effects, so a scheduler may run one again when a worker dies.
        """
        run, fold = delayed(partial(_run, work)), delayed(partial(_fold, combine))
        level = [run(block, number) for number, block in enumerate(self._blocks)]
        while len(level) > 1:
            level = [fold(*level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        result: T | None = level[0].compute()
        return result


def lazy_labels(rows: Any, label: Callable[[Any], Labels]) -> Any:
    """Label each partition when asked to: a Series for a frame or Series, else an array."""
    work = partial(_label, label)
    if isinstance(rows, dd.DataFrame | dd.Series):
        return rows.map_partitions(work, meta=("bin", np.int32))
    meta = np.empty(0, np.int32)
    if isinstance(rows, da.Array):
        others = list(range(1, rows.ndim))
        return _whole_rows(rows).map_blocks(work, drop_axis=others, meta=meta)
    lengths = _known_lengths(next(filter(is_lazy, rows.values())))
    blocks = _split(rows, "the table")
    return da.concatenate(
        [
            da.from_delayed(delayed(work)(block), (length,), meta=meta)
            for block, length in zip(blocks, lengths or [np.nan] * len(blocks), strict=True)
        ]
    )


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
            return work(block, number) if _checked_length(block) else None
        except ContractError as error:
            raise ContractError(f"in partition {number}, {error}") from None


def _fold(combine: Callable[[T, T], T], *parts: T | None) -> T | None:
    present = [part for part in parts if part is not None]
    with _one_thread():
        return reduce(combine, present) if present else None


def _label(label: Callable[[Any], Labels], rows: Any) -> Any:
    with _one_thread():
        labels = label(rows) if _checked_length(rows) else np.empty(0, np.int32)
    if isinstance(rows, pd.DataFrame | pd.Series):
        return pd.Series(labels, rows.index, name="bin", copy=False)
    return labels


def _checked_length(block: Any) -> int:
    if not isinstance(block, dict):
        return len(block)
    (first, length), *others = ((name, _checked_length(rows)) for name, rows in block.items())
    for name, other in others:
        if other != length:
            raise ContractError(
                f"{first} has {length:,} rows, but {name} has {other:,}: take both from one "
                "frame, or give them the same partitions"
            )
    check_same_rows(block)
    return length


def _paired(arguments: Mapping[str, Any]) -> list[Any]:
    parts = {name: _split(value, name) for name, value in arguments.items()}
    lead = next(name for name, value in arguments.items() if is_lazy(value))
    known = _known_lengths(arguments[lead])
    for name, value in arguments.items():
        own = _known_lengths(value)
        if is_lazy(value) and len(parts[name]) == len(parts[lead]) and own in (None, known or own):
            continue
        known, own = known or _lengths(parts[lead]), own or _lengths(parts[name])
        if sum(own) != sum(known):
            raise ContractError(f"{name} has {sum(own):,} rows, but {lead} has {sum(known):,}")
        parts[name] = list(_recut(parts[name], own, known))
    return [dict(zip(parts, block, strict=True)) for block in zip(*parts.values(), strict=True)]


def _split(value: Any, name: str) -> list[Any]:
    """Return the partitions, delayed; a value in memory is its own only partition."""
    if not is_lazy(value):
        return [value]
    if isinstance(value, dict):
        return _paired(value)
    if isinstance(value, da.Array) and value.ndim in (1, 2):
        return list(_whole_rows(value).to_delayed().ravel())
    if isinstance(value, dd.DataFrame | dd.Series):
        # Tuning merges partitions by the columns that are read, so each argument differently.
        with dask.config.set({"optimization.tune.active": False}):
            return list(value.to_delayed())
    raise ContractError(
        f"{name} must be a Dask frame, a Series or an array of one or two dimensions, "
        f"not {value!r:.80}"
    )


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _known_lengths(value: Any) -> tuple[int, ...] | None:
    if not is_lazy(value):
        return (len(value),)
    is_known = isinstance(value, da.Array) and not np.isnan(value.shape[0])
    return tuple(value.chunks[0]) if is_known else None


def _lengths(parts: list[Any]) -> tuple[int, ...]:
    return tuple(dask.compute(*map(delayed(_checked_length), parts)))


def _recut(parts: list[Any], lengths: Sequence[int], wanted: Sequence[int]) -> Iterator[Any]:
    starts = np.cumsum([0, *lengths])
    for start, stop in pairwise(np.cumsum([0, *wanted])):
        first = min(int(np.searchsorted(starts, start, "right")) - 1, len(parts) - 1)
        last = max(int(np.searchsorted(starts, stop)), first + 1)
        pieces = [
            (delayed(_slice) if is_lazy(parts[at]) else _slice)(
                parts[at], max(start - starts[at], 0), stop - starts[at]
            )
            for at in range(first, last)
        ]
        yield delayed(_join)(*(delayed(piece, traverse=False) for piece in pieces))


def _slice(rows: Any, start: int, stop: int) -> Any:
    return getattr(rows, "iloc", rows)[start:stop]


def _join(*pieces: Any) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pd.concat(pieces)
