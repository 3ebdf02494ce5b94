"""Reading a HistFactory workspace as templates, and merging its bins."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin._base.input import as_vector
from scorebin._base.settings import as_number, listed
from scorebin._base.types import Floats
from scorebin.analysis._source import Templates
from scorebin.analysis._systematics import Modifier
from scorebin.errors import ContractError

_ERRORS = ("staterror", "shapesys")
_FACTORS = ("normfactor", "lumi", "shapefactor")


class Channel(NamedTuple):
    templates: Templates
    gammas: dict[str, Floats]
    """For each per-bin error, its terms of `Sums.gammas`, of shape [bin, process, 3]."""
    shapefactors: list[str]


class Workspace(NamedTuple):
    text: str
    """The workspace as JSON, from which each export makes a copy of its own."""
    interest: str
    processes: tuple[str, ...]
    signal: tuple[str, ...]
    modifiers: tuple[Modifier, ...]
    channels: dict[str, Channel]

    def gammas(self) -> dict[str, Floats]:
        """Each channel's terms side by side, or none if no sample with errors is scaled."""
        terms = {name: list(own.gammas.values()) for name, own in self.channels.items()}
        is_scaled = any((t[..., 1] != t[..., 2]).any() for own in terms.values() for t in own)
        width, tables = 3 * max(map(len, terms.values())) * is_scaled, {}
        for name, own in self.channels.items():
            tables[name] = np.zeros((*own.templates.yields.shape, width))
            for at, term in enumerate(terms[name] if is_scaled else ()):
                tables[name][..., 3 * at : 3 * at + 3] = term
        return tables


def is_workspace(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("channels"), list)


def read_workspace(workspace: Mapping[str, Any], measurement: str | None) -> Workspace:
    try:
        return _read(workspace, measurement)
    except (KeyError, IndexError) as error:
        raise ContractError(
            f"the workspace is not valid HistFactory JSON: it lacks {error}"
        ) from None


def _read(spec: Mapping[str, Any], measurement: str | None) -> Workspace:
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
        own = Channel(Templates(np.zeros(shape), np.zeros(shape), {}), {}, [])
        for sample in channel["samples"]:
            title = f"the sample {sample['name']!r} of {channel['name']!r}"
            at = processes.index(sample["name"])
            sigmas |= _add_sample(own, at, sample, settings, interest, title)
        channels[channel["name"]] = own
    modifiers = tuple(Modifier(name, sigma) for name, sigma in sigmas.items())
    text = json.dumps(dict(spec), default=lambda array: np.asarray(array, dtype=float).tolist())
    return Workspace(text, interest, processes, signal, modifiers, channels)


def _add_sample(
    channel: Channel,
    at: int,
    sample: Mapping[str, Any],
    settings: Mapping[str, Any],
    interest: str,
    title: str,
) -> dict[str, float | None]:
    """Add a sample to the process ``at``, and return the sigmas of the nuisances that move it."""
    yields, variances, variations = channel.templates
    data = as_vector(sample["data"], title, len(yields))
    factors = [_initial(m, settings, interest, len(data), title) for m in sample["modifiers"]]
    factor, sigmas = math.prod(factors), {}
    yields[:, at] += factor * data
    for place, modifier in enumerate(sample["modifiers"]):
        name, kind = modifier["name"], modifier["type"]
        if kind == "shapefactor":
            channel.shapefactors.append(name)
        if name == interest or settings.get(name, {}).get("fixed"):
            continue
        if kind in _ERRORS:
            squares = as_vector(modifier["data"], title, len(data)) ** 2
            variances[:, at] += factor**2 * squares
            terms = channel.gammas.setdefault(name, np.zeros((*yields.shape, 3)))
            terms[:, at] += np.column_stack([squares, factor * data, data])
            continue
        # A factor's own slope does not depend on its value, which may be 0.
        others = math.prod(factors[:place] + factors[place + 1 :]) if kind in _FACTORS else factor
        for parameter, changes in _changes(modifier, data, settings, title).items():
            sigmas[parameter] = None if kind in ("normfactor", "shapefactor") else 1.0
            sides = variations.setdefault(parameter, (np.zeros_like(yields), np.zeros_like(yields)))
            for side, change in zip(sides, changes, strict=True):
                side[:, at] += others * change
    return sigmas


def _initial(
    modifier: Mapping[str, Any], settings: Mapping[str, Any], interest: str, n_bins: int, title: str
) -> Floats | float:
    """The factor that a modifier puts on its sample at the initial values."""
    name, kind = modifier["name"], modifier["type"]
    if kind not in ("normsys", "histosys", *_FACTORS, *_ERRORS):
        raise ContractError(f"{title} has the modifier {name!r} of the unknown type {kind!r}")
    if name == interest and kind != "normfactor":
        raise ContractError(
            f"the parameter of interest {name!r} must be a normfactor, not a {kind}"
        )
    setting = settings.get(name, {})
    if name == interest or "inits" not in setting:
        return 1.0
    inits = as_vector(setting["inits"], f"the inits of {name!r}")
    if kind == "shapefactor":
        # Channels of different lengths may share one, from their first bins on.
        return as_vector(inits[:n_bins], f"the inits of {name!r}", n_bins)
    if kind in _FACTORS:
        return float(inits[0])
    if setting.get("fixed") and (inits != (kind in _ERRORS)).any():
        raise ContractError(
            f"the {kind} {name!r} is fixed away from its nominal value: free it, or put its "
            "effect into the samples"
        )
    return 1.0


def _changes(
    modifier: Mapping[str, Any], data: Floats, settings: Mapping[str, Any], title: str
) -> dict[str, tuple[Floats, Floats]]:
    """The changes up and down under each of a modifier's parameters."""
    name, kind, given = modifier["name"], modifier["type"], modifier["data"]
    if kind == "histosys":
        up, down = (as_vector(given[side], title, len(data)) for side in ("hi_data", "lo_data"))
        return {name: (up - data, down - data)}
    if kind == "shapefactor":
        return {f"{name}[{at}]": (own, -own) for at, own in enumerate(np.diag(data))}
    slope = 1.0
    if kind == "normsys":
        sides = (as_number(given[side], f"the normsys {name!r}", above=0) for side in ("hi", "lo"))
        slope = _normsys_slope(*sides)
    elif kind == "lumi":
        slope = settings[name]["sigmas"][0]
    return {name: (slope * data, -slope * data)}


def _normsys_slope(high: float, low: float) -> float:
    """The slope at 0 of the polynomial that joins ``high ** x`` and ``low ** -x`` smoothly."""

    def side(factor: float) -> float:
        return factor * (15 - 7 * math.log(factor) + math.log(factor) ** 2) / 16

    return side(high) - side(low)


def merge_workspace(text: str, starts: Mapping[str, NDArray[np.intp]]) -> dict[str, Any]:
    """The workspace with each channel's bins merged from the given first bins on."""
    merged: dict[str, Any] = json.loads(text)
    per_bin = set()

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
                elif modifier["type"] in _ERRORS:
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
