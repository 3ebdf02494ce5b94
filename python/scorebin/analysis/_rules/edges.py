"""Edges on one observable."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from scorebin._base import cpp_text
from scorebin._base.arrays import snapshot
from scorebin._base.edges import as_inner_edges, bin_of
from scorebin._base.types import Floats, Indices, Labels
from scorebin._base.value import Value
from scorebin.analysis._rules.base import Box, EdgeAxis, intervals
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class EdgeRule(Value):
    """Edges on one column. A bin holds its lower edge; the outer bins hold all overflow.

    Parameters
    ----------
    column
        The observable, or None for a single bin that reads no column.
    edges
        The ``n_bins + 1`` edges, of which the outer two may be infinite.
    """

    kind: Literal["edges"] = field(default="edges", init=False, repr=False)
    column: str | None
    edges: Floats

    def __post_init__(self) -> None:
        as_inner_edges(self.edges, "edges")
        self._set(edges=snapshot(np.asarray(self.edges, dtype=np.float64)))
        if not isinstance(self.column, str) and (self.column is not None or self.n_bins > 1):
            raise ContractError(f"edges need the name of a column, not {self.column!r:.40}")

    @property
    def columns(self) -> tuple[str, ...]:
        """The observables that the rule reads."""
        return () if self.column is None else (self.column,)

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return len(self.edges) - 1

    @property
    def _axis(self) -> EdgeAxis | None:
        return None if self.column is None else EdgeAxis(self.column, self.edges)

    @property
    def _cuts(self) -> Mapping[str, Floats]:
        return dict.fromkeys(self.columns, self.edges[1:-1])

    @property
    def _boxes(self) -> list[Box]:
        return [dict.fromkeys(self.columns, ends) for ends in intervals(self.edges)]

    def _label(self, rows: EventRows, index: Indices | None) -> Labels:
        if self.column is None:
            return np.zeros(len(rows if index is None else index), np.int32)
        return bin_of(rows.finite(self.column, index), self.edges[1:-1])

    def _merged(self, bins: Indices) -> Self:
        """Only runs of neighbours can be joined."""
        return replace(self, edges=self.edges[np.r_[True, np.diff(bins) != 0, True]])

    def _cpp(self, variables: Mapping[str, str]) -> Iterator[str]:
        return cpp_text.locate("bin", variables.get(self.column or "", ""), self.edges[1:-1])

    @classmethod
    def _from_dict(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["column"], np.array([float(edge) for edge in saved["edges"]]))


SINGLE_BIN = EdgeRule(None, np.array([0.0, 1.0]))
