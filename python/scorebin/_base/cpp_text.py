"""Pieces of C++ source."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from scorebin.errors import ContractError

INCLUDES = [f"#include <{name}>" for name in ("algorithm", "cmath", "cstring", "iterator")]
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


def identifier(name: str) -> str:
    if (
        not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII))
        or name in _RESERVED
    ):
        raise ContractError(f"name must be a C++ identifier, not {name!r:.40}")
    return name


def locate(name: str, value: str, cuts: Any) -> Iterator[str]:
    """Declare ``name`` as the number of cuts at or below a value."""
    if not len(cuts):
        yield f"const int {name} = 0;"
        return
    table = f"{name}_cuts"
    yield from array("double", table, cuts)
    above = f"std::upper_bound({table}, std::end({table}), {value})"
    yield f"const int {name} = int({above} - {table});"


def array(kind: str, name: str, values: Any) -> Iterator[str]:
    return braced(f"static const {kind} {name}[]", map(repr, np.ravel(values).tolist()))


def braced(declaration: str, entries: Iterable[str]) -> Iterator[str]:
    yield f"{declaration} = {{"
    yield from indented(
        textwrap.wrap(", ".join(entries), 88, break_on_hyphens=False, break_long_words=False)
    )
    yield "};"


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def literal(text: str) -> str:
    """A string literal in which anything but plain letters is an octal escape."""
    plain = re.compile(r"[\w +.-]", re.ASCII)
    escaped = (chr(b) if plain.fullmatch(chr(b)) else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(escaped)}"'
