"""One simulated sample, read only by passes whose results add: a census, sums and a subsample."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.input import column_positions
from scorebin._base.types import Floats, Labels
from scorebin.analysis._rows import Index, Rows, Table, as_events, as_text, is_table, rows_by_code
from scorebin.analysis._sums import N_GROUPS
from scorebin.errors import ContractError

SINGLE_CHANNEL = "main"

T = TypeVar("T")
Observables = Mapping[str, Sequence[str]]
"""The columns that each channel's rule reads."""


@dataclass(frozen=True)
class Layout:
    """Which columns say what, and how processes and channels are numbered."""

    process: str | None
    weight: str | None
    channel: str | None
    event_id: str | None
    processes: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Events:
    """A block of rows with their processes and channels decoded."""

    layout: Layout
    rows: Rows
    process: Labels
    channel: Labels
    keys: NDArray[np.uint64]
    weight: NDArray[Any]
    inflation: Floats | None = None
    """In a subsample, how many events each row stands for."""

    @cached_property
    def group(self) -> Labels:
        """Each row's group; folds and jackknife errors are made of whole groups."""
        return (((self.keys >> np.uint64(40)).astype(np.int32)) * N_GROUPS) >> 24

    def in_channel(self, channel: str) -> Index | None:
        """The rows of a channel; None for all rows."""
        if self.layout.channels == (channel,):
            return None
        return self._by_channel.get(channel, np.empty(0, np.intp))

    @cached_property
    def _by_channel(self) -> dict[str, Index]:
        channels = self.layout.channels
        return dict(zip(channels, rows_by_code(self.channel, len(channels)), strict=True))

    def joined(self, other: Self) -> Self:
        def join(mine: Any, theirs: Any) -> Any:
            return np.concatenate([mine, theirs])

        columns = {n: join(self.rows.numbers(n), other.rows.numbers(n)) for n in self.rows.names}
        fields = ("process", "channel", "keys", "weight", "inflation")
        arrays = {name: join(getattr(self, name), getattr(other, name)) for name in fields}
        return replace(self, rows=Rows(columns), **arrays)


class Cells(NamedTuple):
    """How events are put into cells.

    ``assign`` gives each row's cell, or -1, and optionally ``width`` factors for its weights.
    """

    columns: Sequence[str]
    n_cells: int
    assign: Callable[[Events], tuple[Labels, Floats | None]]
    width: int = 1


class VariedWeight(NamedTuple):
    """A column that replaces the weight of some processes."""

    column: str
    affected: tuple[bool, ...]


class Histogram(NamedTuple):
    """Sums of shape [..., cell, process, factor]. ``shifts`` may be summed over processes."""

    yields: Floats
    variances: Floats
    shifts: Floats

    def plus(self, other: "Histogram") -> "Histogram":
        return Histogram(*map(add, self, other))


