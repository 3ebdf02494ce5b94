"""Cutting arguments that pair by row at the same places, in one task graph.

The graph is written directly, as the cost of ``delayed`` grows with the square of the partitions.
"""

import re
from collections.abc import Iterator, Mapping, Sequence, Sized
from itertools import pairwise
from operator import getitem
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef
from dask.utils import ensure_dict

from scorebin._base.arrays import check_same_rows
from scorebin._base.lazy import is_lazy
from scorebin.errors import ContractError

_UNORDERED = re.compile("diskshuffle|p2p|shuffle-barrier")


class Cutter:
    """Makes the nodes that stand for blocks of rows, and keeps the graph that they refer to."""

    def __init__(self) -> None:
        self.graph: dict[Any, Any] = {}
        self._frames: dict[int, list[Any]] = {}
        self._shuffles: set[frozenset[Any]] = set()

    def paired(self, arguments: Mapping[str, Any]) -> list[Any]:
        """Return a dict of the arguments' rows for each partition of the first one in Dask."""
        frames = list(_frames_in(arguments))
        for n_partitions in {frame.npartitions for frame in frames}:
            self._add_frames([frame for frame in frames if frame.npartitions == n_partitions])
        return self._paired(arguments)

    def _add_frames(self, frames: list[Any]) -> None:
        """Optimise frames as one expression, so that those from one shuffle keep sharing it."""
        # Only a shuffle by tasks gives its rows in the same order in every pass. Tuning would
        # merge partitions by the columns that are read, so in each pass differently.
        settings = {"dataframe.shuffle.method": "tasks", "optimization.tune.active": False}
        as_given = dict.fromkeys(
            ("enforce_metadata", "transform_divisions", "align_dataframes"), False
        )
        with dask.config.set(settings):
            joint = dd.map_partitions(_listed, *frames, meta=(None, object), **as_given)
            parts = self._referred(joint.to_delayed())
        for at, frame in enumerate(frames):
            self._frames[id(frame)] = [Task(None, getitem, part, at) for part in parts]

    def _referred(self, parts: Sequence[Any]) -> list[Any]:
        graph = ensure_dict(parts[0].dask)
        names = {key[0] if isinstance(key, tuple) else key for key in graph}
        self._shuffles.add(frozenset(name for name in names if _UNORDERED.search(str(name))))
        if len(self._shuffles) > 1:
            raise ContractError(
                "the Dask arguments do not share a shuffle that gives its rows in no fixed order, "
                "so they may not pair up: persist() the frame before taking its columns"
            )
        self.graph |= graph
        return [TaskRef(part.key) for part in parts]

    def _paired(self, arguments: Mapping[str, Any]) -> list[Any]:
        parts = {name: self._split(value, name) for name, value in arguments.items()}
        lead = next(name for name, value in arguments.items() if is_lazy(value))
        known = known_lengths(arguments[lead])
        for name, value in arguments.items():
            own = known_lengths(value)
            may_agree = own is None or known is None or own == known
            if is_lazy(value) and len(parts[name]) == len(parts[lead]) and may_agree:
                continue
            known, own = known or self._lengths(parts[lead]), own or self._lengths(parts[name])
            if sum(own) != sum(known):
                raise ContractError(f"{name} has {sum(own):,} rows, but {lead} has {sum(known):,}")
            if self._shuffles - {frozenset()} and not is_lazy(value):
                raise ContractError(
                    f"{lead} comes from a shuffle that gives its rows in no fixed order, so {name} "
                    "cannot be paired with them: make it a column of the frame"
                )
            parts[name] = list(_recut(parts[name], own, known))
        blocks = zip(*parts.values(), strict=True)
        return [Task(None, _named, tuple(parts), *block) for block in blocks]

    def _split(self, value: Any, name: str) -> list[Any]:
        """Return the partitions; a value in memory is its own only one."""
        if not is_lazy(value):
            if not isinstance(value, Sized):
                raise ContractError(f"{name} must hold a value for each row, not {value!r:.40}")
            return [value]
        if isinstance(value, dict):
            return self._paired(value)
        if isinstance(value, dd.DataFrame | dd.Series):
            return self._frames[id(value)]
        if isinstance(value, da.Array) and value.ndim in (1, 2):
            return self._referred(whole_rows(value).to_delayed().ravel())
        raise ContractError(
            f"{name} must be a Dask frame, a Series or an array of one or two dimensions, "
            f"not {value!r:.80}"
        )

    def _lengths(self, parts: list[Any]) -> tuple[int, ...]:
        name = new_name("length")
        tasks = {(name, at): Task((name, at), checked_length, p) for at, p in enumerate(parts)}
        gather = Task(name, _listed, *map(TaskRef, tasks))
        return tuple(Delayed(name, self.graph | tasks | {name: gather}).compute())


def _frames_in(arguments: Mapping[str, Any]) -> Iterator[Any]:
    for value in arguments.values():
        if isinstance(value, dict):
            yield from _frames_in(value)
        elif isinstance(value, dd.DataFrame | dd.Series):
            yield value


def new_name(job: str) -> str:
    return f"scorebin-{job}-{uuid4().hex}"


def whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def known_lengths(value: Any) -> tuple[int, ...] | None:
    if not is_lazy(value):
        return (len(value),)
    is_known = isinstance(value, da.Array) and not np.isnan(value.shape[0])
    return tuple(value.chunks[0]) if is_known else None


def checked_length(block: Any) -> int:
    """Return the number of rows of a block, whose members must agree on them."""
    if not isinstance(block, dict):
        return len(block)
    (first, length), *others = ((name, checked_length(rows)) for name, rows in block.items())
    for name, other in others:
        if other != length:
            raise ContractError(
                f"{first} has {length:,} rows, but {name} has {other:,}: take both from one "
                "frame, or give them the same partitions"
            )
    check_same_rows(block)
    return length


def _recut(parts: list[Any], lengths: Sequence[int], wanted: Sequence[int]) -> Iterator[Any]:
    starts = np.cumsum([0, *lengths])
    for start, stop in pairwise(np.cumsum([0, *wanted])):
        first = min(int(np.searchsorted(starts, start, "right")) - 1, len(parts) - 1)
        pieces = []
        for at in range(first, max(int(np.searchsorted(starts, stop)), first + 1)):
            cut = parts[at], slice(max(start - starts[at], 0), stop - starts[at])
            # Rows in memory are cut here, so that a task carries only its own.
            pieces.append(
                Task(None, _slice, *cut) if isinstance(cut[0], TaskRef | Task) else _slice(*cut)
            )
        yield Task(None, _join, *pieces)


def _named(names: Sequence[str], *values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def _listed(*values: Any) -> tuple[Any, ...]:
    return values


def _slice(rows: Any, which: slice) -> Any:
    return getattr(rows, "iloc", rows)[which]


def _join(*pieces: Any) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pd.concat(pieces)
