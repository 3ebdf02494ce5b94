"""Reading a HistFactory workspace as templates, and merging its bins."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin._input import as_number, as_vector, listed
from scorebin._types import Floats
from scorebin.analysis._source import Templates
from scorebin.analysis._systematics import Modifier
from scorebin.errors import ContractError

_PER_BIN = ("staterror", "shapesys")


class Workspace(NamedTuple):
    spec: Mapping[str, Any]
    interest: str
    processes: tuple[str, ...]
    signal: tuple[str, ...]
    modifiers: tuple[Modifier, ...]
    channels: dict[str, Templates]


def is_workspace(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("channels"), list)


def read_workspace(workspace: Mapping[str, Any], measurement: str | None) -> Workspace:
    try:
        return _read(copy.deepcopy(dict(workspace)), measurement)
    except (KeyError, IndexError) as error:
        raise ContractError(
            f"the workspace is not valid HistFactory JSON: it lacks {error}"
        ) from None


def _read(spec: dict[str, Any], measurement: str | None) -> Workspace:
    configs = {entry["name"]: entry["config"] for entry in spec["measurements"]}
    if not configs or (measurement is not None and measurement not in configs):
        raise ContractError(f"the workspace has no such measurement, only {listed(list(configs))}")
    config = configs[measurement or next(iter(configs))]
    interest, settings = config["poi"], {entry["name"]: entry for entry in config["parameters"]}
    samples = [sample for channel in spec["channels"] for sample in channel["samples"]]
    scaled = {(s["name"], any(m["name"] == interest for m in s["modifiers"])) for s in samples}
    processes = tuple(sorted({name for name, _ in scaled}))
    signal = tuple(sorted(name for name, is_signal in scaled if is_signal))
    if not signal or len(scaled) > len(processes):
        raise ContractError(
            f"the parameter of interest {interest!r} must be a normfactor of some samples, in "
            "every channel that has them"
        )

    sigmas: dict[str, float | None] = {}
    channels = {}
    for channel in spec["channels"]:
        shape = (len(channel["samples"][0]["data"]), len(processes))
        own = channels[channel["name"]] = Templates(np.zeros(shape), np.zeros(shape), {})
        for sample in channel["samples"]:
            title = f"the sample {sample['name']!r} of {channel['name']!r}"
            at, data = processes.index(sample["name"]), as_vector(sample["data"], title, shape[0])
            factor = math.prod(_initial(m, settings, interest, title) for m in sample["modifiers"])
            own.yields[:, at] += factor * data
            for modifier in sample["modifiers"]:
                name, kind = modifier["name"], modifier["type"]
                if name == interest or settings.get(name, {}).get("fixed"):
                    continue
                if kind in _PER_BIN:
                    own.variances[:, at] += (
                        factor * as_vector(modifier["data"], title, len(data))
                    ) ** 2
                    continue
                sigmas[name] = None if kind == "normfactor" else 1.0
                sides = own.variations.setdefault(name, (np.zeros(shape), np.zeros(shape)))
                for side, change in zip(
                    sides, _changes(modifier, data, settings, title), strict=True
                ):
                    side[:, at] += factor * change
    modifiers = tuple(Modifier(name, sigma) for name, sigma in sigmas.items())
    return Workspace(spec, interest, processes, signal, modifiers, channels)


def _initial(
    modifier: Mapping[str, Any], settings: Mapping[str, Any], interest: str, title: str
) -> float:
    """The factor that a modifier puts on its sample at the initial values."""
    name, kind = modifier["name"], modifier["type"]
    if kind not in ("normfactor", "lumi", "normsys", "histosys", *_PER_BIN):
        raise ContractError(
            f"{title} has the {kind} {name!r}, which merged bins cannot keep: replace it"
        )
    if name == interest and kind != "normfactor":
        raise ContractError(
            f"the parameter of interest {name!r} must be a normfactor, not a {kind}"
        )
    if name == interest or kind not in ("normfactor", "lumi"):
        return 1.0
    return as_number(settings.get(name, {}).get("inits", [1.0])[0], f"the initial {name!r}")


def _changes(
    modifier: Mapping[str, Any], data: Floats, settings: Mapping[str, Any], title: str
) -> tuple[Floats, Floats]:
    kind, given = modifier["type"], modifier["data"]
    if kind == "histosys":
        up, down = (as_vector(given[side], title, len(data)) for side in ("hi_data", "lo_data"))
        return up - data, down - data
    if kind == "normsys":
        name = f"the normsys {modifier['name']!r}"
        slope = _normsys_slope(*(as_number(given[side], name, above=0) for side in ("hi", "lo")))
    elif kind == "lumi":
        slope = settings["lumi"]["sigmas"][0] / settings["lumi"]["inits"][0]
    else:
        slope = 1.0
    return slope * data, -slope * data


def _normsys_slope(high: float, low: float) -> float:
    """The slope at 0 of the polynomial that joins ``high ** x`` and ``low ** -x`` smoothly."""

    def side(factor: float) -> float:
        return factor * (15 - 7 * math.log(factor) + math.log(factor) ** 2) / 16

    return side(high) - side(low)


def merge_workspace(
    spec: Mapping[str, Any], starts: Mapping[str, NDArray[np.intp]]
) -> dict[str, Any]:
    """The workspace with each channel's bins merged from the given first bins on."""
    merged, per_bin = copy.deepcopy(dict(spec)), set()

    def add(values: Any, channel: str, power: int = 1) -> list[float]:
        sums = np.add.reduceat(np.asarray(values, dtype=float) ** power, starts[channel])
        return list((sums ** (1 / power)).tolist())

    for channel in merged["channels"]:
        name = channel["name"]
        is_changed = len(starts[name]) < len(channel["samples"][0]["data"])
        for sample in channel["samples"]:
            sample["data"] = add(sample["data"], name)
            for modifier in sample["modifiers"]:
                if modifier["type"] == "histosys":
                    modifier["data"] = {
                        side: add(data, name) for side, data in modifier["data"].items()
                    }
                elif modifier["type"] in _PER_BIN:
                    modifier["data"] = add(modifier["data"], name, power=2)
                    if is_changed:
                        per_bin.add(modifier["name"])
    for observation in merged.get("observations", ()):
        if observation["name"] in starts:
            observation["data"] = add(observation["data"], observation["name"])
    for measurement in merged["measurements"]:
        for setting in measurement["config"]["parameters"]:
            # Settings with a value for each old bin mean nothing for the new ones.
            if setting["name"] in per_bin:
                for key in setting.keys() - {"name", "fixed"}:
                    del setting[key]
    return merged
