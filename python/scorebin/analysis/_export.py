"""Templates as a HistFactory workspace, as `hist` histograms and as a ROOT file."""

import math
import re
import tempfile
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scorebin._base.extras import needs_extra
from scorebin._base.input import as_vector
from scorebin._base.types import Floats
from scorebin.analysis._binned import BinnedModel
from scorebin.analysis._rules import EdgeRule, Rules, bin_ranges
from scorebin.analysis._source import Source, Templates
from scorebin.analysis._systematics import Normalization
from scorebin.analysis._workspace import merge_workspace
from scorebin.errors import ContractError

if TYPE_CHECKING:
    from hist import Hist

# Beyond this, HistFactory's curve through 1 +- sigma is more than 1.4% too steep at the nominal.
_LARGEST_LINEAR_SIGMA = 0.3


def workspace(model: Source, rules: Rules, observed: Any) -> dict[str, Any]:
    ranges = {name: bins for name, bins in bin_ranges(rules).items() if name in model.channels}
    if isinstance(model, BinnedModel) and model._workspace is not None:
        spec = merge_workspace(
            model._workspace.text, {n: model._starts(n, rules[n]) for n in ranges}
        )
        counts = None
    else:
        templates = model._templates(rules)
        counts = templates.yields.sum(axis=1)
        if (counts < 0).any():
            raise ContractError(
                f"bin {counts.argmin()} has the negative yield {counts.min():g}, so no fit can "
                "use it: choose the bins on these events, or with tighter limits"
            )
        spec = _new_workspace(model, templates, ranges)
    if observed is not None:
        counts = as_vector(observed, "observed", sum(rule.n_bins for rule in rules.values()))
        if (counts < 0).any():
            raise ContractError(f"observed must not be negative, but bin {counts.argmin()} is")
    if counts is not None:
        spec["observations"] = [
            {"name": n, "data": counts[bins].tolist()} for n, bins in ranges.items()
        ]
    return spec


def _new_workspace(
    model: Source, templates: Templates, ranges: Mapping[str, slice]
) -> dict[str, Any]:
    channels = []
    for channel, bins in ranges.items():
        tables = [templates.yields, templates.variances, *chain(*templates.variations.values())]
        present = np.flatnonzero(np.any([table[bins] for table in tables], axis=(0, 1)))
        samples = [_sample(model, templates, channel, bins, at) for at in present.tolist()]
        channels.append({"name": channel, "samples": samples})
    # The default upper bound of 10 would cut off the interval of a weak signal.
    signal, totals = templates.yields @ model._is_signal, templates.yields.sum(axis=1)
    reach = max(10.0, math.ceil(100 * math.sqrt(totals.sum()) / signal.sum()))
    interest = {"name": model.parameters[0], "bounds": [[0.0, reach]], "inits": [1.0]}
    config = {"poi": model.parameters[0], "parameters": [interest]}
    return {
        "channels": channels,
        "measurements": [{"name": "measurement", "config": config}],
        "version": "1.0.0",
    }


def _sample(
    model: Source, templates: Templates, channel: str, bins: slice, at: int
) -> dict[str, Any]:
    nominal, modifiers = templates.yields[bins, at], []

    def modify(name: str, kind: str, data: Any = None) -> None:
        modifiers.append({"name": name, "type": kind, "data": data})

    scaled = model._scaled_processes([channel])[0, at]
    if scaled[0]:
        modify(model.parameters[0], "normfactor")
    for item, is_scaled in zip(model.systematics, scaled[1:], strict=True):
        if not isinstance(item, Normalization):
            up, down = (side[bins, at] for side in templates.variations[item.name])
            if _matters(up, down, nominal):
                sides = {"hi_data": (nominal + up).tolist(), "lo_data": (nominal + down).tolist()}
                modify(item.name, "histosys", sides)
        elif is_scaled and item.sigma is None:
            modify(item.name, "normfactor")
        elif is_scaled and item.sigma is not None:
            modify(item.name, "normsys", _normsys(item.sigma))
    if templates.variances[bins].any():
        modify(f"staterror_{channel}", "staterror", np.sqrt(templates.variances[bins, at]).tolist())
    return {"name": model.processes[at], "data": nominal.tolist(), "modifiers": modifiers}


def _normsys(sigma: float) -> dict[str, float]:
    if sigma <= _LARGEST_LINEAR_SIGMA:
        return {"hi": 1 + sigma, "lo": 1 - sigma}
    return {"hi": math.exp(sigma), "lo": math.exp(-sigma)}


def _matters(up: Floats, down: Floats, nominal: Floats) -> bool:
    """Whether a change is more than the rounding of two sums of the same weights."""
    return bool((np.abs([up, down]) > 1e-12 * np.abs(nominal)).any())


def histograms(model: Source, rules: Rules) -> "dict[str, Hist[Any]]":
    with needs_extra("hep"):
        import hist

    templates, found = model._templates(rules), {}
    floating = {
        name
        for name, precision in zip(model.parameters, model._precisions, strict=True)
        if not precision
    }
    for (channel, rule), bins in zip(rules.items(), bin_ranges(rules).values(), strict=True):
        has_edges = isinstance(rule, EdgeRule) and rule.column is not None
        edges = rule.edges if isinstance(rule, EdgeRule) else np.arange(rule.n_bins + 1.0)
        axis = hist.axis.Variable(edges, name=rule.columns[0] if has_edges else "bin")
        folder = f"{_key(channel)}/" if len(rules) > 1 else ""
        for at, process in enumerate(model.processes):
            nominal = templates.yields[bins, at]
            contents = [(process, nominal)]
            for name, sides in templates.variations.items():
                up, down = (side[bins, at] for side in sides)
                if name not in floating and _matters(up, down, nominal):
                    contents += [
                        (f"{process}_{name}Up", nominal + up),
                        (f"{process}_{name}Down", nominal + down),
                    ]
            for name, yields in contents:
                if (key := folder + _key(name)) in found:
                    raise ContractError(
                        f"two histograms would be named {key!r}: rename a process or a variation"
                    )
                found[key] = hist.Hist(axis, storage=hist.storage.Weight())
                found[key][...] = np.column_stack([yields, templates.variances[bins, at]])
    return found


def _key(name: str) -> str:
    """Escape the characters that mean a folder, an object or a cycle in a ROOT path."""
    return re.sub(r"[/:;%]", lambda match: f"%{ord(match[0]):02X}", name)


def root_file(contents: "Mapping[str, Hist[Any]]") -> bytes:
    with needs_extra("hep"):
        import uproot

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "templates.root")
        with uproot.recreate(path) as file:
            file.update(contents)
        return path.read_bytes()
