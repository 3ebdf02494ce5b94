"""Reading Combine datacards as templates."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scorebin._base.types import Floats
from scorebin.analysis._formats.card_shapes import Location, ShapeFiles
from scorebin.analysis._formats.card_text import Card, Column, Line
from scorebin.analysis._formats.root import Histogram, numbered_axis
from scorebin.analysis._rules.base import EdgeAxis
from scorebin.errors import ContractError
from scorebin.likelihood._templates import (
    Channel,
    Constraint,
    Convention,
    Norms,
    Parameter,
    ProcessTemplate,
    Shapes,
    SimulationError,
    Templates,
)

# Combine holds rates to their histograms, and drops a shape's normalisation, at this tolerance.
_TOLERANCE = 1e-3


class Cards(NamedTuple):
    """The cards that a model came from, and what it read of their files."""

    cards: tuple[Card, ...]
    mass: str | None
    histograms: dict[str, dict[Location, list[Location]]]
    """For each channel, each nominal histogram with its variations."""

    @property
    def files(self) -> frozenset[Path]:
        return frozenset(location.file for own in self.histograms.values() for location in own)


@dataclass
class _Entry:
    """A column of a card, while its nuisances are gathered."""

    column: Column
    nominal: Histogram
    varied: list[Location]
    factors: list[int] = field(default_factory=list)
    norms: dict[int, tuple[float, float]] = field(default_factory=dict)
    shapes: list[tuple[int, Floats, Floats, float]] = field(default_factory=list)
    morphings: set[str] = field(default_factory=set)
    scale: float = 1.0


def read_cards(
    paths: Sequence[Path], mass: str | None, strengths: Mapping[str, tuple[str, ...]] | None
) -> tuple[Templates, dict[str, EdgeAxis], Cards]:
    cards = tuple(map(Card.read, paths))
    signal = dict.fromkeys(c.process for card in cards for c in card.columns if c.is_signal)
    # Cards that use one name for different channels are told apart, as combineCards does.
    repeats = Counter(channel for card in cards for channel in card.channels)
    with ShapeFiles(mass) as files:
        reader = _Reader(files, strengths or {"r": tuple(signal)})
        for card in cards:
            reader.add(
                card, {c: f"{card.path.stem}_{c}" if repeats[c] > 1 else c for c in card.channels}
            )
    return reader.templates(), reader.axes, Cards(cards, mass, reader.histograms)


class _Reader:
    def __init__(self, files: ShapeFiles, strengths: Mapping[str, tuple[str, ...]]) -> None:
        self._files, self._strengths = files, strengths
        self._parameters = {
            name: Parameter(name, 1.0, None, is_interest=True) for name in strengths
        }
        self._kinds = dict.fromkeys(strengths, "strength")
        self._places = {name: at for at, name in enumerate(strengths)}
        self._constrained: list[tuple[Card, Line]] = []
        self._frozen: list[str] = []
        self._groups: dict[str, tuple[str, ...]] = {}
        self._channels: list[Channel] = []
        self.axes: dict[str, EdgeAxis] = {}
        self.histograms: dict[str, dict[Location, list[Location]]] = {}

    def templates(self) -> Templates:
        for card, line in self._constrained:
            self._constrain(card, line)
        for name, parameter in self._parameters.items():
            is_frozen = any(re.fullmatch(pattern, name) for pattern in self._frozen)
            self._parameters[name] = parameter._replace(is_fixed=is_frozen)
        processes = sorted({sample.process for c in self._channels for sample in c.samples})
        signal = tuple(p for p in processes if any(p in own for own in self._strengths.values()))
        for name, own in self._strengths.items():
            if not set(own) & set(processes):
                raise ContractError(f"the cards have no process for the strength {name!r}")
        groups = {
            name: tuple(n for n in own if n in self._places) for name, own in self._groups.items()
        }
        return Templates(
            tuple(self._parameters.values()),
            tuple(self._channels),
            tuple(processes),
            signal,
            groups,
        )

    def add(self, card: Card, names: Mapping[str, str]) -> None:
        for name in names.values():
            if self.histograms.setdefault(name, {}) or any(c.name == name for c in self._channels):
                raise ContractError(f"{card.path} repeats the channel {name!r}")
        entries = [self._entry(card, column, names[column.channel]) for column in card.columns]
        conventions = dict.fromkeys(names, Convention(False, is_cropped=True, is_normalised=True))
        seen = set()
        for line in card.nuisances:
            name, kind = line.words[0].removesuffix("[nofloat]"), [*line.words, ""][1]
            if kind in ("lnN", "gmN", "shape", "shapeN", "shape?"):
                if name in seen:
                    raise card.error(line, "repeats the name of an earlier nuisance")
                seen.add(name)
                self._add_nuisance(card, line, name, entries)
            elif kind == "rateParam":
                self._add_rate(card, line, entries)
            elif kind == "autoMCStats":
                threshold, counts_signal, *_ = (
                    card.number(line, word) for word in [*line.words[2:4], "0", "0"]
                )
                for channel in (c for c in names if fnmatchcase(c, name) and threshold >= 0):
                    conventions[channel] = Convention(
                        False, True, False, threshold, counts_signal > 0
                    )
            elif kind == "group" and line.words[2:3] in (["="], ["+="], ["-="]):
                known, given = self._groups.get(name, ()), line.words[3:]
                kept = [n for n in known if n not in given]
                self._groups[name] = tuple(kept if line.words[2] == "-=" else kept + given)
            elif kind == "param":
                self._constrained.append((card, line))
            elif line.words[:3] == ["nuisance", "edit", "freeze"] and len(line.words) > 3:
                self._frozen.append(line.words[3])
            elif kind != "flatParam":
                what = "nuisance edit" if name == "nuisance" else kind
                raise card.error(line, f"is of the kind {what!r}, which is not modelled")
        for channel, name in names.items():
            own = [entry for entry in entries if entry and entry.column.channel == channel]
            self._channels.append(self._channel(card, channel, name, own, conventions[channel]))

    def _entry(self, card: Card, column: Column, name: str) -> _Entry | None:
        if column.rate == 0:
            return None
        line, varied = card.shape_line(column.process, column.channel), list[Location]()
        if line is None:
            if column.rate < 0:
                raise ContractError(
                    f"{card.path} has no shape for {column.process!r}, whose rate is "
                    f"{column.rate:g}"
                )
            nominal = Histogram(numbered_axis(1), np.array([column.rate]), np.zeros(1))
        else:
            location = self._files.locate(card, line, column.channel, column.process)
            nominal, self.histograms[name][location] = self._files.histogram(location), varied
            total = nominal.yields.sum()
            # Among masses that share a card, the rate can be right for one at most.
            if (
                column.rate != -1
                and "$MASS" not in "".join(line.words[3:5])
                and abs(total - column.rate) > _TOLERANCE * abs(total)
            ):
                raise card.error(
                    line,
                    f"gives {column.process!r} {total:g} events, but its rate is {column.rate:g}",
                )
            if total == 0:
                return None
        factors = [self._places[s] for s, own in self._strengths.items() if column.process in own]
        return _Entry(column, nominal, varied, factors)

    def _place(self, card: Card, line: Line, parameter: Parameter, kind: str) -> int:
        name = parameter.name
        if self._kinds.setdefault(name, kind) != kind:
            raise card.error(line, f"has the name of an earlier {self._kinds[name]}")
        known = self._parameters.setdefault(name, parameter)
        if known.constraint != parameter.constraint:
            raise card.error(line, "disagrees with an earlier line of that name")
        # A range that is given once holds everywhere.
        (low, high), (lower, upper) = known.bounds, parameter.bounds
        self._parameters[name] = known._replace(bounds=(max(low, lower), min(high, upper)))
        return self._places.setdefault(name, len(self._places))

    def _add_nuisance(
        self, card: Card, line: Line, name: str, entries: list[_Entry | None]
    ) -> None:
        kind = line.words[1]
        words = line.words[3 if kind == "gmN" else 2 :]
        if len(words) < len(entries):
            raise card.error(line, f"needs {len(entries)} entries, one for each rate")
        if kind == "gmN":
            count = card.number(line, line.words[2])
            parameter = Parameter(
                name, count, Constraint(count, 1.0, is_poisson=True), (0.0, math.inf)
            )
        else:
            parameter = Parameter(name, bounds=(-7.0, 7.0) if kind == "lnN" else (-4.0, 4.0))
        place = self._place(card, line, parameter, "gmN" if kind == "gmN" else "lnN or shape")
        for at, (column, word) in enumerate(zip(card.columns, words, strict=False)):
            if not word.strip("-") or not any(
                sizes := [card.number(line, one) for one in word.split("/")]
            ):
                continue
            if (
                kind == "gmN"
                and entries[at] is None
                and not card.shape_line(column.process, column.channel)
            ):
                entries[at] = self._entry(card, column._replace(rate=1.0), "")
            if (entry := entries[at]) is None:
                continue
            if kind == "gmN":
                if (
                    abs(count * sizes[0] - column.rate) > 0.05 * column.rate + 1e-3
                    and column.rate != -1
                ):
                    raise card.error(
                        line,
                        f"gives {column.process!r} {count * sizes[0]:g} events, but its rate is "
                        f"{column.rate:g}",
                    )
                entry.factors.append(place)
                entry.scale = sizes[0] / entry.nominal.yields.sum()
            elif kind == "lnN" or not self._add_shape(card, line, name, entry, place, sizes[0]):
                if min(sizes) <= 0 or len(sizes) > 2:
                    raise card.error(
                        line, f"has {word!r}, which is not one or two positive factors"
                    )
                entry.norms[place] = (
                    (sizes[0], sizes[1]) if len(sizes) == 2 else (1 / sizes[0], sizes[0])
                )

    def _add_shape(
        self, card: Card, line: Line, name: str, entry: _Entry, place: int, scale: float
    ) -> bool:
        """Combine morphs the normalised shapes, and takes their totals as a factor."""
        column, nominal, kind = entry.column, entry.nominal.yields, line.words[1]
        source = card.shape_line(column.process, column.channel)
        if kind == "shape?" and (source is None or len(source.words) < 6):
            return False
        if source is None:
            raise card.error(line, f"varies {column.process!r}, which has no histogram")
        locations = [
            self._files.locate(card, source, *column[:2], name + side) for side in ("Down", "Up")
        ]
        if kind == "shape?" and not any(map(self._files.has, locations)):
            return False
        entry.varied += locations
        down, up = (self._files.yields(location, len(nominal)) for location in locations)
        low, high = down.sum() / nominal.sum(), up.sum() / nominal.sum()
        if not (low > 0 and high > 0):
            raise card.error(
                line, f"leaves {column.process!r} in {column.channel!r} without a positive yield"
            )
        entry.shapes.append((place, down / low - nominal, up / high - nominal, scale))
        entry.morphings.add(kind.rstrip("?"))
        if len(entry.morphings) > 1:
            raise card.error(line, f"mixes shape and shapeN in {column.process!r}")
        if max(abs(low - 1), abs(high - 1)) >= _TOLERANCE:
            entry.norms[place] = low**scale, high**scale
        return True

    def _add_rate(self, card: Card, line: Line, entries: list[_Entry | None]) -> None:
        if len(line.words) < 5 or not re.fullmatch(r"[-+.\deE]+", line.words[4]):
            raise card.error(
                line, "is a formula or comes from a file, but only plain rateParams are modelled"
            )
        name, _, channel, process, initial = line.words[:5]
        parameter = Parameter(name, card.number(line, initial), None, _range(card, line, 5))
        place = self._place(card, line, parameter, "rateParam")
        for entry in filter(None, entries):
            is_scaled = fnmatchcase(entry.column.channel, channel) and fnmatchcase(
                entry.column.process, process
            )
            if is_scaled and place not in entry.factors:
                entry.factors.append(place)

    def _constrain(self, card: Card, line: Line) -> None:
        name = line.words[0]
        if self._kinds.get(name) != "rateParam" or len(line.words) < 4 or "/" in line.words[3]:
            raise card.error(line, "is modelled only as a symmetric constraint on a rateParam")
        centre, width = (card.number(line, word) for word in line.words[2:4])
        known, (low, high) = self._parameters[name], _range(card, line, 4)
        bounds = max(low, known.bounds[0]), min(high, known.bounds[1])
        self._parameters[name] = known._replace(
            initial=centre, constraint=Constraint(centre, width), bounds=bounds
        )

    def _channel(
        self, card: Card, channel: str, name: str, entries: list[_Entry], convention: Convention
    ) -> Channel:
        if not entries:
            raise ContractError(f"{card.path} has no process with a rate in {channel!r}")
        axis = self.axes[name] = entries[0].nominal.axis._replace(column="x")
        n_bins, count = len(axis.edges) - 1, card.observations.get(channel)
        observed = None if count is None or count < 0 else np.array([count])
        if line := card.shape_line("data_obs", channel):
            location = self._files.locate(card, line, channel, "data_obs")
            if observed is not None or self._files.has(location):
                observed, self.histograms[name][location] = self._files.yields(location, n_bins), []
                if (
                    count not in (None, -1)
                    and abs(observed.sum() - (count or 0)) > _TOLERANCE * observed.sum()
                ):
                    raise card.error(
                        line, f"gives {observed.sum():g} observed events, but the card has {count}"
                    )
        if any(len(entry.nominal.yields) != n_bins for entry in entries) or (
            observed is not None and len(observed) != n_bins
        ):
            raise ContractError(f"{card.path}: the histograms of {channel!r} differ in their bins")
        samples = []
        for entry in entries:
            scale, (_, yields, variances) = entry.scale, entry.nominal
            error = SimulationError(
                f"staterror_{name}",
                "added",
                scale**2 * variances,
                is_fixed=convention.poisson_up_to < 0,
            )
            norms = Norms.of([(at, *sides, math.nan) for at, sides in entry.norms.items()])
            shapes = Shapes.of(
                [(at, scale * down, scale * up, size) for at, down, up, size in entry.shapes],
                n_bins,
            )
            samples.append(
                ProcessTemplate(
                    entry.column.process,
                    scale * yields,
                    norms,
                    shapes,
                    tuple(entry.factors),
                    (error,),
                    is_logarithmic="shapeN" in entry.morphings,
                )
            )
        return Channel(name, n_bins, tuple(samples), observed, convention)


def _range(card: Card, line: Line, start: int) -> tuple[float, float]:
    if not (text := "".join(line.words[start:])):
        return -math.inf, math.inf
    if not (match := re.fullmatch(r"\[(.+),(.+)\]", text)):
        raise card.error(line, f"ends in {text!r:.40}, which is not a range")
    return card.number(line, match[1]), card.number(line, match[2])