@dataclass(frozen=True)
class Sample:
    """Tables of events, each with its process's name if no column gives it."""

    layout: Layout
    parts: Sequence[tuple[Table, str | None] | Events]

    @classmethod
    def of(cls, events: Any, layout: Layout, title: str) -> "Sample":
        """Wrap one table, or a mapping from processes to tables."""
        parts: list[tuple[Table, str | None]]
        if isinstance(events, dict) and events and all(map(is_table, events.values())):
            parts = [
                (as_events(t, f"{title}[{name!r}]"), as_text(name)) for name, t in events.items()
            ]
        elif layout.process is None:
            raise ContractError(f"{title} is one table, so process= must name its process column")
        else:
            parts = [(as_events(events, title), None)]
        for table, process in parts:
            where = title if process is None else f"{title}[{process!r}]"
            column_positions(list(table.names), _role_columns(layout, process), where)
        return cls(layout, parts)

    def census(self) -> Counter[tuple[str, str]]:
        """The number of rows of each channel and process."""
        layout, counts = self.layout, Counter[tuple[str, str]]()
        for table, process in self._tables():

            def count(rows: Rows, process: str | None = process) -> Counter[tuple[str, str]]:
                channels, channel = _categories(rows, layout.channel, SINGLE_CHANNEL)
                names, code = _categories(rows, None if process else layout.process, process or "")
                found = Counter[tuple[str, str]]()
                for at, n_rows in enumerate(np.bincount(channel * len(names) + code)):
                    found[channels[at // len(names)], names[at % len(names)]] += int(n_rows)
                return found

            counts += table.reduce(_role_columns(layout, process), count, add)
        return counts

    def decoded(self, layout: Layout) -> "Sample":
        """The sample under its final layout, with the tables in memory decoded once for all."""
        parts = [
            _decode(part[0], layout, part[1])
            if isinstance(part, tuple) and isinstance(part[0], Rows)
            else part
            for part in self.parts
        ]
        return Sample(layout, parts)

    def check_columns(self, columns: Sequence[str], needed_by: Collection[str]) -> None:
        """Each table has all of ``columns`` or, if its process is not ``needed_by``, none."""
        is_anywhere = False
        for table, process in self._tables():
            if process in needed_by or any(column in table.names for column in columns):
                where = "events" if process is None else f"events[{process!r}]"
                column_positions(list(table.names), list(dict.fromkeys(columns)), where)
                is_anywhere = True
        if not is_anywhere:
            raise ContractError(f"events has no column {columns[0]!r}")

    def _tables(self) -> list[tuple[Table, str | None]]:
        return [part for part in self.parts if isinstance(part, tuple)]

    def reduce(
        self, columns: Iterable[str], work: Callable[[Events], T], combine: Callable[[T, T], T]
    ) -> T:
        return reduce(combine, self._map(columns, work, combine))

    def extents(self, on: Observables) -> dict[tuple[str, str], tuple[float, float]]:
        """The range of each channel's observables, which are checked on the way."""

        def measure(events: Events) -> Floats:
            indices = {channel: events.in_channel(channel) for channel in on}
            values = (events.rows.finite(column, indices[channel]) for channel, column in pairs)
            return np.array([(-x.min(initial=np.inf), x.max(initial=-np.inf)) for x in values])

        pairs = [(channel, column) for channel, columns in on.items() for column in columns]
        found = self.reduce([column for _, column in pairs], measure, lambda a, b: np.maximum(a, b))
        return {pair: (-low, high) for pair, (low, high) in zip(pairs, found.tolist(), strict=True)}

    def histogram(
        self, cells: Cells, varied: Sequence[VariedWeight] = (), *, by_process: bool = False
    ) -> Histogram:
        """Sum the weights, their squares and the change under each varied weight."""
        columns = [*cells.columns, *(weight.column for weight in varied)]
        return self.reduce(
            columns, lambda events: _fill(events, cells, varied, by_process), Histogram.plus
        )

    def subsample(self, columns: Sequence[str], rates: Floats) -> "Sample":
        """Keep each row with the probability ``rates[channel, process]``, in memory."""

        def thin(events: Events) -> Events:
            rate = rates[events.channel, events.process]
            kept = np.flatnonzero(events.keys.astype(np.uint32) < rate * 2.0**32)
            rows = events.rows
            taken = {name: rows.numbers(name)[kept] for name in columns if name in rows.names}
            earlier = 1.0 if events.inflation is None else events.inflation[kept]
            return Events(
                events.layout,
                Rows(taken or {"": kept}, rows.title),
                events.process[kept],
                events.channel[kept],
                events.keys[kept],
                events.weight[kept],
                np.maximum(earlier, 1 / rate[kept]),
            )

        parts = self._map(columns, thin, Events.joined)
        return Sample(self.layout, parts)

    def _map(
        self, columns: Iterable[str], work: Callable[[Events], T], combine: Callable[[T, T], T]
    ) -> list[T]:
        # The closures below may be sent to other processes, so they must not hold the tables.
        layout, wanted, results = self.layout, list(columns), []
        for part in self.parts:
            if isinstance(part, Events):
                results.append(work(part))
                continue
            table, process = part

            def decode_and_work(rows: Rows, process: str | None = process) -> T:
                return work(_decode(rows, layout, process))

            needed = dict.fromkeys([*_role_columns(layout, process), *wanted])
            present = [name for name in needed if name in table.names]
            results.append(table.reduce(present, decode_and_work, combine))
        return results


def _role_columns(layout: Layout, process: str | None) -> list[str]:
    roles = (None if process else layout.process, layout.weight, layout.channel, layout.event_id)
    return [name for name in roles if name is not None]


def _categories(rows: Rows, column: str | None, constant: str) -> tuple[tuple[str, ...], Labels]:
    if column is None:
        return (constant,), np.zeros(len(rows), np.int32)
    return rows.categories(column)


def _decode(rows: Rows, layout: Layout, process: str | None) -> Events:
    def numbered(column: str | None, constant: str, order: tuple[str, ...]) -> Labels:
        names, codes = _categories(rows, column, constant)
        places = np.array([order.index(name) if name in order else 0 for name in names], np.int32)
        return codes if np.array_equal(places, np.arange(len(names))) else places.take(codes)

    return Events(
        layout,
        rows,
        numbered(None if process else layout.process, process or "", layout.processes),
        numbered(layout.channel, SINGLE_CHANNEL, layout.channels),
        rows.keys(layout.event_id),
        np.ones(len(rows)) if layout.weight is None else rows.finite(layout.weight),
    )


def _fill(
    events: Events, cells: Cells, varied: Sequence[VariedWeight], by_process: bool
) -> Histogram:
    cell, factors = cells.assign(events)
    if events.inflation is not None:
        factors = events.inflation[:, None] * (1.0 if factors is None else factors)
    n_processes = len(events.layout.processes)
    # A cell of -1 stays negative.
    split = cell * n_processes + events.process

    def sums(index: Labels, n_parts: int, columns: list[NDArray[Any]]) -> Floats:
        flat = _core.sum_columns(index, cells.n_cells * n_parts, columns, factors)
        return flat.reshape(len(columns), cells.n_cells, n_parts, cells.width)

    yields, variances = sums(split, n_processes, [events.weight, events.weight**2])
    index, n_parts = (split, n_processes) if by_process else (cell, 1)
    shifts = np.zeros((len(varied), cells.n_cells, n_parts, cells.width))
    # A process whose own table lacks the column is not varied.
    present = [at for at, weight in enumerate(varied) if weight.column in events.rows.names]
    for affected in dict.fromkeys(varied[at].affected for at in present):
        chosen = [at for at in present if varied[at].affected == affected]
        mask = np.array(affected)
        inside = index if mask.all() else np.where(mask[events.process], index, -1)
        totals = sums(inside, n_parts, [events.rows.numbers(varied[at].column) for at in chosen])
        for at in np.compress(~np.isfinite(totals.sum(axis=(1, 2, 3))), chosen):
            hint = ". If it varies only some processes, name them in processes="
            events.rows.finite(varied[at].column, np.flatnonzero(inside >= 0), hint)
        nominal = yields * mask[:, None]
        totals -= nominal if by_process else nominal.sum(axis=1, keepdims=True)
        shifts[chosen] = totals
    return Histogram(yields, variances, shifts)
