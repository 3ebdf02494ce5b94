"""What every kind of rule can do, and the rules of all channels together."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from scorebin._base.types import Floats, Indices, Labels
from scorebin._base.value import Value
from scorebin.analysis._tables.rows import EventRows

SINGLE_CHANNEL = "main"
"""The name of the channel in a model that names none."""


class EdgeAxis(NamedTuple):
    column: str
    edges: Floats


Box = Mapping[str, tuple[float, float]]
"""The range of each observable, from its lower end to just below its upper one."""


class Rule(Protocol):
    """A function that puts one channel's events into bins."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The observables that it reads."""

    @property
    def n_bins(self) -> int: ...

    @property
    def _axis(self) -> EdgeAxis | None:
        """The edges, if the bins are intervals of one observable."""

    @property
    def _cuts(self) -> Mapping[str, Floats | None] | None:
        """For each column, the values at which the bin can change, or None if it holds text.

        It is None altogether if the boundaries do not follow the axes.
        """

    @property
    def _boxes(self) -> list[Box] | None:
        """Each bin's cuts, if all bins are plain cuts."""

    def _label(self, rows: EventRows, index: Indices | None) -> Labels:
        """The bins of some rows, or of all."""

    def _merged(self, bins: Indices) -> Self:
        """The rule that puts each of these bins into ``bins[old]``."""

    def _cpp(self, variables: Mapping[str, str]) -> Iterator[str]:
        """C++ statements that set ``bin`` from valid input, or return -1."""

    def to_dict(self) -> dict[str, Any]: ...


class CellRule(Value):
    """The base of the rules that find an event's cell, and then look its bin up in ``bins``."""

    bins: Labels

    _derived: ClassVar[tuple[str, ...]] = ("n_bins",)

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return int(self.bins.max()) + 1

    @property
    def _axis(self) -> None:
        return None

    def _merged(self, bins: Indices) -> Self:
        return replace(self, bins=bins[self.bins].astype(np.int32))


Rules = Mapping[str, Rule]
"""Each channel's rule. Bins are numbered through the channels in this order."""


def bin_channels(rules: Rules) -> Indices:
    """Each bin's channel, as a place among the rules."""
    return np.repeat(np.arange(len(rules)), np.array([one.n_bins for one in rules.values()], int))


def bin_widths(rules: Rules) -> Floats:
    """Each bin's width; for cuts on several observables, the least."""

    def widths(rule: Rule) -> Iterable[float]:
        if axis := rule._axis:
            return np.diff(axis.edges)
        boxes = rule._boxes or [{}] * rule.n_bins
        return [min((high - low for low, high in box.values()), default=np.inf) for box in boxes]

    return np.concatenate([np.fromiter(widths(rule), float) for rule in rules.values()])


def within(fine: Floats, coarse: Floats) -> Indices:
    """The coarse bin of each fine one."""
    return np.searchsorted(coarse[1:-1], np.append(-np.inf, fine[1:-1]), "right")


def intervals(edges: Floats) -> list[tuple[float, float]]:
    """The bins of some edges, of which the outer two hold all overflow."""
    return list(pairwise([-np.inf, *edges[1:-1].tolist(), np.inf]))


def columns_of(rules: Rules) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for rule in rules.values() for column in rule.columns))


def bin_ranges(rules: Rules) -> dict[str, slice]:
    """The bins of each channel."""
    starts = np.cumsum([0, *(rule.n_bins for rule in rules.values())]).tolist()
    return dict(zip(rules, map(slice, starts, starts[1:]), strict=True))


def label_rows(
    rules: Rules, rows: EventRows, in_channel: Callable[[str], Indices | None]
) -> Labels:
    """Each row's bin, or -1 if its channel has no rule."""
    labels = np.full(len(rows), -1, dtype=np.int32)
    for channel, bins in bin_ranges(rules).items():
        index = in_channel(channel)
        if index is None:
            return np.asarray(rules[channel]._label(rows, None) + bins.start)
        if len(index):
            labels[index] = rules[channel]._label(rows, index) + bins.start
    return labels


def edge_texts(edges: Floats) -> list[str]:
    """Edges with four digits, or as many as it takes to tell them apart."""
    for digits in range(4, 18):
        texts = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    return texts
