"""Templates as a HistFactory workspace."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scorebin.analysis._formats.names import avoiding, escaped
from scorebin.analysis._formats.pyhf_reader import Measurements
from scorebin.errors import RefusalError
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Linearised
from scorebin.likelihood._templates import Channel, ProcessTemplate, Templates

Json = dict[str, Any]


def write_workspace(templates: Templates, given: Measurements | None) -> Json:
    """Every channel must have observed counts. A workspace that was read keeps its names."""

    def rename(name: str) -> str:
        """A slash would break pyhf's paths into the workspace, and the file names of its XML."""
        return name if given else escaped(name, "/")

    filled = [channel for channel in templates.channels if channel.samples]
    reserved = (
        ()
        if given
        else (
            "lumi",
            "Lumi",
            *(rename(e.name) for c in filled for s in c.samples for e in s.errors),
        )
    )
    names = avoiding([rename(parameter.name) for parameter in templates.parameters], reserved)
    channels = [
        {
            "name": rename(channel.name),
            "samples": [
                {
                    "name": rename(sample.process),
                    "data": sample.yields.tolist(),
                    "modifiers": list(_modifiers(templates, channel, sample, names, rename, given)),
                }
                for sample in channel.samples
            ],
        }
        for channel in filled
    ]
    measurements = json.loads(given.text) if given else [_measurement(templates, names, channels)]
    for measurement in measurements:
        config = measurement["config"]
        config["parameters"] = _with_error_settings(config["parameters"], filled, channels, rename)
    observations = [
        {"name": rename(c.name), "data": c.observed.tolist()}
        for c in filled
        if c.observed is not None
    ]
    return {
        "channels": channels,
        "measurements": measurements,
        "observations": observations,
        "version": "1.0.0",
    }


def _modifiers(
    templates: Templates,
    channel: Channel,
    sample: ProcessTemplate,
    names: list[str],
    rename: Callable[[str], str],
    given: Measurements | None,
) -> Iterator[Json]:
    def modifier(name: str, kind: str, data: Any = None) -> Json:
        return {"name": name, "type": kind, "data": data}

    def refuse(what: str) -> RefusalError:
        return RefusalError(
            f"a workspace cannot hold {what}, as {sample.process!r} in {channel.name!r} has"
        )

    if sample.is_logarithmic:
        raise refuse("shapeN")
    if len(set(sample.factors)) < len(sample.factors):
        raise refuse(f"the square of {names[max(sample.factors, key=sample.factors.count)]!r}")
    for at in sample.factors:
        is_constrained = templates.parameters[at].constraint is not None
        if is_constrained and not given:
            raise refuse(f"the constrained factor {names[at]!r}")
        yield modifier(names[at], "lumi" if is_constrained else "normfactor")
    for at, down, up, _ in zip(*sample.norms, strict=True):
        yield modifier(names[at], "normsys", {"hi": float(up), "lo": float(down)})
    for at, down, up, scale in zip(*sample.shapes, strict=True):
        high, low = ((sample.yields + scale * side).tolist() for side in (up, down))
        yield modifier(names[at], "histosys", {"hi_data": high, "lo_data": low})
    for places in sample.bin_factors:
        yield modifier(names[places[0]].rpartition("[")[0], "shapefactor")
    for error in sample.errors:
        is_stated = any(
            e.variances.any() for one in channel.samples for e in one.errors if e.name == error.name
        )
        if given or (is_stated and not error.is_fixed):
            kind = "shapesys" if error.kind == "poisson" else "staterror"
            yield modifier(rename(error.name), kind, np.sqrt(error.variances).tolist())


def _measurement(templates: Templates, names: list[str], channels: list[Json]) -> Json:
    used = {m["name"] for c in channels for sample in c["samples"] for m in sample["modifiers"]}
    linear, settings = Linearised.of(Engine(templates)), []
    for at, (name, parameter) in enumerate(zip(names, templates.parameters, strict=True)):
        low, high = parameter.bounds
        if parameter.is_interest:
            # pyhf's upper bound of 10 would cut off the interval and the limit of a weak signal.
            sigma = math.sqrt(linear.covariance(linear.columns_of([at]))[0, 0])
            reach = max(
                10.0, math.ceil(abs(parameter.initial) + 20 * sigma) if sigma < math.inf else 0
            )
            low, high = (-reach if parameter.is_coupling else 0.0), reach
        elif parameter.constraint or (parameter.initial, low, high) == (1, 0, math.inf):
            continue
        bounds = [
            max(low, min(0.0, 10 * parameter.initial)) if low == -math.inf else low,
            high if high < math.inf else 10 * max(parameter.initial, 1.0),
        ]
        if name in used:
            settings.append({"name": name, "bounds": [bounds], "inits": [parameter.initial]})
    return {"name": "measurement", "config": {"poi": names[0], "parameters": settings}}


def _with_error_settings(
    settings: list[Json], read: list[Channel], written: list[Json], rename: Callable[[str], str]
) -> list[Json]:
    """Settings with a value for each old bin are replaced: the modifiers now hold the sizes."""
    used = {m["name"] for c in written for sample in c["samples"] for m in sample["modifiers"]}
    errors: dict[str, Json] = {}
    for channel in sorted(read, key=lambda channel: channel.name):
        own = {e.name: (sample, e) for sample in channel.samples for e in sample.errors}
        for sample, error in own.values():
            setting = errors.setdefault(rename(error.name), {})
            setting |= {"fixed": True} if error.is_fixed else {}
            centres = np.ones(channel.n_bins) if error.centres is None else error.centres
            if error.kind == "poisson":
                is_valid = (sample.yields > 0) & (error.variances > 0)
                centres = centres * np.divide(
                    sample.yields**2, error.variances, out=np.ones(channel.n_bins), where=is_valid
                )
            setting["centres"] = [*setting.get("centres", ()), *centres.tolist()]
            setting |= {} if error.centres is None else {"auxdata": None}
    kept = [one for one in settings if one["name"] not in errors and one["name"] in used]
    for name, setting in errors.items():
        centres = setting.pop("centres")
        if setting and name in used:
            kept.append(
                {"name": name, **setting, **({"auxdata": centres} if "auxdata" in setting else {})}
            )
    return kept
