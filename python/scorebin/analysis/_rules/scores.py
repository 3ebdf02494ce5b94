"""A rule on several observables, through a model of the score."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from scorebin import _core
from scorebin._base import cpp_text
from scorebin._base.arrays import packed, snapshot
from scorebin._base.edges import as_inner_edges, bin_of
from scorebin._base.input import as_labels, as_table
from scorebin._base.settings import as_integer, as_number
from scorebin._base.types import Floats, Indices, Labels
from scorebin._base.value import Value
from scorebin.analysis._rules.base import CellRule
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ContractError

Scaling = tuple[float, float, float | None, float, float]


@dataclass(frozen=True, repr=False, eq=False)
class Features(Value):
    """Functions of the observables: 1, each axis, products of two axes, hinges, and a network.

    Attributes
    ----------
    axes
        ``(low, high, log_shift, centre, scale)`` for each observable. It is clamped, replaced by
        ``log(x + log_shift)`` unless that is None, and standardised.
    products
        Pairs of axes.
    hinges
        ``(axis, knot)`` for each feature ``max(0, axis - knot)``.
    layers
        The weights of a network on the features above, as [output, 1 + input]. Each layer ends in
        ``x (1 + x / sqrt(1 + x^2)) / 2``, and the outputs of the last are further features.
    """

    axes: tuple[Scaling, ...]
    products: tuple[tuple[int, int], ...] = ()
    hinges: tuple[tuple[int, float], ...] = ()
    layers: tuple[Floats, ...] = ()

    def __post_init__(self) -> None:
        def axis(low: Any, high: Any, shift: Any, centre: Any, scale: Any) -> Scaling:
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
            layers=tuple(snapshot(as_table(layer, "a layer").values) for layer in self.layers),
        )
        n_inputs = [self._n_plain, *(1 + len(layer) for layer in self.layers)]
        if [layer.shape[1] for layer in self.layers] != n_inputs[:-1]:
            raise ContractError("the layers of the network do not fit together")

    @property
    def _n_plain(self) -> int:
        return 1 + len(self.axes) + len(self.products) + len(self.hinges)

    def __len__(self) -> int:
        return self._n_plain + (len(self.layers[-1]) if self.layers else 0)

    def _of(self, columns: Sequence[Floats]) -> Floats:
        return _core.score_features(self, columns).reshape(-1, len(self))


@dataclass(frozen=True, repr=False, eq=False)
class ScoreRule(CellRule):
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
    def _cuts(self) -> None:
        return None

    @property
    def _boxes(self) -> None:
        return None

    def _label(self, rows: EventRows, index: Indices | None) -> Labels:
        columns = [rows.finite(column, index) for column in self.columns]
        model = (self.features, self.logits, self.forms)
        if len(self.forms) > 1:
            return self.bins.take(_core.largest_form(*model, columns))
        return self.bins.take(bin_of(_core.score_forms(*model, columns), self.cuts))

    def _merged(self, bins: Indices) -> Self:
        if len(self.forms) > 1:
            return super()._merged(bins)
        merged = bins[self.bins].astype(np.int32)
        changes = np.diff(merged) != 0
        return replace(self, cuts=self.cuts[changes], bins=merged[np.r_[True, changes]])

    def _cpp(self, variables: Mapping[str, str]) -> Iterator[str]:
        yield from _cpp_features(self.features, [variables[column] for column in self.columns])
        yield from _cpp_forms(self)
        if len(self.forms) == 1:
            yield from cpp_text.locate("cell", "values[0]", self.cuts)
        else:
            yield "const int cell = int(std::max_element(values, std::end(values)) - values);"
        yield from cpp_text.array("int", "bins", self.bins)
        yield "const int bin = bins[cell];"

    @classmethod
    def _from_dict(cls, saved: Mapping[str, Any]) -> Self:
        features = Features(**saved["features"])
        arrays = (saved[name] for name in ("logits", "forms", "cuts", "bins"))
        return cls(saved["columns"], features, *arrays)

    def _summary(self) -> dict[str, object]:
        return {"columns": self.columns, "n_bins": self.n_bins}


def _cpp_features(features: Features, inputs: list[str]) -> Iterator[str]:
    for at, (low, high, shift, centre, scale) in enumerate(features.axes):
        value = f"std::min(std::max({inputs[at]}, {low!r}), {high!r})"
        if shift is not None:
            value = f"std::log({value} + {shift!r})"
        yield f"const double z{at} = ({value} - {centre!r}) / {scale!r};"
    terms = [
        "1.0",
        *(f"z{at}" for at in range(len(features.axes))),
        *(f"z{a}*z{b}" for a, b in features.products),
        *(f"std::max(z{at}-({knot!r}),0.0)" for at, knot in features.hinges),
    ]
    yield from cpp_text.braced(f"double features[{len(features)}]", terms)
    inputs_name = "features"
    for at, layer in enumerate(features.layers):
        (n_outputs, n_inputs), outputs = layer.shape, f"hidden{at}"
        yield from cpp_text.array("double", f"layer{at}", layer)
        yield from textwrap.dedent(f"""\
            double {outputs}[{n_outputs + 1}] = {{1.0}};
            for (int o = 0; o < {n_outputs}; ++o) {{
                double x = 0.0;
                for (int i = 0; i < {n_inputs}; ++i)
                    x += layer{at}[o * {n_inputs} + i] * {inputs_name}[i];
                {outputs}[o + 1] = 0.5 * x * (1.0 + x / std::sqrt(1.0 + x * x));
            }}
            """).splitlines()
        inputs_name = outputs
    if features.layers:
        yield f"std::copy({inputs_name} + 1, std::end({inputs_name}), features + {len(terms)});"


def _cpp_forms(rule: ScoreRule) -> Iterator[str]:
    n_forms, n_processes, n_features = rule.forms.shape
    yield from cpp_text.array("double", "logits", rule.logits)
    yield from cpp_text.array("double", "forms", rule.forms)
    yield from textwrap.dedent(f"""\
        double shares[{n_processes}] = {{}}, values[{n_forms}] = {{}}, total = 0.0;
        for (int p = 0; p < {n_processes}; ++p)
            for (int f = 0; f < {n_features}; ++f)
                shares[p] += logits[p * {n_features} + f] * features[f];
        const double largest = *std::max_element(shares, shares + {n_processes});
        for (double& share : shares) total += share = std::exp(share - largest);
        for (double& share : shares) share /= total;
        const double* form = forms;
        for (double& value : values)
            for (double share : shares)
                for (double feature : features) value += *form++ * (share * feature);
        """).splitlines()
