"""Bins as plain cuts: a table for a paper, and selections for ROOT and pandas."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from scorebin._base.value import Tabular
from scorebin.analysis._rules.base import Box, Rules, columns_of
from scorebin.errors import ContractError

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


@dataclass(frozen=True, repr=False, eq=False)
class Cuts(Tabular):
    """Each bin's cuts. It prints as a table, with every cut exact.

    Attributes
    ----------
    channels, ranges
        Each bin's channel, and for each column its range ``low <= value < high``.
    """

    channel_column: str | None
    columns: tuple[str, ...]
    channels: tuple[str, ...]
    ranges: tuple[Box, ...]

    @classmethod
    def of(cls, rules: Rules, channel_column: str | None) -> Self:
        if any(rule._boxes is None for rule in rules.values()):
            raise ContractError('these bins are not plain cuts: ask for shape="tree" or "grid"')
        channels, ranges = zip(
            *((c, box) for c, rule in rules.items() for box in rule._boxes or ()), strict=True
        )
        return cls(channel_column, columns_of(rules), channels, ranges)

    def to_root(self) -> list[str]:
        """Return each bin's selection, for ``RDataFrame.Filter`` or ``TTree.Draw``."""

        def branch(name: str) -> str:
            if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", name, re.ASCII):
                raise ContractError(f"{name!r} is not the name of a ROOT branch")
            return name

        return [
            " && ".join(own) or "1"
            for own in self._conditions(branch, lambda text: json.dumps(text, ensure_ascii=False))
        ]

    def to_pandas(self) -> list[str]:
        """Return each bin's selection, for ``DataFrame.query``."""

        def quoted(name: str) -> str:
            if re.search(r"[`\n\r]", name):
                raise ContractError(f"a query cannot name the column {name!r}")
            return f"`{name}`"

        return [" and ".join(own) or "index == index" for own in self._conditions(quoted, repr)]

    def to_latex(self) -> str:
        """Return the table as a LaTeX ``tabular``."""

        def plain(text: str) -> str:
            return re.sub(r"[\\~^<>|&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), text)

        (header, *rows), first = self._cells(), -len(self.columns)
        lines = [
            list(map(plain, header)),
            *(
                [
                    *map(plain, row[:first]),
                    *(f"${one}$".replace("≥", r"\geq") if one else "" for one in row[first:]),
                ]
                for row in rows
            ),
        ]
        head, *body = (" & ".join(line) + r" \\" for line in lines)
        return "\n".join(
            [rf"\begin{{tabular}}{{{'l' * len(header)}}}", head, r"\hline", *body, r"\end{tabular}"]
        )

    def _conditions(
        self, name_of: Callable[[str], str], literal: Callable[[str], str]
    ) -> Iterator[list[str]]:
        for channel, box in zip(self.channels, self.ranges, strict=True):
            # A channel's name is text, but its column may hold numbers.
            value = channel if re.fullmatch(r"0|-?[1-9]\d*", channel) else literal(channel)
            yield [
                *([f"{name_of(self.channel_column)} == {value}"] if self.channel_column else []),
                *(
                    f"{name_of(column)} {sign} {end!r}"
                    for column, ends in box.items()
                    for sign, end in zip((">=", "<"), ends, strict=True)
                    if math.isfinite(end)
                ),
            ]

    def _cells(self) -> list[list[str]]:
        has_channels = len(set(self.channels)) > 1
        cells = [["bin", *["channel"] * has_channels, *self.columns]]
        for at, (channel, box) in enumerate(zip(self.channels, self.ranges, strict=True)):
            ranges = (_range(*box.get(column, (-math.inf, math.inf))) for column in self.columns)
            cells.append([str(at), *[channel] * has_channels, *ranges])
        return cells


def _range(low: float, high: float) -> str:
    start, end = (repr(one).removesuffix(".0") for one in (low, high))
    if math.isinf(high):
        return "" if math.isinf(low) else f"≥ {start}"
    return f"< {end}" if math.isinf(low) else f"[{start}, {end})"
