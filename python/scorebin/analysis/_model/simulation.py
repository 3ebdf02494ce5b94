"""One simulated sample, read only by passes whose results add: a census, sums and a subsample."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, or_
from typing import Any, TypeVar

import numpy as np

from scorebin._base.input import column_positions
from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._model.decoding import (
    Events,
    Layout,
    Shift,
    decode,
)
from scorebin.analysis._model.filling import (
    Assignment,
    Filled,
    VariedWeight,
    fill,
    own_sums,
)
from scorebin.analysis._model.varied import varied_by
from scorebin.analysis._rules.base import SINGLE_CHANNEL
from scorebin.analysis._tables import as_events
from scorebin.analysis._tables.rows import EventRows, EventTable, as_text, is_table
from scorebin.errors import ContractError

T = TypeVar("T")


@dataclass(frozen=True)
class Simulation:
    """Tables of events, each with its process's name if no column gives it."""

    layout: Layout
    parts: Sequence[tuple[EventTable, str | None] | Events]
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
                for at, n_rows in enumerate(
                    np.bincount(code if len(channels) == 1 else channel * len(names) + code)
                ):
                    found[channels[at // len(names)], names[at % len(names)]] += int(n_rows)
                return found

            counts += table.reduce(_role_columns(layout, process), count, add)
        return counts

    def decoded(self, layout: Layout) -> "Simulation":
        """The sample under another layout, with the tables in memory decoded once for all."""

        def in_memory(
            part: tuple[EventTable, str | None] | Events,
        ) -> tuple[EventTable, str | None] | Events:
            if isinstance(part, Events):
                return replace(part, layout=layout)
            if not isinstance(part[0], EventRows):
                return part
            return decode(part[0], layout, part[1], self.kept)

        decoded = replace(self, layout=layout, parts=list(map(in_memory, self.parts)))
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
        tables = [table for table, _ in self._tables()]
        if all(column in table.names for table in tables for column in columns):
            return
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

    def fill(self, cells: Assignment, members: Sequence[VariedWeight | Shift] = ()) -> Filled:
        """Sum the weights, their squares and the change under each member, all in one pass."""
        self.check_observables(cells.columns)
        columns = [*cells.columns, *_columns_of(members)]
        filled = self.reduce(columns, partial(fill, cells=cells, members=members), Filled.plus)
        if self.scales is None:
            return filled
        own, by_row = (
            self.scales[:, None],
            self.scales[varied_by(members, len(self.scales)).processes, None],
        )
        return Filled(
            filled.yields * own,
            filled.variances * own**2,
            filled.parts * own,
            filled.shifts * by_row[..., None, None],
            filled.squares * by_row[: len(filled.squares)] ** 2,
        )

    def kept_sums(self, cells: Assignment) -> Floats:
        """The kept processes' weights and their squares, as [2, process, part, cell, factor]."""
        self.check_observables(cells.columns)
        kept = np.array(self.affected)
        sums: Floats = self.reduce(
            cells.columns, partial(own_sums, cells=cells, processes=kept), add
        )
        if self.scales is None:
            return sums
        sums *= np.array([self.scales[kept], self.scales[kept] ** 2])[..., None, None, None]
        return sums

    @property
    def affected(self) -> tuple[bool, ...]:
        """The processes that it varies, as a member of a variation."""
        return (
            (True,) * len(self.layout.processes) if self.kept is None else tuple(self.kept.tolist())
        )

    @property
    def n_decoded(self) -> int:
        """The rows that are in memory."""
        return sum(len(part.rows) for part in self.parts if isinstance(part, Events))

    def subsamples(
        self,
        columns: Sequence[str],
        rates: Floats,
        shifts: Sequence[Shift] = (),
        weights: Sequence[str] = (),
    ) -> list["Simulation"]:
        """Keep each row with the probability ``rates[channel, process]``, in memory.

        The first has the columns of ``weights`` too. The others are under each shift.
        """

        def thin(events: Events) -> list[Events]:
            shifted = (events.varied(shift).thinned(columns, rates) for shift in shifts)
            return [events.thinned([*columns, *weights], rates), *shifted]

        def join(first: list[Events], second: list[Events]) -> list[Events]:
            return list(map(Events.joined, first, second))

        parts = self._map([*columns, *weights, *_columns_of(shifts)], thin, join)
        kept = [self.kept, *(np.array(shift.affected) for shift in shifts)]
        return [
            Simulation(self.layout, own, self.scales, mask)
            for own, mask in zip(zip(*parts, strict=True), kept, strict=True)
        ]

    def _map(
        self, columns: Iterable[str], work: Callable[[Events], T], combine: Callable[[T, T], T]
    ) -> list[T]:
        # The closure below may be sent to other processes, so it must not hold the tables.
        layout, kept, wanted, results = self.layout, self.kept, list(columns), []
        for part in self.parts:
            if isinstance(part, Events):
                results.append(work(part))
                continue
            table, process = part

            def decode_and_work(rows: EventRows, process: str | None = process) -> T:
                return work(decode(rows, layout, process, kept))

            needed = dict.fromkeys([*_role_columns(layout, process), *wanted])
            present = [name for name in needed if name in table.names]
            results.append(table.reduce(present, decode_and_work, combine))
        return results

    def check_observables(self, columns: Sequence[str]) -> None:
        """A table in Dask is read by column, so a pass would not say which others it has."""
        for table, process in self._tables():
            if not all(column in table.names for column in columns):
                column_positions(
                    list(table.names),
                    columns,
                    "events" if process is None else f"events[{process!r}]",
                )


def _holds_tables(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_table, value))
    return is_table(value)


def _columns_of(members: Iterable[VariedWeight | Shift]) -> list[str]:
    groups = (one.columns.values() if isinstance(one, Shift) else [one.name] for one in members)
    return [name for names in groups for name in names]


def _role_columns(layout: Layout, process: str | None) -> list[str]:
    roles = (None if process else layout.process, layout.weight, layout.channel, layout.event_id)
    return [name for name in (*roles, layout.trained_on) if name is not None]


def _categories(
    rows: EventRows, column: str | None, constant: str
) -> tuple[tuple[str, ...], Labels]:
    if column is None:
        return (constant,), np.zeros(len(rows), np.int32)
    return rows.categories(column)
