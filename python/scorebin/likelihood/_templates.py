"""A complete binned model as plain data, which every reader, writer and fit exchanges."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats, Indices
from scorebin.errors import ContractError


class Constraint(NamedTuple):
    """An auxiliary measurement. A Poisson one counts ``centre / width**2`` events."""

    centre: float = 0.0
    width: float = 1.0
    is_poisson: bool = False


class Parameter(NamedTuple):
    name: str
    initial: float = 0.0
    constraint: Constraint | None = Constraint()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    is_interest: bool = False
    is_fixed: bool = False
    is_coupling: bool = False
    """Whether it is of interest, but no strength: the yields are quadratic in it."""


class Norms(NamedTuple):
    """Factors on a whole sample, at one standard deviation of some parameters."""

    parameters: Indices
    down: Floats
    up: Floats
    stated: Floats
    """The relative uncertainty that the user gave for both sides; NaN if there was none."""

    @classmethod
    def of(cls, entries: list[tuple[int, float, float, float]]) -> Self:
        parameters, down, up, stated = np.array(entries, dtype=float).reshape(-1, 4).T.copy()
        return cls(parameters.astype(np.intp), down, up, stated)


class Shapes(NamedTuple):
    """Shifts of shape [parameter, bin], where ``scales`` times the parameter is -1 or 1."""

    parameters: Indices
    down: Floats
    up: Floats
    scales: Floats

    @classmethod
    def of(cls, entries: list[tuple[int, Floats, Floats, float]], n_bins: int) -> Self:
        parameters, down, up, scales = zip(*entries, strict=True) if entries else [()] * 4
        sides = (np.array(side, dtype=float).reshape(-1, n_bins) for side in (down, up))
        return cls(np.array(parameters, np.intp), next(sides), next(sides), np.array(scales, float))


class SimulationError(NamedTuple):
    """A sample's sums of squared weights, and how the fit carries them in each bin.

    ``"shared"``: one Gaussian factor on all samples with this name. ``"poisson"``: a Poisson factor
    on this sample. ``"added"``: a Gaussian term that grows with the sample's factors.
    """

    name: str
    kind: Literal["shared", "poisson", "added"]
    variances: Floats
    is_fixed: bool = False
    centres: Floats | None = None
    """What the auxiliary measurement of each bin's factor gave, if not 1."""

    def merged(self, add: "Merger") -> Self:
        variances, centres = add(self.variances), self.centres
        if centres is not None:
            centres = 1 + add((centres - 1) * self.variances) / np.where(
                variances > 0, variances, 1
            )
        return self._replace(variances=variances, centres=centres)


class ProcessTemplate(NamedTuple):
    """One process in one channel. Parameters are places in `Templates.parameters`."""

    process: str
    yields: Floats
    norms: Norms
    shapes: Shapes
    factors: tuple[int, ...] = ()
    errors: tuple[SimulationError, ...] = ()
    bin_factors: tuple[Indices, ...] = ()
    """Lists with a parameter for each bin. Bins that have any cannot be merged."""
    is_logarithmic: bool = False
    """Whether the shapes are interpolated in the logarithm of the yield."""
    smoothed: tuple[int, ...] = ()
    """The parameters whose shapes are estimates, free of the yields' own fluctuations."""

    @property
    def variances(self) -> Floats:
        return sum((error.variances for error in self.errors), np.zeros(len(self.yields)))

    def renumbered(self, places: Indices) -> Self:
        """The same, with each parameter at ``places[old]``."""
        return self._replace(
            norms=self.norms._replace(parameters=places[self.norms.parameters]),
            shapes=self.shapes._replace(parameters=places[self.shapes.parameters]),
            factors=tuple(int(places[at]) for at in self.factors),
            bin_factors=tuple(places[own] for own in self.bin_factors),
            smoothed=tuple(int(places[at]) for at in self.smoothed),
        )

    def sides(self) -> Iterator[tuple[int, Floats, Floats]]:
        """Each parameter of a norm or a shape, and the yields when it is at -1 and at 1."""
        found: dict[int, Floats] = {}
        for at, *shifts, scale in zip(*self.shapes, strict=True):
            found[at] = found.get(at, self.yields) + scale * np.array(shifts)
        for at, *factors, _ in zip(*self.norms, strict=True):
            found[at] = found.get(at, self.yields) * np.array(factors)[:, None]
        for at in sorted(found):
            yield int(at), found[at][0], found[at][1]


class Convention(NamedTuple):
    """How a channel's effects are interpolated. The defaults are HistFactory's."""

    is_polynomial: bool = True
    is_cropped: bool = False
    is_normalised: bool = False
    poisson_up_to: float = -1.0
    """Added errors of at most this many effective events are Poisson factors instead."""
    counts_signal: bool = False
    """Whether the signal's events count towards that number."""


