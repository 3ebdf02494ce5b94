"""Summing one block of events, and its variations, over cells."""

import math
from collections.abc import Callable, Sequence
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._model.decoding import Events, Shift
from scorebin.analysis._model.groups import N_GROUPS
from scorebin.analysis._model.varied import varied_by
from scorebin.analysis._tables.rows import Column

# Entries of vectors and columns of other types are copied, so only this many are held at a time.
_COLUMNS_AT_ONCE = 64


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

    @property
    def name(self) -> str:
        return self.column if isinstance(self.column, str) else self.column[0]


class Filled(NamedTuple):
    """Some sums. The first three are [group or part, cell, process, factor]."""

    yields: Floats
    variances: Floats
    """By group."""
    parts: Floats
    """The yields by part."""
    shifts: Floats
    """Their changes, as [row of `Varied`, part, cell, factor]."""
    squares: Floats
    """The variances of the rows' own events, as [row, cell]; no rows if only weights vary."""

    def plus(self, other: "Filled") -> "Filled":
        return Filled(*map(add, self, other))


class _Block:
    """Events with their cells."""

    def __init__(self, events: Events, cells: Assignment) -> None:
        self.cell, self.factors = cells.assign(events)
        self.events, self.cells = events.regrouped() if cells.is_regrouped else events, cells

    def summer(self, processes: Mask, n_parts: int | None) -> "_Summer":
        """For some processes, in some parts or with None in the groups."""
        events, cell, n_cells = self.events, self.cell, self.cells.n_cells
        index = cell
        if n_parts != 1:
            index = (events.group if n_parts is None else events.part(n_parts)) * n_cells + cell
        size, ranks = int(processes.sum()), events.process
        if size < len(processes):
            ranks = np.where(processes, np.cumsum(processes, dtype=np.int32) - 1, -1).take(ranks)
        index = index * size + ranks
        index[(cell | ranks) < 0] = -1
        return _Summer(index, (n_parts or N_GROUPS, n_cells, size, self.cells.width), self.factors)


class _Summer(NamedTuple):
    places: Labels
    shape: tuple[int, int, int, int]
    factors: Floats | None

    def sums(self, columns: list[NDArray[Any]], scale: Floats | None) -> Floats:
        """Of shape [column, part, cell, process, factor]."""
        table = self.factors
        if scale is not None and table is None:
            table = scale[:, None]
        elif scale is not None:
            # Scaling a few columns is cheaper than scaling a table of features.
            columns = [one * scale for one in columns]
        flat = _core.sum_columns(self.places, math.prod(self.shape[:3]), columns, table)
        return flat.reshape(len(columns), *self.shape)


def own_sums(events: Events, cells: Assignment, processes: Mask) -> Floats:
    """The weights and their squares of some processes, as [2, process, part, cell, factor]."""
    summer = _Block(events, cells).summer(processes, cells.n_parts)
    return np.moveaxis(summer.sums([events.weight, events.weight**2], events.inflation), 3, 1)


def fill(events: Events, cells: Assignment, members: Sequence[VariedWeight | Shift]) -> Filled:
    block, everything = _Block(events, cells), np.ones(len(events.layout.processes), bool)
    yields, variances = block.summer(everything, None).sums(
        [events.weight, events.weight**2], events.inflation
    )
    parts = yields.sum(axis=0, keepdims=True) if cells.n_parts == 1 else yields
    if cells.n_parts not in (None, 1):
        (parts,) = block.summer(everything, cells.n_parts).sums([events.weight], events.inflation)
    varied, nominal = varied_by(members, len(everything)), np.moveaxis(parts, 2, 0)
    shifts = np.zeros((len(varied), *nominal.shape[1:]))
    has_events = any(isinstance(one, Shift) for one in members)
    squares = variances[..., 0].sum(axis=0).T[varied.processes[: len(varied) * has_events]]
    kinds: dict[tuple[tuple[bool, ...], str], dict[int, VariedWeight]] = {}
    for at, member in enumerate(members):
        if isinstance(member, Shift):
            totals, own = own_sums(events.varied(member), cells, varied.mask[at])
            shifts[varied.of(at)] = change_of(totals, nominal[varied.mask[at]])
            squares[varied.of(at)] = own[..., 0].sum(axis=1)
        # A process whose own table lacks the column is not varied.
        elif member.name in events.rows.names and any(member.affected):
            kinds.setdefault(member[1:], {})[at] = member
    for (affected, kind), weights in kinds.items():
        summer, scale = block.summer(mask := np.array(affected), cells.n_parts), events.inflation
        if kind == "factor":
            scale = packed(events.weight if scale is None else events.weight * scale)
        places, before = list(weights), nominal[mask] * (kind != "term")
        for start in range(0, len(places), _COLUMNS_AT_ONCE):
            chosen = places[start : start + _COLUMNS_AT_ONCE]
            totals = summer.sums([events.rows.numbers(weights[at].column) for at in chosen], scale)
            for at in np.compress(
                ~np.isfinite(totals.reshape(len(chosen), -1).sum(axis=1)), chosen
            ):
                hint = ". If it varies only some processes, name them in processes="
                events.rows.finite(weights[at].column, np.flatnonzero(summer.places >= 0), hint)
            changes = change_of(np.moveaxis(totals, 3, 1), before)
            shifts[varied.of(chosen)] = changes.reshape(-1, *shifts.shape[1:])
    return Filled(yields, variances, parts, shifts, squares)


def change_of(totals: Floats, nominal: Floats) -> Floats:
    """What is left of two sums of the same weights is rounding."""
    changes = np.subtract(totals, nominal, order="C")
    changes[np.abs(changes) <= 1e-13 * np.abs(nominal)] = 0
    return np.asarray(changes)
