"""Categories that are plain cuts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from scorebin._base import cpp_text
from scorebin._base.input import as_labels
from scorebin._base.settings import as_integer, as_number
from scorebin._base.types import Floats, Indices, Labels
from scorebin.analysis._rules.base import Box, CellRule
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class TreeRule(CellRule):
    """Cuts on one observable at a time.

    Attributes
    ----------
    columns
        The observables.
    splits
        Events start in leaf 0. Split ``k``, counted from 1, is ``(leaf, column, cut)``, and moves
        the events of that leaf whose column is at least the cut to leaf ``k``.
    bins
        The bin of each leaf.
    """

    kind: Literal["tree"] = field(default="tree", init=False, repr=False)
    columns: tuple[str, ...]
    splits: tuple[tuple[int, str, float], ...]
    bins: Labels = field(repr=False)

    def __post_init__(self) -> None:
        splits = tuple(
            (as_integer(leaf, "a split's leaf", 0, at), column, as_number(cut, "a cut"))
            for at, (leaf, column, cut) in enumerate(self.splits)
        )
        names = [*self.columns, *(column for _, column, _ in splits)]
        if not all(isinstance(name, str) and name in self.columns for name in names):
            raise ContractError("each split must name one of the rule's columns")
        bins = as_labels(self.bins, len(splits) + 1, name="bins")[0].copy()
        self._set(columns=tuple(self.columns), splits=splits, bins=bins)

    @property
    def _cuts(self) -> Mapping[str, Floats]:
        return {
            column: np.unique(np.array([cut for _, own, cut in self.splits if own == column]))
            for column in self.columns
        }

    @property
    def _boxes(self) -> list[Box] | None:
        leaves = [dict.fromkeys(self.columns, (-np.inf, np.inf))]
        for leaf, column, cut in self.splits:
            low, high = leaves[leaf][column]
            leaves.append(leaves[leaf] | {column: (max(low, cut), high)})
            leaves[leaf][column] = low, min(high, cut)
        return [leaves[at] for at in np.argsort(self.bins)] if self.n_bins == len(leaves) else None

    def _label(self, rows: EventRows, index: Indices | None) -> Labels:
        values = {column: rows.finite(column, index) for column in self.columns}
        leaves = np.zeros(len(rows if index is None else index), np.int16)
        for new, (leaf, column, cut) in enumerate(self.splits, 1):
            leaves += np.int16(new - leaf) * ((leaves == leaf) & (values[column] >= cut))
        return self.bins.take(leaves)

    def _cpp(self, variables: Mapping[str, str]) -> Iterator[str]:
        yield "int leaf = 0;"
        for new, (leaf, column, cut) in enumerate(self.splits, 1):
            yield f"if (leaf == {leaf} && {variables[column]} >= {cut!r}) leaf = {new};"
        yield from cpp_text.array("int", "bins", self.bins)
        yield "const int bin = bins[leaf];"

    @classmethod
    def _from_dict(cls, saved: Mapping[str, Any]) -> Self:
        return cls(saved["columns"], saved["splits"], saved["bins"])
