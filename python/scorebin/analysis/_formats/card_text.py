"""The text of a Combine datacard."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scorebin.errors import ContractError


class Column(NamedTuple):
    channel: str
    process: str
    is_signal: bool
    rate: float


class Line(NamedTuple):
    number: int
    words: list[str]


@dataclass
class Card:
    path: Path
    lines: list[str]
    columns: list[Column] = field(default_factory=list)
    observations: dict[str, float] = field(default_factory=dict)
    shapes: dict[tuple[str, str], Line] = field(default_factory=dict)
    """By process and channel, either of which may be ``*``."""
    nuisances: list[Line] = field(default_factory=list)
    """Every line after the rates."""

    @classmethod
    def read(cls, path: Path) -> "Card":
        # Bytes that are not UTF-8, as in an old comment, are written back as they were.
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            card = cls(path, file.readlines())
        table: dict[str, list[Line]] = {}
        for number, text in enumerate(card.lines):
            line = Line(number, text.partition("#")[0].split())
            if not line.words or line.words[0].startswith("--") or line.words == ["-"]:
                continue
            if "rate" in table:
                card.nuisances.append(line)
            elif line.words[0] == "shapes":
                if len(line.words) < 4:
                    raise card.error(line, "needs a process, a channel and a file")
                if card.shapes.setdefault((line.words[1], line.words[2]), line) is not line:
                    raise card.error(line, "repeats an earlier one's process and channel")
            else:
                table.setdefault(line.words[0].lower(), []).append(line)
        card._read_table(table)
        return card

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys(column.channel for column in self.columns))

    def shape_line(self, process: str, channel: str) -> Line | None:
        keys = (process, channel), ("*", channel), (process, "*"), ("*", "*")
        line = next((self.shapes[key] for key in keys if key in self.shapes), None)
        return None if line is None or line.words[3] == "FAKE" else line

    def error(self, line: Line, cause: str) -> ContractError:
        start = " ".join(line.words[:2])
        return ContractError(f"{self.path}, line {line.number + 1} ({start} ...) {cause}")

    def number(self, line: Line, word: str) -> float:
        if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", word):
            raise self.error(line, f"has {word!r:.40} where a number belongs")
        return float(word)

    def _read_table(self, table: dict[str, list[Line]]) -> None:
        if not ("bin" in table and len(table.get("process", ())) == 2 and "rate" in table):
            raise ContractError(
                f"{self.path} is not a datacard: it needs a bin line, two process lines and a rate "
                "line"
            )
        bins, (names, numbers), rates = table["bin"][-1], table["process"], table["rate"][0]
        if all(re.fullmatch(r"-?\d+", word) for word in names.words[1:]):
            names, numbers = numbers, names
        for line in (names, numbers, rates):
            if len(line.words) != len(bins.words):
                raise self.error(line, f"needs {len(bins.words) - 1} entries, as its bin line has")
        seen = set()
        for channel, process, number, rate in list(
            zip(bins.words, names.words, numbers.words, rates.words, strict=True)
        )[1:]:
            if (channel, process) in seen:
                raise self.error(names, f"has {process!r} twice in {channel!r}")
            seen.add((channel, process))
            self.columns.append(
                Column(
                    channel, process, self.number(numbers, number) <= 0, self.number(rates, rate)
                )
            )
        for line in table.get("observation", ()):
            channels = table["bin"][0].words[1:] if len(table["bin"]) > 1 else self.channels
            if len(line.words) - 1 != len(channels) or set(channels) != set(self.channels):
                raise self.error(line, "needs one entry for each channel of the rates")
            self.observations = {
                c: self.number(line, word) for c, word in zip(channels, line.words[1:], strict=True)
            }
