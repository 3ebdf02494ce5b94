"""One simulated sample, read only by passes whose results add: a census, sums and a subsample."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add, or_
from typing import Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.input import column_positions
from scorebin._base.types import Floats, Indices, Labels, Mask
from scorebin.analysis._model.groups import N_GROUPS
from scorebin.analysis._tables import as_events
from scorebin.analysis._tables.rows import (
    Column,
    EventRows,
    EventTable,
    SomeRows,
    as_text,
    is_table,
    rows_by_code,
)
from scorebin.errors import ContractError

SINGLE_CHANNEL = "main"
# Entries of vectors and columns of other types are copied, so only this many are held at a time.
_COLUMNS_AT_ONCE = 64
_ARRAYS = ("process", "channel", "keys", "weight", "inflation")

T = TypeVar("T")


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

    def shifted(self, shift: "Shift") -> Self:
        """The events with some columns replaced in some processes."""
        rows, layout, is_affected = self.rows, self.layout, np.array(shift.affected)[self.process]
        present = {old: new for old, new in shift.columns.items() if new in rows.names}
        changed = self
        if layout.channel in present:
            own = _numbered(rows, present.pop(layout.channel), "", layout.channels)
            changed = replace(changed, channel=np.where(is_affected, own, self.channel))
        if layout.weight in present:
            own = rows.numbers(present.pop(layout.weight))
            rows.finite(shift.columns[layout.weight], np.flatnonzero(is_affected))
            changed = replace(changed, weight=np.where(is_affected, own, self.weight))
        columns = {
            old: np.where(is_affected, rows.numbers(new), rows.numbers(old))
            for old, new in present.items()
            if old in rows.names
        }
        return replace(changed, rows=rows.replaced(columns))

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
        if processes is None or (is_kept := processes[self.process]).all():
            return self
        index = np.flatnonzero(is_kept)
        arrays = {name: one[index] for name in _ARRAYS if (one := getattr(self, name)) is not None}
        return replace(self, rows=SomeRows(self.rows, index), **arrays)

    def joined(self, other: Self) -> Self:
        def join(mine: Any, theirs: Any) -> Any:
            return np.concatenate([mine, theirs])

        def column(rows: EventRows, name: str) -> NDArray[Any]:
            return rows.numbers(name) if name in rows.names else np.full(len(rows), np.nan)

        names = dict.fromkeys([*self.rows.names, *other.rows.names])
        columns = {n: join(column(self.rows, n), column(other.rows, n)) for n in names}
        arrays = {name: join(getattr(self, name), getattr(other, name)) for name in _ARRAYS}
        return replace(self, rows=EventRows(columns), **arrays)


class Assignment(NamedTuple):
    """How events are put into cells.

    ``assign`` gives each row's cell, or -1, and optionally ``width`` factors for its weights. The
    changes are kept apart in ``n_parts`` parts of the events, or with None in their groups.
    """

    columns: Sequence[str]
    n_cells: int
    assign: Callable[[Events], tuple[Labels, Floats | None]]
    width: int = 1
    n_parts: int | None = 1
    is_regrouped: bool = False
    """Whether the events are dealt into new groups once they have their cells."""


class VariedWeight(NamedTuple):
    """A column that replaces the weight of some processes, multiplies it, or adds to it."""

    column: Column
    affected: tuple[bool, ...]
    kind: Literal["weight", "factor", "term"] = "weight"


class Shift(NamedTuple):
    """Columns that replace others in some processes."""

    columns: Mapping[str, str]
    affected: tuple[bool, ...]


class Filled(NamedTuple):
    """Sums whose last axes are [cell, process, factor]."""

    yields: Floats
    variances: Floats
    """By group."""
    parts: Floats
    """The yields by part."""
    shifts: Floats
    """Their change under each varied weight, by part."""

    def plus(self, other: "Filled") -> "Filled":
        return Filled(*map(add, self, other))


@dataclass(frozen=True)
class Simulation:
    """Tables of events, each with its process's name if no column gives it."""

    layout: Layout
    parts: Sequence[tuple[EventTable, str | None] | Events]
    shift: Shift | None = None
    scales: Floats | None = None
    """Each process's factor, which makes up for the rows that trained a classifier."""
    kept: Mask | None = None
    """The processes whose rows are read, if not all."""

    @classmethod
    def of(cls, events: Any, layout: Layout, title: str) -> "Simulation":
        """Wrap a table or a list of them, or a mapping from processes to either."""
        by_process: Mapping[Any, Any] = {None: events}
        if isinstance(events, dict) and events and all(map(_holds_tables, events.values())):
            by_process = events
        elif layout.process is None:
            raise ContractError(f"{title} is one table, so process= must name its process column")
        parts = []
        for name, given in by_process.items():
            process, where = (
                (None, title) if name is None else (as_text(name), f"{title}[{name!r}]")
            )
            for table in (
                given if isinstance(given, list | tuple) and _holds_tables(given) else [given]
            ):
                parts.append((as_events(table, where), process))
                column_positions(list(parts[-1][0].names), _role_columns(layout, process), where)
        return cls(layout, parts)

    def census(self) -> Counter[tuple[str, str]]:
        """The number of rows of each channel and process."""
        layout, counts = self.layout, Counter[tuple[str, str]]()
        for table, process in self._tables():

            def count(rows: EventRows, process: str | None = process) -> Counter[tuple[str, str]]:
                channels, channel = _categories(rows, layout.channel, SINGLE_CHANNEL)
                names, code = _categories(rows, None if process else layout.process, process or "")
                found = Counter[tuple[str, str]]()
                for at, n_rows in enumerate(np.bincount(channel * len(names) + code)):
                    found[channels[at // len(names)], names[at % len(names)]] += int(n_rows)
                return found

            counts += table.reduce(_role_columns(layout, process), count, add)
        return counts

    def decoded(self, layout: Layout) -> "Simulation":
        """The sample under another layout, with the tables in memory decoded once for all."""

        def decode(
            part: tuple[EventTable, str | None] | Events,
        ) -> tuple[EventTable, str | None] | Events:
            if isinstance(part, Events):
                return replace(part, layout=layout)
            if not isinstance(part[0], EventRows):
                return part
            return _decode(part[0], layout, part[1]).only(self.kept)

        decoded = replace(self, layout=layout, parts=list(map(decode, self.parts)))
        return decoded._rescaled() if layout.trained_on and self.scales is None else decoded

    def _rescaled(self) -> "Simulation":
        names = self.layout.processes

        def totals(events: Events) -> Floats:
            weights = events.weight, events.weight * events.inflation
            return np.array([np.bincount(events.process, one, len(names)) for one in weights])

        whole, kept = self.reduce([], totals, add)
        if (is_lost := (whole != 0) & (whole * kept <= 0)).any():
            raise ContractError(f"trained_on leaves no yield of {names[is_lost.argmax()]!r}")
        return replace(
            self, scales=np.divide(whole, kept, out=np.ones(len(names)), where=kept != 0)
        )

    def check_columns(self, columns: Sequence[str], needed_by: Collection[str]) -> None:
        """Each process has all of ``columns`` in all its tables or, unless ``needed_by``, none."""
        holders = {
            process
            for table, process in self._tables()
            if any(column in table.names for column in columns)
        }
        for table, process in self._tables():
            if process in needed_by or process in holders:
                where = "events" if process is None else f"events[{process!r}]"
                column_positions(list(table.names), list(dict.fromkeys(columns)), where)
        if not holders:
            raise ContractError(f"events has no column {columns[0]!r}")

    def vector_length(self, column: str) -> int:
        """How many entries each event has in a column of vectors."""

        def lengths(rows: EventRows) -> set[int]:
            return {rows.vectors(column).shape[1]} if len(rows) else set()

        tables = (table for table, _ in self._tables() if column in table.names)
        found: set[int] = {
            size for table in tables for size in table.reduce([column], lengths, or_)
        }
        if len(found) != 1:
            raise ContractError(
                f"the vectors in {column!r} have the lengths {sorted(found)}, and need one"
            )
        return found.pop()

    def _tables(self) -> list[tuple[EventTable, str | None]]:
        return [part for part in self.parts if isinstance(part, tuple)]

    def reduce(
        self, columns: Iterable[str], work: Callable[[Events], T], combine: Callable[[T, T], T]
    ) -> T:
        return reduce(combine, self._map(columns, work, combine))

    def extents(
        self, on: Mapping[str, Sequence[str]]
    ) -> dict[tuple[str, str], tuple[float, float]]:
        """The range of each channel's observables, which are checked on the way."""

        def measure(events: Events) -> Floats:
            indices = {channel: events.in_channel(channel) for channel in on}
            values = (events.rows.finite(column, indices[channel]) for channel, column in pairs)
            return np.array([(-x.min(initial=np.inf), x.max(initial=-np.inf)) for x in values])

        self.check_observables(list(dict.fromkeys(c for own in on.values() for c in own)))
        pairs = [(channel, column) for channel, columns in on.items() for column in columns]
        found = self.reduce([column for _, column in pairs], measure, lambda a, b: np.maximum(a, b))
        return {pair: (-low, high) for pair, (low, high) in zip(pairs, found.tolist(), strict=True)}

    def fill(self, cells: Assignment, varied: Sequence[VariedWeight] = ()) -> Filled:
        """Sum the weights, their squares and the change under each varied weight."""
        self.check_observables(cells.columns)
        columns = [*cells.columns, *(_name(weight.column) for weight in varied)]
        filled = self.reduce(columns, lambda events: _fill(events, cells, varied), Filled.plus)
        if self.scales is None:
            return filled
        scaled = Filled(*(one * self.scales[:, None] for one in filled))
        return scaled._replace(variances=scaled.variances * self.scales[:, None])

    def subsample(self, columns: Sequence[str], rates: Floats) -> "Simulation":
        """Keep each row with the probability ``rates[channel, process]``, in memory."""

        def thin(events: Events) -> Events:
            rate = rates[events.channel, events.process]
            rate = rate if events.inflation is None else rate * (events.inflation > 0)
            kept = np.flatnonzero(events.keys.astype(np.uint32) < rate * 2.0**32)
            rows = events.rows
            taken = {name: rows.numbers(name)[kept] for name in columns if name in rows.names}
            earlier = 1.0 if events.inflation is None else events.inflation[kept]
            return Events(
                events.layout,
                EventRows(taken or {"": kept}, rows.title),
                events.process[kept],
                events.channel[kept],
                events.keys[kept],
                events.weight[kept],
                np.maximum(earlier, 1 / rate[kept]),
            )

        parts = self._map(columns, thin, Events.joined)
        return Simulation(self.layout, parts, None, self.scales)

    def _map(
        self, columns: Iterable[str], work: Callable[[Events], T], combine: Callable[[T, T], T]
    ) -> list[T]:
        # The closures below may be sent to other processes, so they must not hold the tables.
        layout, shift, kept = self.layout, self.shift, self.kept
        wanted, results = list(columns), []

        def shift_and_work(events: Events) -> T:
            return work((events if shift is None else events.shifted(shift)).only(kept))

        for part in self.parts:
            if isinstance(part, Events):
                results.append(shift_and_work(part))
                continue
            table, process = part

            def decode_and_work(rows: EventRows, process: str | None = process) -> T:
                return shift_and_work(_decode(rows, layout, process))

            needed = dict.fromkeys(
                [
                    *_role_columns(layout, process),
                    *wanted,
                    *(shift.columns.values() if shift else ()),
                ]
            )
            present = [name for name in needed if name in table.names]
            results.append(table.reduce(present, decode_and_work, combine))
        return results

    def check_observables(self, columns: Sequence[str]) -> None:
        """A table in Dask is read by column, so a pass would not say which others it has."""
        for table, process in self._tables():
            column_positions(
                list(table.names), columns, "events" if process is None else f"events[{process!r}]"
            )


def _holds_tables(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_table, value))
    return is_table(value)


def _name(column: Column) -> str:
    return column if isinstance(column, str) else column[0]


def _role_columns(layout: Layout, process: str | None) -> list[str]:
    roles = (None if process else layout.process, layout.weight, layout.channel, layout.event_id)
    return [name for name in (*roles, layout.trained_on) if name is not None]


def _categories(
    rows: EventRows, column: str | None, constant: str
) -> tuple[tuple[str, ...], Labels]:
    if column is None:
        return (constant,), np.zeros(len(rows), np.int32)
    return rows.categories(column)


def _numbered(rows: EventRows, column: str | None, constant: str, order: tuple[str, ...]) -> Labels:
    names, codes = _categories(rows, column, constant)
    if column is not None and (unknown := [name for name in names if name not in order]):
        raise ContractError(
            f"{rows.title} column {column!r} has {unknown[0]!r}, which no nominal event has"
        )
    places = np.array([order.index(name) if name in order else 0 for name in names], np.int32)
    return codes if np.array_equal(places, np.arange(len(names))) else places.take(codes)


def _decode(rows: EventRows, layout: Layout, process: str | None) -> Events:
    return Events(
        layout,
        rows,
        _numbered(rows, None if process else layout.process, process or "", layout.processes),
        _numbered(rows, layout.channel, SINGLE_CHANNEL, layout.channels),
        rows.keys(layout.event_id),
        np.ones(len(rows)) if layout.weight is None else rows.finite(layout.weight),
        None if layout.trained_on is None else _unmarked(rows, layout.trained_on),
    )


def _unmarked(rows: EventRows, column: str) -> Floats:
    if not np.isin(marks := rows.finite(column), (0, 1)).all():
        raise ContractError(f"{rows.title} column {column!r} must be true or false in each row")
    return 1 - marks


def _fill(events: Events, cells: Assignment, varied: Sequence[VariedWeight]) -> Filled:
    cell, factors = cells.assign(events)
    events = events.regrouped() if cells.is_regrouped else events
    shape = (cells.n_cells, len(events.layout.processes), cells.width)

    def places(part: Labels) -> Labels:
        return np.where(cell < 0, -1, (part * shape[0] + cell) * shape[1] + events.process)

    def sums(
        index: Labels,
        n_parts: int,
        columns: list[NDArray[Any]],
        scale: Floats | None = events.inflation,
    ) -> Floats:
        table = factors
        if scale is not None and factors is None:
            table = scale[:, None]
        elif scale is not None:
            # Scaling a few columns is cheaper than scaling a table of features.
            columns = [one * scale for one in columns]
        flat = _core.sum_columns(index, n_parts * shape[0] * shape[1], columns, table)
        return flat.reshape(len(columns), n_parts, *shape)

    index, n_parts = places(events.group), cells.n_parts or N_GROUPS
    yields, variances = sums(index, N_GROUPS, [events.weight, events.weight**2])
    parts = yields
    if cells.n_parts is not None:
        index = places(events.part(n_parts))
        (parts,) = sums(index, n_parts, [events.weight])
    shifts = np.zeros((len(varied), *parts.shape))
    # A process whose own table lacks the column is not varied.
    kinds: dict[tuple[tuple[bool, ...], str], list[int]] = {}
    for at, weight in enumerate(varied):
        if _name(weight.column) in events.rows.names:
            kinds.setdefault(weight[1:], []).append(at)
    for (affected, kind), members in kinds.items():
        mask: Mask = np.array(affected)
        inside = index if mask.all() else np.where(mask[events.process], index, -1)
        nominal = parts * mask[:, None] * (kind != "term")
        # What is left of two sums of the same weights is rounding.
        rounding, scaled = 1e-13 * np.abs(nominal), events.inflation
        if kind == "factor":
            scaled = packed(events.weight if scaled is None else events.weight * scaled)
        for start in range(0, len(members), _COLUMNS_AT_ONCE):
            chosen = members[start : start + _COLUMNS_AT_ONCE]
            totals = sums(
                inside, n_parts, [events.rows.numbers(varied[at].column) for at in chosen], scaled
            )
            for at in np.compress(
                ~np.isfinite(totals.reshape(len(chosen), -1).sum(axis=1)), chosen
            ):
                hint = ". If it varies only some processes, name them in processes="
                events.rows.finite(varied[at].column, np.flatnonzero(inside >= 0), hint)
            for at, total in zip(chosen, totals, strict=True):
                total -= nominal
                np.copyto(shifts[at], total, where=np.abs(total) > rounding)
    return Filled(yields, variances, parts, shifts)
