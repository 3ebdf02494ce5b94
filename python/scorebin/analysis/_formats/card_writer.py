"""Writing Combine datacards: those that were read with merged bins, or a new one."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scorebin._base.files import write_file
from scorebin._base.types import Indices
from scorebin._base.value import aligned
from scorebin.analysis._formats.card_reader import Cards
from scorebin.analysis._formats.card_shapes import ShapeFiles
from scorebin.analysis._formats.names import escaped
from scorebin.analysis._formats.root import Histogram, axis_of, numbered_axis, root_file
from scorebin.analysis._rules.base import EdgeAxis
from scorebin.errors import ContractError, RefusalError
from scorebin.likelihood._templates import Merger, Templates

_RULER = "-" * 80


def rewrite_cards(
    folder: Path, read: Cards, bins: Mapping[str, Indices], axes: Mapping[str, EdgeAxis]
) -> list[Path]:
    """The cards and their files keep their names and their places relative to each other.

    So only a line that gives an absolute path changes. Merging keeps every rate.
    """
    contents: dict[Path, dict[str, Histogram]] = {}
    with ShapeFiles(read.mass) as files:
        for channel, histograms in read.histograms.items():
            add, axis = (
                Merger(bins[channel]),
                axes.get(channel) or numbered_axis(bins[channel].max() + 1),
            )
            for location, varied in histograms.items():
                own = contents.setdefault(_absolute(location.file), {})
                for mass in files.masses(location) or [""]:
                    nominal, *others = (
                        one._replace(key=one.key.replace("$MASS", mass))
                        for one in (location, *varied)
                    )
                    _, yields, variances = files.histogram(nominal)
                    found = {
                        one.key: files.yields(one, len(yields)) for one in filter(files.has, others)
                    }
                    for key, values in {nominal.key: yields, **found}.items():
                        merged = Histogram(axis, add(values), add(variances))
                        if not np.array_equal(own.setdefault(key, merged).axis.edges, axis.edges):
                            raise RefusalError(
                                f"channels with different bins share the histogram {key!r}: give "
                                "each its own"
                            )
    sources = [*contents, *(_absolute(card.path) for card in read.cards)]
    root = Path(os.path.commonpath([path.parent for path in sources]))
    targets = {path: folder / path.relative_to(root) for path in sources}
    if clash := {path.resolve() for path in sources} & {
        path.resolve() for path in targets.values()
    }:
        raise ContractError(f"{min(clash)} is an input of the model: choose another folder")
    for path, histograms_of_file in contents.items():
        write_file(targets[path], root_file(histograms_of_file))
    written = []
    for card in read.cards:
        lines = list(card.lines)
        for line in card.shapes.values():
            if Path(file := line.words[3]).is_absolute():
                lines[line.number] = lines[line.number].replace(
                    file, os.path.relpath(file, _absolute(card.path).parent)
                )
        written.append(
            write_file(
                targets[_absolute(card.path)], "".join(lines).encode(errors="surrogateescape")
            )
        )
    return written


def _absolute(path: Path) -> Path:
    """Links are kept, as a card finds its files from where it appears to be."""
    return Path(os.path.normpath(path.absolute()))


def write_card(folder: Path, templates: Templates, axes: Mapping[str, EdgeAxis]) -> list[Path]:
    """One card, ``card.txt``, with its ``shapes.root``. Every channel must have observed counts."""
    names = [_word(parameter.name) for parameter in templates.parameters]
    channels = [channel for channel in templates.channels if channel.samples]
    # Combine takes a process without a positive total for an error.
    columns = [(c, sample) for c in channels for sample in c.samples if sample.yields.any()]
    is_shape = np.zeros(len(names), bool)
    for _, sample in columns:
        is_shape[sample.shapes.parameters] = True
    order = sorted(templates.processes, key=lambda process: process not in templates.signal)
    several = len(templates.interests) > 1 or templates.parameters[0].is_coupling
    histograms, effects, rates = {}, dict[int, list[str]](), []
    for place, (channel, sample) in enumerate(columns):
        where, stem = (
            f"{sample.process!r} in {channel.name!r}",
            f"{_word(channel.name)}/{_word(sample.process)}",
        )
        if (
            sample.bin_factors
            or len(set(sample.factors)) < len(sample.factors)
            or sample.yields.sum() <= 0
        ):
            raise RefusalError(
                "a datacard cannot hold a shapefactor, the square of a parameter or a total that "
                f"is not positive, as {where} has"
            )
        axis = axis_of(channel, axes)
        variances = sum(
            (e.variances for e in sample.errors if not e.is_fixed), np.zeros(channel.n_bins)
        )
        nominal = histograms[stem] = Histogram(axis, sample.yields, variances)
        for at, down, up in sample.sides():
            low, high = down.sum() / sample.yields.sum(), up.sum() / sample.yields.sum()
            if min(low, high) <= 0:
                raise RefusalError(
                    f"a datacard cannot hold {names[at]!r}, which leaves no yield of {where}"
                )
            effects.setdefault(at, ["-"] * len(columns))[place] = (
                "1" if is_shape[at] else f"{low:.12g}/{high:.12g}"
            )
            for side, yields in (("Down", down), ("Up", up)) if is_shape[at] else ():
                if (
                    histograms.setdefault(
                        f"{stem}_{names[at]}{side}", nominal._replace(yields=yields)
                    ).yields
                    is not yields
                ):
                    raise ContractError(
                        f"two histograms would be named {stem}_{names[at]}{side}: rename one"
                    )
        for at in sample.factors:
            if several or not templates.parameters[at].is_interest:
                rates.append((at, _word(channel.name), _word(sample.process)))
    for channel in channels:
        assert channel.observed is not None
        axis = axis_of(channel, axes)
        histograms[f"{_word(channel.name)}/data_obs"] = Histogram(
            axis, channel.observed, channel.observed
        )
    table = [
        ["bin", "", *(_word(channel.name) for channel, _ in columns)],
        ["process", "", *(_word(sample.process) for _, sample in columns)],
        [
            "process",
            "",
            *(str(order.index(s.process) + 1 - len(templates.signal)) for _, s in columns),
        ],
        ["rate", "", *["-1"] * len(columns)],
        *([names[at], "shape" if is_shape[at] else "lnN", *effects[at]] for at in sorted(effects)),
    ]
    rows = aligned(table)
    lines = [
        *(f"{name} *" for name in ("imax", "jmax", "kmax")),
        _RULER,
        "shapes * * shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        _RULER,
        " ".join(["bin", *(_word(channel.name) for channel in channels)]),
        " ".join(["observation", *["-1"] * len(channels)]),
        _RULER,
        *rows[:4],
        _RULER,
        *rows[4:],
        *_rate_lines(templates, names, rates, set(effects)),
        *(
            f"{_word(c.name)} autoMCStats 0 1"
            for c in channels
            if any(not e.is_fixed for s in c.samples for e in s.errors)
        ),
        *(
            f"{_word(name)} group = {' '.join(map(_word, own))}"
            for name, own in templates.groups.items()
        ),
    ]
    write_file(folder / "shapes.root", root_file(histograms))
    return [write_file(folder / "card.txt", "\n".join([*lines, ""]).encode())]


def _rate_lines(
    templates: Templates, names: list[str], rates: list[tuple[int, str, str]], others: set[int]
) -> list[str]:
    lines = []
    for at, channel, process in rates:
        one = templates.parameters[at]
        low, high = (min(max(end, -1e6), 1e6) for end in one.bounds)
        span = f" [{low:g},{high:g}]" if any(map(math.isfinite, one.bounds)) else ""
        lines.append(f"{names[at]} rateParam {channel} {process} {one.initial!r}{span}")
    for at in sorted({at for at, *_ in rates} | others):
        one = templates.parameters[at]
        if one.constraint and (
            one.constraint.is_poisson or (at in others and one.constraint.centre)
        ):
            raise RefusalError(f"a new datacard cannot hold the constraint on {one.name!r}")
        if one.constraint and at not in others:
            lines.append(f"{names[at]} param {one.constraint.centre!r} {one.constraint.width!r}")
        if one.is_fixed:
            lines.append(f"nuisance edit freeze {names[at]}")
    return lines


def _word(name: str) -> str:
    """A name that is one word of a card, is no number, and means nothing in RooFit's formulas."""
    word = escaped(name, r"[^A-Za-z0-9_]").replace("%", "_x")
    return word if word[0].isalpha() and word != "data_obs" else f"n{word}"
