"""Reading histograms of any library, by the Unified Histogram Interface."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from scorebin._base.arrays import real_array
from scorebin._base.input import as_bin_values, check_finite
from scorebin._base.settings import listed
from scorebin._base.types import Floats, Indices
from scorebin.analysis._rules.base import SINGLE_CHANNEL
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError

Flow = Literal["merge", "drop"]


class Axis(NamedTuple):
    """Edges, or the names or whole numbers of categories."""

    name: str
    marks: Floats | tuple[str, ...]
    is_discrete: bool

    @property
    def size(self) -> int:
        return len(self.marks) - (not self.is_discrete)


class HistogramArrays(NamedTuple):
    """A histogram's arrays, with an axis each. ``flow`` is what its outer bins took in."""

    axes: tuple[Axis, ...]
    yields: Floats
    variances: Floats | None
    flow: Floats

    def selected(self, name: str, label: str) -> "HistogramArrays":
        """One category of an axis, without that axis."""
        at = [axis.name for axis in self.axes].index(name)
        place = labels_of(self.axes[at]).index(label)
        others = self.axes[:at] + self.axes[at + 1 :]
        return self.mapped(others, lambda values: np.asarray(values.take(place, at)))

    def mapped(self, axes: Sequence[Axis], change: Callable[[Floats], Floats]) -> "HistogramArrays":
        variances = None if self.variances is None else change(self.variances)
        return HistogramArrays(tuple(axes), change(self.yields), variances, change(self.flow))

    def on(self, axes: Sequence[Axis], title: str) -> "HistogramArrays":
        """The same on axes that hold its own, and may have more."""
        places = np.ix_(
            *(_places(own, axis, title) for own, axis in zip(self.axes, axes, strict=True))
        )

        def spread(values: Floats) -> Floats:
            wide = np.zeros([axis.size for axis in axes])
            wide[places] = values
            return wide

        return self.mapped(axes, spread)


def labels_of(axis: Axis) -> list[str]:
    return list(map(as_text, axis.marks))


def read_histogram(histogram: Any, title: str, flow: Flow) -> HistogramArrays:
    if isinstance(histogram, HistogramArrays):
        return histogram
    if isinstance(histogram, tuple | list) and len(histogram) in (2, 3) and np.ndim(histogram[0]):
        found = _from_arrays(title, *histogram)
    else:
        found = _from_object(histogram, title, flow)
    for name, values in ((title, found.yields), (f"the variances of {title}", found.variances)):
        if values is not None:
            check_finite(np.ascontiguousarray(values), name)
    if found.variances is not None and (found.variances < 0).any():
        raise ContractError(f"the variances of {title} must not be negative")
    for at, axis in enumerate(found.axes):
        if not axis.is_discrete and float(axis.marks[0]) > float(axis.marks[-1]):
            axes = [*found.axes[:at], axis._replace(marks=axis.marks[::-1]), *found.axes[at + 1 :]]
            found = found.mapped(axes, partial(np.flip, axis=at))
        if not (axis.is_discrete or (np.diff(found.axes[at].marks) > 0).all()):
            raise ContractError(f"the edges of {title} must be strictly increasing")
    return found


def _from_arrays(title: str, yields: Any, edges: Any, variances: Any = None) -> HistogramArrays:
    marks = real_array(edges, f"the edges of {title}")[0].astype(np.float64)
    if marks.ndim != 1:
        raise ContractError(f"{title} must be a tuple (yields, edges, variances) of vectors")
    if variances is None and np.asarray(yields).dtype.kind in "iu":
        variances = yields
    values = as_bin_values(yields, title, len(marks) - 1)
    squares = (
        None
        if variances is None
        else as_bin_values(variances, f"the variances of {title}", len(values))
    )
    return HistogramArrays((Axis("", marks, False),), values, squares, 0 * values)


def _from_object(given: Any, title: str, flow: Flow) -> HistogramArrays:
    from uhi.numpy_plottable import ensure_plottable_histogram

    try:
        histogram: Any = ensure_plottable_histogram(given)
    except (TypeError, ValueError):
        raise TypeError(
            f"{title} must be a histogram, or a tuple (yields, edges, variances)"
        ) from None
    if histogram.kind != "COUNT":
        raise ContractError(f"{title} is a profile, which holds means and not yields")
    inner, variances = np.asarray(histogram.values(), float), histogram.variances()
    yields, axes = inner, tuple(map(_axis_of, histogram.axes))
    # Flow bins are not part of the interface, but `hist` and uproot have them.
    has_flow = hasattr(histogram, "to_numpy")
    if flow == "merge" and has_flow:
        yields, variances = (
            _with_flow(read(flow=True), histogram.axes, axes, title)
            for read in (histogram.values, histogram.variances)
        )
    # A TH1 without Sumw2 reports its contents as variances, whatever it was filled with.
    if hasattr(histogram, "member") and not _has_sumw2(histogram):
        variances = None
    return HistogramArrays(
        axes, yields, None if variances is None else np.asarray(variances, float), yields - inner
    )


def _has_sumw2(th1: Any) -> bool:
    """Whether its variances are true: stored apart from its contents, or those of plain counts."""
    values, variances = th1.values(flow=True), th1.variances(flow=True)
    if not np.array_equal(values, variances):
        return True
    is_counted = len(th1.member("fSumw2")) > 0 or th1.member("fEntries") in (
        0,
        values.sum(dtype=float),
    )
    return bool(is_counted and not (values % 1).any())


