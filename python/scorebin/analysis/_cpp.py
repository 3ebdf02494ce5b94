"""A binning as a C++ function that needs only the standard library."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from scorebin.analysis._rules import EdgeRule, Rule, Rules, ScoreRule, bin_ranges, columns_of
from scorebin.errors import ContractError


def function(name: str, rules: Rules, has_channels: bool) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ContractError(f"name must be a C++ identifier, not {name!r:.40}")
    # A column's name may be a keyword or a macro, or no identifier at all.
    variables = {
        column: "_".join([f"x{at}", *re.findall(r"[A-Za-z0-9]+", column)])
        for at, column in enumerate(columns_of(rules))
    }
    body = []
    for (channel, rule), bins in zip(rules.items(), bin_ranges(rules).values(), strict=True):
        lines = list(_statements(rule, variables, bins.start))
        if has_channels:
            lines = [f"if (std::strcmp(channel, {_text(channel)}) == 0) {{", *_indented(lines), "}"]
        body += lines
    parameters = ["const char* channel"] * has_channels + [
        f"double {v}" for v in variables.values()
    ]
    n_bins = sum(rule.n_bins for rule in rules.values())
    lines = [
        "#include <algorithm>",
        "#include <cmath>",
        "#include <cstring>",
        "#include <iterator>",
        "",
        f"// Made by scorebin: an event's bin, 0 to {n_bins - 1}, or -1 for input that has none.",
        *(
            f"//   {variable}: the column {json.dumps(column)}"
            for column, variable in variables.items()
        ),
        f"inline int {name}({', '.join(parameters)}) {{",
        *_indented([*body, *["return -1;"] * has_channels]),
        "}",
    ]
    return "\n".join(lines) + "\n"


def _statements(rule: Rule, variables: Mapping[str, str], first_bin: int) -> Iterator[str]:
    inputs = [variables[column] for column in rule.columns]
    for variable in inputs:
        yield f"if (!std::isfinite({variable})) return -1;"
    if rule.n_bins == 1:
        yield f"return {first_bin};"
    elif isinstance(rule, EdgeRule):
        yield from _locate(inputs[0], rule.edges[1:-1])
        yield f"return {first_bin} + cell;"
    else:
        yield from _features(rule, inputs)
        yield from _forms(rule)
        if len(rule.forms) == 1:
            yield from _locate("values[0]", rule.cuts)
        else:
            yield "const int cell = int(std::max_element(values, std::end(values)) - values);"
        yield from _array("int", "bins", rule.bins + first_bin)
        yield "return bins[cell];"


def _locate(value: str, cuts: Any) -> Iterator[str]:
    yield from _array("double", "cuts", cuts)
    yield f"const int cell = int(std::upper_bound(cuts, cuts + {len(cuts)}, {value}) - cuts);"


def _features(rule: ScoreRule, inputs: list[str]) -> Iterator[str]:
    features = rule.features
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
    yield from _braced("const double features[]", terms)


def _forms(rule: ScoreRule) -> Iterator[str]:
    n_forms, n_processes, n_features = rule.forms.shape
    yield from _array("double", "logits", rule.logits)
    yield from _array("double", "forms", rule.forms)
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


def _array(kind: str, name: str, values: Any) -> Iterator[str]:
    return _braced(f"static const {kind} {name}[]", map(repr, np.ravel(values).tolist()))


def _braced(declaration: str, entries: Iterable[str]) -> Iterator[str]:
    yield f"{declaration} = {{"
    yield from _indented(
        textwrap.wrap(", ".join(entries), 88, break_on_hyphens=False, break_long_words=False)
    )
    yield "};"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _text(text: str) -> str:
    """A string literal in which anything but plain letters is an octal escape."""
    plain = re.compile(r"[\w +.-]", re.ASCII)
    escaped = (chr(b) if plain.fullmatch(chr(b)) else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(escaped)}"'
