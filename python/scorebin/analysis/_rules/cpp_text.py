"""Pieces of C++ source."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np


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
