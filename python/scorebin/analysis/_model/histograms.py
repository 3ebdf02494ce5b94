"""From a user's histograms to each channel's sums."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from scorebin._base.types import Floats
from scorebin.analysis._formats.histograms import (
    Axis,
    Flow,
    Nested,
    common_axes,
    read_histogram,
)
from scorebin.analysis._model.declaration import Declaration, Interests, check_known
from scorebin.analysis._model.groups import Counts
from scorebin.analysis._model.sums import Sums, roughness_noise, smooth_variations
from scorebin.analysis._model.systematics import ColumnVariation, Systematic, WeightVariation
from scorebin.analysis._model.varied import Varied
from scorebin.analysis._rules.base import SINGLE_CHANNEL
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError


class Histograms(NamedTuple):
    declared: Declaration
    axes: dict[str, tuple[Axis, ...]]
    sums: dict[str, Sums]
    raw: dict[str, Sums]
    flow: dict[str, float]
    observed: dict[str, Floats]


def read_histograms(
    histograms: Any,
    observed: Any,
    interests: Interests,
    systematics: tuple[Systematic, ...],
    flow: Flow,
) -> Histograms:
    nominal = _nested(histograms, "histograms", flow)
    processes = tuple(sorted({name for own in nominal.values() for name in own}))
    for item in systematics:
        if isinstance(item, WeightVariation | ColumnVariation) or isinstance(
            getattr(item, "members", None), str
        ):
            raise ContractError(
                f"histograms have no columns: give {item.name!r} histograms, as in a "
                "SampleVariation"
            )
    declared = Declaration(processes, tuple(nominal), interests, systematics)
    layers = {"histograms": nominal, **_members(declared, flow)}
    data = {}
    if observed is not None:
        by_channel = observed if isinstance(observed, dict) else {SINGLE_CHANNEL: observed}
        data = {as_text(c): read_histogram(one, "observed", flow) for c, one in by_channel.items()}
        if data.keys() != nominal.keys():
            raise ContractError(f"observed must have the channels {list(nominal)}")

    found = Histograms(declared, {}, {}, {}, dict.fromkeys(processes, 0.0), {})
    random, varied = (
        np.random.default_rng(0),
        Varied(np.ones((len(layers) - 1, len(processes)), bool)),
    )
    for channel in nominal:
        own = {
            f"{title}[{p!r}]": one
            for title, layer in layers.items()
            for p, one in layer.get(channel, {}).items()
        }
        axes = found.axes[channel] = common_axes(
            own | ({"observed": data[channel]} if data else {})
        )
        if not 1 <= len(axes) <= 2:
            raise ContractError(
                f"the histograms must have one axis or two, not {len(axes)}: select the others, or "
                "use BinnedModel.from_hist"
            )
        yields, variances = _tables(layers, channel, axes, processes)
        shifts, squares = (
            one.swapaxes(1, 2)[varied.mask] for one in (yields[1:] - yields[0], variances[1:])
        )
        sums = Sums.raw(Counts.dealt(yields[0], variances[0], random), varied, shifts)
        noise = roughness_noise(yields[0], variances[0], shifts, squares)
        # Only along one ordered axis do neighbours say something about each other.
        is_ordered = len(axes) == 1 and not isinstance(axes[0].marks, tuple)
        found.sums[channel] = sums
        if is_ordered:
            found.sums[channel] = smooth_variations(sums, declared.pairs, noise, declared.is_signal)
        for process, one in nominal[channel].items():
            found.flow[process] += float(one.flow.sum())
        if data:
            found.observed[channel] = data[channel].on(axes, "observed").yields.ravel()
        found.raw[channel] = sums
    declared.check_totals(found.raw)
    return found


def _members(declared: Declaration, flow: Flow) -> dict[str, Nested]:
    """The histograms of each member of each variation."""
    layers = {}
    for item, places in declared.variations:
        held = []
        for at, (member, given) in enumerate(item._members.items(), places.start):
            title = f"the {member} of {item.name!r}"
            layer = _nested(given, title, flow)
            check_known(layer, declared.channels, title, "channel")
            for own in layer.values():
                check_known(own, declared.processes, title, "process")
            layer = {
                c: {p: one for p, one in own.items() if p in (item.processes or own)}
                for c, own in layer.items()
            }
            layers[title + " " * (title in layers) * at] = layer
            held.append({(c, p) for c, own in layer.items() for p in own})
        if any(one != held[0] for one in held):
            raise ContractError(f"the sides of {item.name!r} must hold the same histograms")
    return layers


def _tables(
    layers: Mapping[str, Nested], channel: str, axes: tuple[Axis, ...], processes: tuple[str, ...]
) -> tuple[Floats, Floats]:
    """Yields and variances as [layer, cell, process]. What a variation lacks is nominal."""
    tables = np.zeros((2, len(layers), int(np.prod([axis.size for axis in axes])), len(processes)))
    for at, (title, layer) in enumerate(layers.items()):
        tables[:, at] = tables[:, 0]
        for process, one in layer.get(channel, {}).items():
            name, place = f"{title}[{process!r}]", processes.index(process)
            _, yields, variances, _ = one.on(axes, name)
            tables[0, at, :, place] = yields.ravel()
            if variances is not None:
                tables[1, at, :, place] = variances.ravel()
            elif not at:
                raise ContractError(
                    f"{name} does not know its sums of squared weights: fill it with Weight "
                    "storage or after Sumw2(), or pass (yields, edges, variances)"
                )
    return tables[0], tables[1]


def _nested(histograms: Any, title: str, flow: Flow) -> Nested:
    if not isinstance(histograms, Mapping) or not histograms:
        raise TypeError(
            f"{title} must be a dict of histograms by process, or by channel and process"
        )
    is_nested = all(isinstance(entry, dict) for entry in histograms.values())
    nested: Mapping[Any, Mapping[Any, Any]] = (
        histograms if is_nested else {SINGLE_CHANNEL: histograms}
    )
    return {
        as_text(c): {
            as_text(p): read_histogram(one, f"{title}[{p!r}]", flow) for p, one in own.items()
        }
        for c, own in nested.items()
    }
