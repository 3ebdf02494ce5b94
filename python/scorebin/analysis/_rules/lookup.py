"""A bin for each cell of a grid, or for each category."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, Self

import numpy as np

from scorebin._base import cpp_text
from scorebin._base.arrays import snapshot
from scorebin._base.edges import as_inner_edges, bin_of
from scorebin._base.input import as_labels
from scorebin._base.settings import listed
from scorebin._base.types import Floats, Indices, Labels
from scorebin.analysis._rules.base import Box, CellRule, intervals
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class LookupRule(CellRule):
    """A table that gives the bin of each cell of a grid.

    Attributes
    ----------
    columns
        The observables.
    axes
        For each, its edges, or the names of its categories. The outer cells hold all overflow.
    bins
        The bin of each cell, with the last axis running fastest.
    """

    kind: Literal["lookup"] = field(default="lookup", init=False, repr=False)
    columns: tuple[str, ...]
    axes: tuple[Floats | tuple[str, ...], ...] = field(repr=False)
    bins: Labels = field(repr=False)

    def __post_init__(self) -> None:
        def checked(axis: Any) -> Floats | tuple[str, ...]:
            if isinstance(axis, tuple) and all(isinstance(name, str) for name in axis):
                return axis
            as_inner_edges(axis, "an axis")
            return snapshot(np.asarray(axis, dtype=np.float64))

        self._set(columns=tuple(self.columns), axes=tuple(map(checked, self.axes)))
        if len(self.columns) != len(self.axes) or not all(isinstance(c, str) for c in self.columns):
            raise ContractError("the rule needs the name of a column for each axis")
        self._set(
            bins=as_labels(np.ravel(self.bins), int(np.prod(self._shape)), name="bins")[0].copy()
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the contents as plain types. An axis is marked as edges or as names."""
        plain = super().to_dict()
        kinds = ("names" if isinstance(axis, tuple) else "edges" for axis in self.axes)
        return plain | {
            "axes": [{kind: axis} for kind, axis in zip(kinds, plain["axes"], strict=True)]
        }

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(axis) - (not isinstance(axis, tuple)) for axis in self.axes)

    @property
    def _cuts(self) -> Mapping[str, Floats | None]:
        cuts = (None if isinstance(axis, tuple) else axis[1:-1] for axis in self.axes)
        return dict(zip(self.columns, cuts, strict=True))

    @property
    def _boxes(self) -> list[Box] | None:
        ranges = [intervals(axis) for axis in self.axes if not isinstance(axis, tuple)]
        if len(ranges) < len(self.axes) or self.n_bins < len(self.bins):
            return None
        cells = [dict(zip(self.columns, ends, strict=True)) for ends in product(*ranges)]
        return [cells[at] for at in np.argsort(self.bins)]

    def _label(self, rows: EventRows, index: Indices | None) -> Labels:
        places = []
        for column, axis in zip(self.columns, self.axes, strict=True):
            if not isinstance(axis, tuple):
                places.append(bin_of(rows.finite(column, index), axis[1:-1]))
                continue
            names, codes = rows.categories(column)
            codes = codes if index is None else codes[index]
            places.append(
                np.array([axis.index(n) if n in axis else -1 for n in names], np.int32)[codes]
            )
            if (places[-1] < 0).any():
                raise ContractError(
                    f"{rows.title} has the {column} {names[codes[places[-1].argmin()]]!r}, but the "
                    f"binning knows only {listed(axis)}"
                )
        return self.bins[np.ravel_multi_index(places, self._shape)]

    def _cpp(self, variables: Mapping[str, str]) -> Iterator[str]:
        cell = "0"
        for at, (column, axis, size) in enumerate(
            zip(self.columns, self.axes, self._shape, strict=True)
        ):
            if isinstance(axis, tuple):
                yield f"int at{at} = -1;"
                for place, name in enumerate(axis):
                    differs = f"std::strcmp({variables[column]}, {cpp_text.literal(name)})"
                    yield f"if ({differs} == 0) at{at} = {place};"
                yield f"if (at{at} < 0) return -1;"
            else:
                yield from cpp_text.locate(f"at{at}", variables[column], axis[1:-1])
            cell = f"({cell}) * {size} + at{at}"
        yield from cpp_text.array("int", "bins", self.bins)
        yield f"const int bin = bins[{cell}];"

    @classmethod
    def _from_dict(cls, saved: Mapping[str, Any]) -> Self:
        axes = (
            tuple(one["names"])
            if "names" in one
            else np.array([float(edge) for edge in one["edges"]])
            for one in saved["axes"]
        )
        return cls(saved["columns"], tuple(axes), saved["bins"])