class Channel(NamedTuple):
    name: str
    n_bins: int
    samples: tuple[ProcessTemplate, ...]
    observed: Floats | None = None
    convention: Convention = Convention()

    def merged(self, bins: Indices) -> Self:
        """Add each of these bins into the new bin ``bins[old]``."""
        if np.array_equal(bins, np.arange(self.n_bins)):
            return self
        add = Merger(bins)
        samples = tuple(
            sample._replace(
                yields=add(sample.yields),
                shapes=sample.shapes._replace(
                    down=add(sample.shapes.down), up=add(sample.shapes.up)
                ),
                errors=tuple(one.merged(add) for one in sample.errors),
            )
            for sample in self.samples
        )
        observed = None if self.observed is None else add(self.observed)
        return self._replace(n_bins=int(bins.max()) + 1, samples=samples, observed=observed)


class Merger:
    """Sums along an axis, each entry into ``bins[entry]``. Negative bins are left out."""

    def __init__(self, bins: Indices, n_bins: int = 0) -> None:
        order = np.argsort(bins, kind="stable")[np.count_nonzero(bins < 0) :]
        self._order = None if np.array_equal(order, np.arange(len(bins))) else order
        self._filled, self._starts = np.unique(bins[order], return_index=True)
        self.n_bins = max(n_bins, int(bins.max()) + 1)

    def __call__(self, values: Floats, axis: int = -1) -> Floats:
        ordered = values if self._order is None else values.take(self._order, axis)
        sums = np.add.reduceat(ordered, self._starts, axis)
        if len(self._filled) == self.n_bins:
            return sums
        padded = np.zeros_like(
            sums, shape=np.where(np.arange(sums.ndim) == axis % sums.ndim, self.n_bins, sums.shape)
        )
        np.moveaxis(padded, axis, 0)[self._filled] = np.moveaxis(sums, axis, 0)
        return padded


class Note(NamedTuple):
    """Something that was done to a variation's template, or that was noticed about it."""

    systematic: str
    channel: str
    process: str
    what: Literal["smoothed", "symmetrised", "clipped", "pruned", "same-sided"]


@dataclass(frozen=True)
class Templates:
    """Parameters and channels. Bins are numbered through the channels in their order."""

    parameters: tuple[Parameter, ...]
    channels: tuple[Channel, ...]
    processes: tuple[str, ...]
    signal: tuple[str, ...]
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Named sets of nuisances."""
    notes: tuple[Note, ...] = ()
    doubts: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each nuisance that holds what smoothing left unknown, each variation's share of it."""
    family: str | None = None
    """If the parameters of interest are hypotheses, one true at a time, their strength's name."""

    @property
    def interests(self) -> tuple[str, ...]:
        """The parameters of interest, which come first."""
        return tuple(one.name for one in self.parameters if one.is_interest)

    def member(self, at: int) -> Self:
        """One hypothesis of a family."""
        size = len(self.interests)
        others = set(range(size)) - {at}
        places = np.maximum(np.arange(len(self.parameters)) - size + 1, 0)
        channels = tuple(
            c._replace(
                samples=tuple(
                    s.renumbered(places) for s in c.samples if others.isdisjoint(s.factors)
                )
            )
            for c in self.channels
        )
        strength = self.parameters[at]._replace(name=self.family or "")
        return replace(
            self, parameters=(strength, *self.parameters[size:]), channels=channels, family=None
        )

    def single(self) -> Self:
        """The templates, if they are one fit."""
        if self.family:
            raise ContractError(
                "only one of the hypotheses is true at a time: pass "
                f"model.hypothesis({self.interests[0]!r})"
            )
        return self

    @property
    def n_bins(self) -> int:
        return sum(channel.n_bins for channel in self.channels)

    @cached_property
    def is_signal(self) -> NDArray[np.bool_]:
        return np.array([process in self.signal for process in self.processes])

    @property
    def observed(self) -> Floats | None:
        counts = [channel.observed for channel in self.channels if channel.observed is not None]
        return np.concatenate(counts) if len(counts) == len(self.channels) else None

    def ranges(self) -> Iterator[tuple[Channel, slice]]:
        start = 0
        for channel in self.channels:
            yield channel, slice(start, start := start + channel.n_bins)

    @cached_property
    def cells(self) -> tuple[Indices, Indices]:
        """The bin and the process of each entry of the samples, laid end to end."""
        places = {process: at for at, process in enumerate(self.processes)}
        rows = [
            (own.start, channel.n_bins, places[sample.process])
            for channel, own in self.ranges()
            for sample in channel.samples
        ]
        starts, sizes, processes = np.array(rows, np.intp).reshape(-1, 3).T
        offsets = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        return np.arange(sizes.sum()) + offsets, np.repeat(processes, sizes)

    def table(self, cells: Floats) -> Floats:
        """Values of the samples' entries as [bin, process]."""
        (bins, processes), width = self.cells, len(self.processes)
        table = np.bincount(bins * width + processes, cells, self.n_bins * width)
        return table.astype(float, copy=False).reshape(-1, width)

    @cached_property
    def yields(self) -> Floats:
        """Of shape [bin, process], before any factor."""
        return self.table(np.concatenate([s.yields for c in self.channels for s in c.samples]))

    @cached_property
    def variances(self) -> Floats:
        return self.table(np.concatenate([s.variances for c in self.channels for s in c.samples]))

    def with_observed(self, counts: Floats) -> Self:
        return replace(
            self, channels=tuple(c._replace(observed=counts[own]) for c, own in self.ranges())
        )
