"""Templates as `hist` histograms, and histograms in ROOT files."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scorebin._base.extras import needs_extra
from scorebin._base.types import Floats
from scorebin.analysis._formats.names import escaped
from scorebin.analysis._rules.base import EdgeAxis
from scorebin.errors import ContractError
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._templates import Channel, Templates

if TYPE_CHECKING:
    from hist import Hist


class Histogram(NamedTuple):
    axis: EdgeAxis
    yields: Floats
    variances: Floats


def numbered_axis(n_bins: int) -> EdgeAxis:
    return EdgeAxis("bin", np.arange(n_bins + 1.0))


def axis_of(channel: Channel, axes: Mapping[str, EdgeAxis]) -> EdgeAxis:
    """Bins that are not intervals are numbered."""
    return axes.get(channel.name) or numbered_axis(channel.n_bins)


def histograms_of(templates: Templates, axes: Mapping[str, EdgeAxis]) -> dict[str, Histogram]:
    """Each process with its factors at their nominal values, and each of its variations."""
    found: dict[str, Histogram] = {}
    point = Engine(templates, is_additive=True).initial
    for channel in templates.channels:
        axis = axis_of(channel, axes)
        folder = f"{_key(channel.name)}/" if len(templates.channels) > 1 else ""
        zeros = np.zeros(channel.n_bins)
        contents = dict.fromkeys(templates.processes, (zeros, zeros))
        varied = []
        for sample in channel.samples:
            factor = np.prod(point[list(sample.factors)]) * np.prod(
                [point[at] for at in sample.bin_factors], axis=0
            )
            variances = factor**2 * sample.variances
            contents[sample.process] = factor * sample.yields, variances
            for at, down, up in sample.sides():
                stem = f"{sample.process}_{templates.parameters[at].name}"
                varied += [
                    (f"{stem}Up", (factor * up, variances)),
                    (f"{stem}Down", (factor * down, variances)),
                ]
        for name, values in [*contents.items(), *varied]:
            if (key := folder + _key(name)) in found:
                raise ContractError(
                    f"two histograms would be named {key!r}: rename a process or a variation"
                )
            found[key] = Histogram(axis, *values)
    return found


def _key(name: str) -> str:
    """Escape the characters that mean a folder, an object or a cycle in a ROOT path."""
    return escaped(name, "[/:;]")


def as_hist(histogram: Histogram) -> "Hist[Any]":
    with needs_extra("hep"):
        import hist

    axis = hist.axis.Variable(histogram.axis.edges, name=histogram.axis.column)
    made: Hist[Any] = hist.Hist(axis, storage=hist.storage.Weight())
    made.view()[...] = np.column_stack(histogram[1:])
    return made


def root_file(contents: Mapping[str, Histogram]) -> bytes:
    """The histograms as TH1D."""
    with needs_extra("hep"):
        import uproot
        from uproot.writing.identify import to_TAxis, to_TH1x

    def as_th1(axis: EdgeAxis, yields: Floats, variances: Floats) -> Any:
        edges, total, square = axis.edges, float(yields.sum()), float(variances.sum())
        x_axis = to_TAxis(
            "xaxis", axis.column, len(yields), edges[0], edges[-1], edges.astype(">f8")
        )
        padded, squares = (np.pad(values, 1).astype(">f8") for values in (yields, variances))
        # With no sums for the statistics, ROOT works them out from the bins.
        return to_TH1x(
            None, "", padded, total**2 / square if square else total, 0, 0, 0, 0, squares, x_axis
        )

    def room(keys: Iterable[str]) -> int:
        """A list of keys that outgrows its place leaves gaps, which slow every later write."""
        return 256 + sum(len(key.encode()) + 40 for key in keys)

    folders: dict[str, dict[str, str]] = {}
    for key in contents:
        name, _, leaf = key.rpartition("/")
        folders.setdefault(name, {})[leaf] = key
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "templates.root")
        with uproot.recreate(
            path, initial_directory_bytes=room([*folders, *folders.get("", ())])
        ) as file:
            for name, keys in folders.items():
                made = ((leaf, as_th1(*contents[key])) for leaf, key in keys.items())
                (file.mkdir(name, initial_directory_bytes=room(keys)) if name else file).update(
                    made
                )
        return path.read_bytes()
