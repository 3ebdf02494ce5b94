"""Blocks of events, with their processes and channels numbered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats, Indices, Labels, Mask
from scorebin.analysis._model.groups import N_GROUPS
from scorebin.analysis._rules.base import SINGLE_CHANNEL
from scorebin.analysis._tables.rows import EventRows, SomeRows, rows_by_code
from scorebin.errors import ContractError

_ARRAYS = ("process", "channel", "keys", "weight", "inflation")


@dataclass(frozen=True)
class Layout:
    """Which columns say what, and how processes and channels are numbered."""

    process: str | None
    weight: str | None
    channel: str | None
    event_id: str | None
    trained_on: str | None = None
    processes: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    seed: int = 0
    """Decides which events share a group."""


class Shift(NamedTuple):
    """Columns that replace others in some processes."""

    columns: Mapping[str, str]
    affected: tuple[bool, ...]


@dataclass(frozen=True)
class Events:
    """A block of rows with their processes and channels decoded."""

    layout: Layout
    rows: EventRows
    process: Labels
    channel: Labels
    keys: NDArray[np.uint64]
    weight: NDArray[Any]
    inflation: Floats | None = None
    """How many events each row stands for: more in a subsample, and none if it is left out."""

    @cached_property
    def group(self) -> Labels:
        """Each row's group; folds and jackknife errors are made of whole groups."""
        # An odd factor permutes the keys.
        factor = (1 + 2 * self.layout.seed * 0x9E3779B97F4A7C15) % 2**64
        return (
            ((self.keys * np.uint64(factor)) >> np.uint64(40)).astype(np.int32) * N_GROUPS
        ) >> 24

    def regrouped(self) -> Self:
        return replace(self, layout=replace(self.layout, seed=self.layout.seed + 1))

    def part(self, n_parts: int) -> Labels:
        """Each row's place among a power of two, up to 256, of parts that no seed changes."""
        return (self.keys >> np.uint64(32)).astype(np.int32) & (n_parts - 1)

    def shifted(self, columns: Mapping[str, str]) -> Self:
        """The events with some columns replaced by others."""
        rows, layout, changed = self.rows, self.layout, self
        present = {old: new for old, new in columns.items() if new in rows.names}
        if layout.channel in present:
            own = _numbered(rows, present.pop(layout.channel), "", layout.channels)
            changed = replace(changed, channel=own)
        if layout.weight in present:
            changed = replace(changed, weight=rows.finite(present.pop(layout.weight)))
        numbers = {old: rows.numbers(new) for old, new in present.items() if old in rows.names}
        return replace(changed, rows=rows.replaced(numbers))

    def in_channel(self, channel: str) -> Indices | None:
        """The rows of a channel; None for all rows."""
        if self.layout.channels == (channel,):
            return None
        return self._by_channel.get(channel, np.empty(0, np.intp))

    @cached_property
    def _by_channel(self) -> dict[str, Indices]:
        channels = self.layout.channels
        return dict(zip(channels, rows_by_code(self.channel, len(channels)), strict=True))

    def only(self, processes: Mask | None) -> Self:
        if (index := _rows_of(processes, self.process)) is None:
            return self
        arrays = {name: one[index] for name in _ARRAYS if (one := getattr(self, name)) is not None}
        return replace(self, rows=SomeRows(self.rows, index), **arrays)

    def varied(self, shift: Shift) -> Self:
        """Only the events that a shift affects, as it leaves them."""
        return self.only(np.array(shift.affected)).shifted(shift.columns)

    def thinned(self, columns: Sequence[str], rates: Floats) -> "Events":
        """Some columns of the rows that their keys keep, at ``rates[channel, process]``."""
        rate = rates.take(self.channel * rates.shape[1] + self.process)
        rate = rate if self.inflation is None else rate * (self.inflation > 0)
        kept, rows = np.flatnonzero(self.keys.astype(np.uint32) < rate * 2.0**32), self.rows
        taken = {name: rows.numbers(name)[kept] for name in columns if name in rows.names}
        return Events(
            self.layout,
            EventRows(taken or {"": kept}, rows.title),
            self.process[kept],
            self.channel[kept],
            self.keys[kept],
            self.weight[kept],
            np.maximum(1.0 if self.inflation is None else self.inflation[kept], 1 / rate[kept]),
        )

    def joined(self, other: Self) -> Self:
        def join(mine: Any, theirs: Any) -> Any:
            return np.concatenate([mine, theirs])

        def column(rows: EventRows, name: str) -> NDArray[Any]:
            return rows.numbers(name) if name in rows.names else np.full(len(rows), np.nan)

        names = dict.fromkeys([*self.rows.names, *other.rows.names])
        columns = {n: join(column(self.rows, n), column(other.rows, n)) for n in names}
        arrays = {name: join(getattr(self, name), getattr(other, name)) for name in _ARRAYS}
        return replace(self, rows=EventRows(columns), **arrays)


def _numbered(rows: EventRows, column: str | None, constant: str, order: tuple[str, ...]) -> Labels:
    if column is None:
        return np.broadcast_to(
            np.int32(order.index(constant) if constant in order else 0), len(rows)
        )
    names, codes = rows.categories(column)
    if unknown := [name for name in names if name not in order]:
        raise ContractError(
            f"{rows.title} column {column!r} has {unknown[0]!r}, which no nominal event has"
        )
    places = np.array(list(map(order.index, names)), np.int32)
    return codes if np.array_equal(places, np.arange(len(names))) else places.take(codes)


def decode(rows: EventRows, layout: Layout, process: str | None, kept: Mask | None) -> Events:
    """The rows of the ``kept`` processes, or all."""
    codes = _numbered(rows, None if process else layout.process, process or "", layout.processes)
    if (index := _rows_of(kept, codes)) is not None:
        rows, codes = SomeRows(rows, index), codes.take(index)
    return Events(
        layout,
        rows,
        codes,
        _numbered(rows, layout.channel, SINGLE_CHANNEL, layout.channels),
        rows.keys(layout.event_id),
        np.ones(len(rows)) if layout.weight is None else rows.finite(layout.weight),
        None if layout.trained_on is None else _unmarked(rows, layout.trained_on),
    )


def _rows_of(processes: Mask | None, codes: Labels) -> Indices | None:
    """None for all rows."""
    if processes is None or (is_kept := processes.take(codes)).all():
        return None
    return np.flatnonzero(is_kept)


def _unmarked(rows: EventRows, column: str) -> Floats:
    if not np.isin(marks := rows.finite(column), (0, 1)).all():
        raise ContractError(f"{rows.title} column {column!r} must be true or false in each row")
    return 1 - marks