def _axis_of(axis: Any) -> Axis:
    name, bins = getattr(axis, "name", ""), list(axis)
    if axis.traits.discrete and all(isinstance(label, str) for label in bins):
        return Axis(name, tuple(bins), True)
    if axis.traits.discrete:
        return Axis(name, np.array(bins, float), True)
    return Axis(name, np.array([bins[0][0], *(high for _, high in bins)], float), False)


def _with_flow(values: Any, given: Any, axes: Sequence[Axis], title: str) -> Any:
    """Add each flow bin to its neighbour. Categories have none, so theirs must be empty."""
    if values is None:
        return None
    values = np.asarray(values, float)
    for at, (own, axis) in enumerate(zip(given, axes, strict=True)):
        n_flow = values.shape[at] - axis.size
        has_underflow = n_flow == 2 or (n_flow == 1 and own.traits.underflow)
        is_ordered = not axis.is_discrete or getattr(own.traits, "ordered", False)
        if n_flow and not is_ordered and values.take(-1, at).any():
            raise ContractError(f'{title} has entries outside its categories: pass flow="drop"')
        values = np.add.reduceat(values, np.r_[0, np.arange(1, axis.size) + has_underflow], at)
    return values


def common_axes(contents: Mapping[str, HistogramArrays]) -> tuple[Axis, ...]:
    """Axes that hold those of all these histograms: growing axes differ in what they have met."""
    (first, one), *_ = contents.items()
    for title, other in contents.items():
        kinds = [
            [(axis.is_discrete, type(axis.marks)) for axis in each.axes] for each in (one, other)
        ]
        if kinds[0] != kinds[1]:
            raise ContractError(f"{title} has other kinds of axes than {first}")
    return tuple(
        _union([each.axes[at] for each in contents.values()]) for at in range(len(one.axes))
    )


def _union(axes: list[Axis]) -> Axis:
    first = axes[0]
    if isinstance(first.marks, tuple):
        return first._replace(
            marks=tuple(sorted({str(name) for axis in axes for name in axis.marks}))
        )
    if first.is_discrete:
        return first._replace(marks=np.unique(np.concatenate([axis.marks for axis in axes])))
    edges = first.marks
    for other in (np.asarray(axis.marks) for axis in axes[1:]):
        outside = other[~is_among(other, edges)]
        edges = np.r_[outside[outside < edges[0]], edges, outside[outside > edges[-1]]]
    return first._replace(marks=edges)


def nearest(values: Floats, edges: Floats) -> Indices:
    return np.searchsorted(np.nan_to_num(edges[:-1] / 2 + edges[1:] / 2), values)


def is_among(values: Floats, edges: Floats) -> np.ndarray:
    """Whether each value is an edge, to a thousandth of the bins beside it."""
    widths, places = np.diff(edges), nearest(values, edges)
    slack = 1e-3 * np.minimum(np.r_[widths, np.inf], np.r_[np.inf, widths])[places]
    with np.errstate(invalid="ignore"):
        return np.asarray((values == edges[places]) | (np.abs(values - edges[places]) < slack))


def _places(own: Axis, whole: Axis, title: str) -> Indices:
    if own.is_discrete:
        return np.array(list(map(labels_of(whole).index, labels_of(own))), np.intp)
    edges, common = np.asarray(own.marks), np.asarray(whole.marks)
    places = nearest(edges, common)
    if not is_among(edges, common).all() or (np.diff(places) != 1).any():
        raise ContractError(f"{title} has other edges than the rest of its channel")
    return places[:-1]


Nested = dict[str, dict[str, HistogramArrays]]
"""Histograms by channel and process."""


def split_by_category(
    whole: HistogramArrays, process: str, channel: str | None, systematic: str | None, nominal: str
) -> tuple[Nested, dict[str, dict[str, Nested]]]:
    """One histogram's nominal parts, and those of each side of each variation.

    A process that was never filled under a variation is not varied.
    """
    axes = {axis.name: axis for axis in whole.axes}
    for name in filter(None, (process, channel, systematic)):
        if name not in axes or not axes[name].is_discrete:
            raise ContractError(
                f"the histogram has no category axis {name!r}; it has {listed(list(axes))}"
            )

    def nested(part: HistogramArrays) -> Nested:
        channels = (
            {c: part.selected(channel, c) for c in labels_of(axes[channel])}
            if channel
            else {SINGLE_CHANNEL: part}
        )
        filled = [p for p in labels_of(axes[process]) if part.selected(process, p).yields.any()]
        return {c: {p: own.selected(process, p) for p in filled} for c, own in channels.items()}

    if systematic is None:
        return nested(whole), {}
    labels = labels_of(axes[systematic])
    if nominal not in labels:
        raise ContractError(f"the axis {systematic!r} has no {nominal!r}: name it in nominal=")
    variations: dict[str, dict[str, Nested]] = {}
    for label in labels:
        match = re.fullmatch(r"(.+?)(?:_?(Up|Down)|[_-](up|down|UP|DOWN))", label)
        name, side = (match[1], (match[2] or match[3]).lower()) if match else (label, "up")
        if side in variations.get(name, ()):
            raise ContractError(f"the axis {systematic!r} has two labels for {name!r} {side}")
        if label != nominal:
            variations.setdefault(name, {})[side] = nested(whole.selected(systematic, label))
    return nested(whole.selected(systematic, nominal)), variations
