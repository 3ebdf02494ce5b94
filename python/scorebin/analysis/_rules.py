"""The functions that put one channel's events into bins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import packed, snapshot
from scorebin._base.edges import as_inner_edges
from scorebin._base.input import as_labels, as_table
from scorebin._base.settings import as_integer, as_number
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin.analysis._rows import Index, Rows
from scorebin.errors import ContractError

Axis = tuple[float, float, float | None, float, float]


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

    def _label(self, columns: Sequence[Floats]) -> Labels:
        return _core.locate_cells(columns[0], self.edges[1:-1])

    def _merged(self, bins: NDArray[np.intp]) -> "EdgeRule":
        """Join runs of neighbouring bins."""
        return replace(self, edges=self.edges[np.r_[True, np.diff(bins) != 0, True]])


@dataclass(frozen=True, repr=False, eq=False)
class Features(Value):
    """Functions of the observables: 1, each axis, products of two axes, and hinges.

    Attributes
    ----------
    axes
        ``(low, high, log_shift, centre, scale)`` for each observable. It is clamped, replaced by
        ``log(x + log_shift)`` unless that is None, and standardised.
    products
        Pairs of axes.
    hinges
        ``(axis, knot)`` for each feature ``max(0, axis - knot)``.
    """

    axes: tuple[Axis, ...]
    products: tuple[tuple[int, int], ...] = ()
    hinges: tuple[tuple[int, float], ...] = ()

    def __post_init__(self) -> None:
        def axis(low: Any, high: Any, shift: Any, centre: Any, scale: Any) -> Axis:
            low = as_number(low, "an axis's lower end")
            return (
                low,
                as_number(high, "an axis's upper end", low),
                None if shift is None else as_number(shift, "an axis's shift", above=-low),
                as_number(centre, "an axis's centre"),
                as_number(scale, "an axis's scale", above=0),
            )

        def place(index: Any) -> int:
            return as_integer(index, "a feature's axis", 0, len(self.axes) - 1)

        self._set(
            axes=tuple(axis(*entry) for entry in self.axes),
            products=tuple((place(a), place(b)) for a, b in self.products),
            hinges=tuple((place(a), as_number(knot, "a knot")) for a, knot in self.hinges),
        )

    def __len__(self) -> int:
        return 1 + len(self.axes) + len(self.products) + len(self.hinges)

    def _of(self, columns: Sequence[Floats]) -> Floats:
        return _core.score_features(self, columns).reshape(-1, len(self))


@dataclass(frozen=True, repr=False, eq=False)
class ScoreRule(Value):
    """A rule on several observables, through a small model of the score.

    With features ``f`` and process shares ``p = softmax(logits @ f)``, form ``k`` has the value
    ``p @ forms[k] @ f``. One form is compared with ``cuts``; of several, the largest wins. That
    gives a cell, and ``bins[cell]`` is the bin.
    """

    kind: Literal["score"] = field(default="score", init=False, repr=False)
    columns: tuple[str, ...]
    features: Features = field(repr=False)
    logits: Floats = field(repr=False)
    forms: Floats = field(repr=False)
    cuts: Floats = field(repr=False)
    bins: Labels = field(repr=False)

    _derived: ClassVar[tuple[str, ...]] = ("n_bins",)

    def __post_init__(self) -> None:
        logits = as_table(self.logits, "logits").values
        forms = np.stack([as_table(form, "forms").values for form in self.forms])
        cuts = snapshot(as_inner_edges([-np.inf, *self.cuts, np.inf], "cuts"))
        n_cells = len(cuts) + 1 if len(forms) == 1 else len(forms)
        bins, _ = as_labels(self.bins, n_cells, name="bins")
        if (
            forms.shape[1:] != logits.shape
            or logits.shape[1] != len(self.features)
            or len(self.columns) != len(self.features.axes)
            or not all(isinstance(column, str) for column in self.columns)
        ):
            raise ContractError("the rule's columns, features, logits and forms do not agree")
        self._set(
            columns=tuple(self.columns),
            logits=snapshot(logits),
            forms=snapshot(packed(forms)),
            cuts=cuts,
            bins=bins.copy(),
        )

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return int(self.bins.max()) + 1

    def _label(self, columns: Sequence[Floats]) -> Labels:
        model = (self.features, self.logits, self.forms)
        if len(self.forms) > 1:
            return self.bins[_core.largest_form(*model, columns)]
        return self.bins[_core.locate_cells(_core.score_forms(*model, columns), self.cuts)]

    def _merged(self, bins: NDArray[np.intp]) -> "ScoreRule":
        merged = bins[self.bins].astype(np.int32)
        if len(self.forms) > 1:
            return replace(self, bins=merged)
        changes = np.diff(merged) != 0
        return replace(self, cuts=self.cuts[changes], bins=merged[np.r_[True, changes]])

    def _summary(self) -> dict[str, object]:
        return {"columns": self.columns, "n_bins": self.n_bins}


Rule = EdgeRule | ScoreRule
Rules = Mapping[str, Rule]
"""Each channel's rule. Bins are numbered through the channels in this order."""

SINGLE_BIN = EdgeRule(None, np.array([0.0, 1.0]))


def bin_channels(rules: Rules) -> NDArray[np.intp]:
    """Each bin's channel, as a place among the rules."""
    return np.repeat(np.arange(len(rules)), [rule.n_bins for rule in rules.values()])


def columns_of(rules: Rules) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for rule in rules.values() for column in rule.columns))


def bin_ranges(rules: Rules) -> dict[str, slice]:
    """The bins of each channel."""
    starts = np.cumsum([0, *(rule.n_bins for rule in rules.values())]).tolist()
    return dict(zip(rules, map(slice, starts, starts[1:]), strict=True))


def label_rows(rules: Rules, rows: Rows, in_channel: Callable[[str], Index | None]) -> Labels:
    """Each row's bin, or -1 if its channel has no rule."""
    labels = np.full(len(rows), -1, dtype=np.int32)
    for (channel, rule), bins in zip(rules.items(), bin_ranges(rules).values(), strict=True):
        index = in_channel(channel)
        if index is not None and not len(index):
            continue
        columns = [rows.finite(column, index) for column in rule.columns]
        own = rule._label(columns) if columns else 0
        labels[slice(None) if index is None else index] = own + bins.start
    return labels


def rule_from_dict(saved: Mapping[str, Any]) -> Rule:
    if saved["kind"] == "edges":
        return EdgeRule(saved["column"], np.array([float(edge) for edge in saved["edges"]]))
    if saved["kind"] != "score":
        raise ContractError(f"the kind of rule {saved['kind']!r:.40} is unknown")
    features = Features(*(saved["features"][name] for name in ("axes", "products", "hinges")))
    arrays = (saved[name] for name in ("logits", "forms", "cuts", "bins"))
    return ScoreRule(saved["columns"], features, *arrays)
