"""Reading a HistFactory workspace as pyhf does."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from scorebin._base.arrays import real_array
from scorebin._base.extras import needs_extra
from scorebin._base.input import as_bin_amounts, as_vector
from scorebin._base.settings import as_number, listed
from scorebin._base.types import Floats
from scorebin.errors import ContractError
from scorebin.likelihood._templates import (
    Channel,
    Constraint,
    Norms,
    Parameter,
    ProcessTemplate,
    Shapes,
    SimulationError,
    Templates,
)

_COMMON = {"name", "inits", "bounds", "fixed"}
# The settings that each kind of modifier takes.
_SETTINGS = {
    "normfactor": _COMMON,
    "shapefactor": _COMMON,
    "normsys": _COMMON | {"auxdata"},
    "histosys": _COMMON | {"auxdata"},
    "lumi": _COMMON | {"auxdata", "sigmas"},
    "staterror": _COMMON | {"auxdata", "sigmas"},
    "shapesys": _COMMON | {"auxdata", "factors"},
}


class Measurements(NamedTuple):
    """What a workspace holds besides its templates, as JSON."""

    text: str


def is_workspace(value: Any) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("channels"), list)


def read_workspace(
    spec: Mapping[str, Any], measurement: str | None
) -> tuple[Templates, Measurements]:
    try:
        templates = _Reader(spec, measurement).templates()
    except (KeyError, IndexError) as error:
        raise ContractError(
            f"the workspace is not valid HistFactory JSON: it lacks {error}"
        ) from None
    text = json.dumps(spec["measurements"], default=lambda array: np.asarray(array, float).tolist())
    return templates, Measurements(text)


def patched(spec: Mapping[str, Any], patches: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each patch's name, and the workspace with it."""
    with needs_extra("hep"):
        import pyhf

    try:
        patch_set = patches if isinstance(patches, pyhf.PatchSet) else pyhf.PatchSet(patches)
        patch_set.verify(spec)
    except (
        pyhf.exceptions.InvalidSpecification,
        pyhf.exceptions.InvalidPatchSet,
        pyhf.exceptions.PatchSetVerificationError,
    ) as error:
        raise ContractError(f"patches is not a patch set of this workspace: {error}") from None
    for patch in patch_set.patches:
        yield patch.name, patch.apply(dict(spec))


def _by_name(entries: Iterable[Mapping[str, Any]], owner: str, kind: str) -> dict[str, Any]:
    entries = list(entries)
    for name, count in Counter(entry["name"] for entry in entries).items():
        if count > 1:
            raise ContractError(f"{owner} has the {kind} {name!r} {count} times")
    if unnamed := [entry["name"] for entry in entries if not isinstance(entry["name"], str)]:
        raise ContractError(f"{owner} has a {kind} whose name is {unnamed[0]!r}, not text")
    return {entry["name"]: entry for entry in entries}


def _side(shapes: Mapping[str, Any], side: int, title: str, n_bins: int) -> Floats:
    """One side of a sample's histosys. They are checked one by one only to name a bad one."""
    with suppress(ContractError):
        table, _ = real_array([sides[side] for sides in shapes.values()], title)
        if table.shape == (len(shapes), n_bins) and np.isfinite(table).all():
            return table.astype(float)
    key = ("lo_data", "hi_data")[side]
    rows = [
        as_vector(own[side], f"the {key} of {name!r} in {title}", n_bins)
        for name, own in shapes.items()
    ]
    return np.reshape(rows, (-1, n_bins))


