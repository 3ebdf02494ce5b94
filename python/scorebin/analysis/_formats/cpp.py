"""A binning as a C++ function that needs only the standard library."""

import json
import re

from scorebin._base.cpp_text import INCLUDES, identifier, indented, literal
from scorebin.analysis._rules.base import Rules, bin_ranges, columns_of


def function(name: str, rules: Rules, has_channels: bool) -> str:
    # A column's name may be a keyword or a macro, or no identifier at all.
    variables = {
        column: "_".join([f"x{at}", *re.findall(r"[A-Za-z0-9]+", column)])
        for at, column in enumerate(columns_of(rules))
    }
    texts = {c for rule in rules.values() for c, cuts in (rule._cuts or {}).items() if cuts is None}
    body = []
    for (channel, rule), bins in zip(rules.items(), bin_ranges(rules).values(), strict=True):
        lines = [
            *(
                f"if (!std::isfinite({variables[c]})) return -1;"
                for c in rule.columns
                if c not in texts
            ),
            *rule._cpp(variables),
            f"return {bins.start} + bin;",
        ]
        if has_channels:
            lines = [
                f"if (std::strcmp(channel, {literal(channel)}) == 0) {{",
                *indented(lines),
                "}",
            ]
        body += lines
    parameters = ["const char* channel"] * has_channels + [
        f"{'const char*' if column in texts else 'double'} {v}" for column, v in variables.items()
    ]
    n_bins = sum(rule.n_bins for rule in rules.values())
    lines = [
        *INCLUDES,
        "",
        f"// Made by scorebin: an event's bin, 0 to {n_bins - 1}, or -1 for input that has none.",
        *(
            f"//   {variable}: the column {json.dumps(column)}"
            for column, variable in variables.items()
        ),
        f"inline int {identifier(name)}({', '.join(parameters)}) {{",
        *indented([*body, *["return -1;"] * has_channels]),
        "}",
    ]
    return "\n".join(lines) + "\n"
