"""A binning as a C++ function that needs only the standard library."""

import json
import re

from scorebin.analysis._rules.base import Rules, bin_ranges, columns_of
from scorebin.analysis._rules.cpp_text import indented, literal
from scorebin.errors import ContractError

_RESERVED = frozenset(
    re.findall(
        r"\w+",
        """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
    char16_t char32_t class co_await co_return co_yield compl concept const const_cast consteval
    constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
    export extern false float for friend goto if inline int long main mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast std
    struct switch template this thread_local throw true try typedef typeid typename union unsigned
    using virtual void volatile wchar_t while xor xor_eq""",
    )
)


def function(name: str, rules: Rules, has_channels: bool) -> str:
    if (
        not isinstance(name, str)
        or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        or name in _RESERVED
    ):
        raise ContractError(f"name must be a C++ identifier, not {name!r:.40}")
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
        *indented([*body, *["return -1;"] * has_channels]),
        "}",
    ]
    return "\n".join(lines) + "\n"