class _Reader:
    def __init__(self, spec: Mapping[str, Any], measurement: str | None) -> None:
        found = _by_name(spec["measurements"], "the workspace", "measurement")
        if not found or (measurement is not None and measurement not in found):
            raise ContractError(
                f"the workspace has no such measurement, only {listed(list(found))}"
            )
        config = found[measurement or next(iter(found))]["config"]
        self._settings = _by_name(config["parameters"], "the measurement", "parameter")
        self._channels = _by_name(spec["channels"], "the workspace", "channel")
        self._observed = _by_name(spec.get("observations", ()), "the workspace", "observation")
        self._interest, self._kinds = config["poi"], {config["poi"]: "normfactor"}
        self._parameters: list[Parameter] = []
        self._places: dict[str, int] = {}
        # How many bins of each per-bin error earlier channels hold.
        self._offsets: Counter[str] = Counter()
        self._place(self._interest, self._interest, 0)

    def templates(self) -> Templates:
        # pyhf lays out the bins of a shared error in the order of the channels' names.
        read = {name: self._channel(name) for name in sorted(self._channels)}
        samples = [sample for channel in read.values() for sample in channel.samples]
        signal = sorted({sample.process for sample in samples if 0 in sample.factors})
        if not signal:
            raise ContractError(
                f"the parameter of interest {self._interest!r} must be a normfactor of some samples"
            )
        for name, n_bins in self._offsets.items():
            for key in self._settings.get(name, {}).keys() - {"name", "fixed"}:
                if len(self._settings[name][key]) != n_bins:
                    raise ContractError(f"the {key} of {name!r} must have {n_bins} entries")
        self._parameters[0] = self._parameters[0]._replace(
            initial=1.0, is_interest=True, is_fixed=False
        )
        processes = tuple(sorted({sample.process for sample in samples}))
        return Templates(
            tuple(self._parameters),
            tuple(read[name] for name in self._channels),
            processes,
            tuple(signal),
        )

    def _channel(self, name: str) -> Channel:
        given = _by_name(self._channels[name]["samples"], f"the channel {name!r}", "sample")
        if not given:
            raise ContractError(f"the channel {name!r} has no samples")
        n_bins = len(next(iter(given.values()))["data"])
        samples = [
            self._sample(one, n_bins, f"the sample {p!r} of {name!r}") for p, one in given.items()
        ]
        for error in dict.fromkeys(one.name for sample in samples for one in sample.errors):
            samples = self._with_settings(error, samples, n_bins)
            self._offsets[error] += n_bins
        observed = None
        if name in self._observed:
            observed = as_bin_amounts(
                self._observed[name]["data"], f"the observation of {name!r}", n_bins
            ).copy()
        return Channel(name, n_bins, tuple(samples), observed)

    def _sample(self, sample: Mapping[str, Any], n_bins: int, title: str) -> ProcessTemplate:
        yields = as_vector(sample["data"], title, n_bins).copy()
        factors, bin_factors, norms, errors, shapes = [], [], [], [], dict[str, Any]()
        seen = set()
        for modifier in sample["modifiers"]:
            name, kind, data = modifier["name"], modifier["type"], modifier.get("data")
            if (name, kind) in seen:
                raise ContractError(f"{title} has the {kind} {name!r} twice")
            seen.add((name, kind))
            self._register(name, kind, title)
            if kind == "histosys":
                shapes[name] = data["lo_data"], data["hi_data"]
                self._place(name, name, 0)
            elif kind == "normsys":
                low, high = (
                    as_number(data[side], f"the normsys {name!r}", above=0) for side in ("lo", "hi")
                )
                norms.append((self._place(name, name, 0), low, high, math.nan))
            elif kind == "shapefactor":
                bin_factors.append(
                    np.array([self._place(f"{name}[{at}]", name, at) for at in range(n_bins)])
                )
            elif kind in ("staterror", "shapesys"):
                variances = as_vector(data, f"the {kind} {name!r} of {title}", n_bins) ** 2
                errors.append(
                    SimulationError(name, "shared" if kind == "staterror" else "poisson", variances)
                )
            else:
                factors.append(self._place(name, name, 0))
        if sum(error.kind == "shared" for error in errors) > 1:
            raise ContractError(f"{title} has more than one staterror")
        places = np.array([self._places[name] for name in shapes], np.intp)
        down, up = (_side(shapes, side, title, n_bins) - yields for side in (0, 1))
        return ProcessTemplate(
            sample["name"],
            yields,
            Norms.of(norms),
            Shapes(places, down, up, np.ones(len(shapes))),
            tuple(factors),
            tuple(errors),
            tuple(bin_factors),
        )

    def _register(self, name: str, kind: str, title: str) -> None:
        if kind not in _SETTINGS:
            raise ContractError(f"{title} has the modifier {name!r} of the unknown type {kind!r}")
        if kind == "shapesys" and self._kinds.get(name) == kind:
            raise ContractError(f"the shapesys {name!r} is on several samples: give each its own")
        known = self._kinds.setdefault(name, kind)
        if name == self._interest and kind != known:
            raise ContractError(
                f"the parameter of interest {name!r} must be a normfactor, not a {kind}"
            )
        if known != kind and {known, kind} != {"normsys", "histosys"}:
            raise ContractError(f"{name!r} is both a {known} and a {kind}")
        if unknown := self._settings.get(name, {}).keys() - _SETTINGS[kind]:
            raise ContractError(f"the {kind} {name!r} takes no {min(unknown)} in the measurement")

    def _place(self, name: str, modifier: str, at: int) -> int:
        """A parameter's place. It is entry ``at`` of its modifier's settings."""
        if name not in self._places:
            kind, given = self._kinds[modifier], self._settings.get(modifier, {})

            def setting(key: str, default: Any = None) -> Any:
                if (key in given and at >= len(given[key])) or (
                    key not in given and default is None
                ):
                    raise ContractError(f"the measurement lacks the {key} of {name!r}")
                return given[key][at] if key in given else default

            is_fixed, is_pull = bool(given.get("fixed")), kind in ("normsys", "histosys")
            initial = as_number(setting("inits", float(not is_pull)), f"the inits of {name!r}")
            constraint = None
            if is_pull:
                constraint, initial = Constraint(setting("auxdata", 0.0)), initial * is_fixed
            elif kind == "lumi":
                constraint = Constraint(
                    setting("auxdata", 1.0),
                    as_number(setting("sigmas"), f"the sigma of {name!r}", above=0),
                )
            low, high = setting("bounds", (-5, 5) if is_pull else (0, 10))
            self._places[name] = len(self._parameters)
            self._parameters.append(
                Parameter(name, initial, constraint, (float(low), float(high)), is_fixed=is_fixed)
            )
        return self._places[name]

    def _with_settings(
        self, name: str, samples: list[ProcessTemplate], n_bins: int
    ) -> list[ProcessTemplate]:
        """The measurement can replace a per-bin error's sizes and its auxiliary data."""
        if not (given := self._settings.get(name)):
            return samples

        def setting(key: str, default: Floats) -> Floats:
            own = given[key][self._offsets[name] :][:n_bins] if key in given else default
            return as_vector(own, f"the {key} of {name!r}", n_bins)

        held = [(s.yields, e) for s in samples for e in s.errors if e.name == name]
        total, variance = np.sum([(yields, error.variances) for yields, error in held], axis=0)
        wanted, centres = variance, setting("auxdata", np.ones(n_bins))
        if "sigmas" in given:
            wanted = np.where(total > 0, (setting("sigmas", total) * total) ** 2, variance)
        if self._kinds[name] == "shapesys":
            is_valid = (total > 0) & (variance > 0)
            counts = np.divide(total**2, variance, out=np.ones(n_bins), where=is_valid)
            rates = setting("factors", counts)
            wanted, centres = (
                np.where(is_valid, total**2 / rates, variance),
                setting("auxdata", counts) / rates,
            )
        if given.get("fixed") and (setting("inits", np.ones(n_bins)) != 1).any():
            raise ContractError(
                f"the {self._kinds[name]} {name!r} is fixed away from its nominal value: free it, "
                "or put its effect into the samples"
            )

        def changed(error: SimulationError) -> SimulationError:
            share = np.divide(
                error.variances, variance, out=np.full(n_bins, 1 / len(held)), where=variance > 0
            )
            own = None if np.allclose(centres, 1, rtol=1e-12, atol=0) else centres
            return error._replace(
                variances=share * wanted, is_fixed=bool(given.get("fixed")), centres=own
            )

        return [
            s._replace(errors=tuple(changed(e) if e.name == name else e for e in s.errors))
            for s in samples
        ]
