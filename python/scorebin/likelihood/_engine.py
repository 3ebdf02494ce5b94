"""Templates as the core's likelihood."""

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Indices, Mask
from scorebin.likelihood._templates import (
    Channel,
    Constraint,
    Parameter,
    ProcessTemplate,
    Templates,
)

# Combine's floor under a yield whose logarithm is interpolated, as a share of the sample.
_LEAST_SHARE = 1e-9
_ENOUGH_EVENTS = 10


class CoreSample(NamedTuple):
    bins: tuple[int, int]
    shapes: tuple[Indices, Floats, Floats, Floats]
    norms: tuple[Indices, Floats, Floats] = (np.empty(0, np.intp), np.empty(0), np.empty(0))
    factors: tuple[int, ...] = ()
    bin_factors: tuple[list[int], ...] = ()
    is_polynomial: bool = True
    morphing: tuple[bool, bool, bool] = (False, False, False)
    estimates: Sequence[int] = ()
    """The parameters, ascending, whose shifts stay as they are when the yields are replaced."""


class Data(NamedTuple):
    """The counts, and the auxiliary measurements of the parameters and of the bins' own."""

    counts: Floats
    centres: Floats
    local_centres: Floats


class Engine:
    """The core's likelihood of some templates.

    With ``as_stated``, a normalisation has exactly the slope that the user gave, whatever the
    interpolation makes of its sides. With ``is_additive``, everything adds over bins: nothing is
    cropped or rescaled, and every simulation error is a plain variance.
    """

    def __init__(
        self, templates: Templates, *, as_stated: bool = False, is_additive: bool = False
    ) -> None:
        self.templates, self._as_stated, self._is_additive = templates, as_stated, is_additive
        parameters, samples = list(templates.parameters), []
        # For each cell: the errors that are added, those of its own factor, and whose factor it is.
        shares: list[Floats] = []
        owners: list[Indices] = []
        self._groups: dict[tuple[str, str, str], int] = {}
        for channel, bins in templates.ranges():
            for sample in channel.samples:
                share, owner, extra = self._split_errors(channel, sample, parameters)
                shares.append(share)
                owners.append(np.full(channel.n_bins, owner))
                sample = sample._replace(bin_factors=sample.bin_factors + extra)
                samples.append(_core_sample(channel, bins, sample, as_stated, is_additive))
        self._shares, self._owners = np.concatenate(shares, axis=1), np.concatenate(owners)
        self.parameters = tuple(parameters)
        free = Constraint(0.0, np.inf)
        constraints = np.array([one.constraint or free for one in parameters], float).reshape(-1, 3)
        self.centres, self.widths = constraints[:, 0].copy(), constraints[:, 1].copy()
        self.is_poisson = constraints[:, 2] > 0
        self.initial = np.array([one.initial for one in parameters], float)
        self.is_fixed = np.array([one.is_fixed for one in parameters], bool)
        self._structure = _core.Structure(
            templates.n_bins, samples, self.widths, self.is_poisson, np.zeros((0, len(parameters)))
        )
        self._fill(templates.yields, templates.variances, np.ones_like(templates.yields))

    def refilled(self, yields: Floats, variances: Floats) -> Self:
        """The same effects on other nominal yields, of shape [bin, process].

        A shift stays in proportion to its yield, if that has enough events to tell the proportion.
        """
        other, old = copy.copy(self), self.templates.yields
        is_known = (yields**2 >= _ENOUGH_EVENTS * variances) & (old > 0.3 * yields) & (yields > 0)
        other._fill(
            yields, variances, np.divide(yields, old, out=np.ones_like(old), where=is_known)
        )
        return other

    def fits(self) -> "Iterator[tuple[Engine, int]]":
        """For each parameter of interest, the fit that measures it and its place there."""
        for at in range(len(self.templates.interests)):
            if not self.templates.family:
                yield self, at
                continue
            member = Engine(
                self.templates.member(at), as_stated=self._as_stated, is_additive=self._is_additive
            )
            yield member.refilled(self.yields, self.variances), 0

    def data(self, counts: Floats) -> Data:
        """Counts, with the auxiliary measurements that the model gives."""
        return Data(counts, self.centres, np.r_[self._local_centres, np.zeros(len(counts))])

    def asimov(self, point: Floats) -> Data:
        """The data that a point expects."""
        counts = np.maximum(self.totals(point), 0.0)
        return Data(counts, point, np.r_[np.ones(len(self._local_centres)), np.zeros(len(counts))])

    def expected(self, point: Floats) -> tuple[Floats, Floats]:
        """The yields at a point as [bin, process], and the variance that the simulation adds."""
        cells, simulation = self.core.expected(point)
        return self.templates.table(cells), simulation

    def totals(self, point: Floats) -> Floats:
        return np.asarray(self.expected(point)[0].sum(axis=1))

    def _split_errors(
        self, channel: Channel, sample: ProcessTemplate, parameters: list[Parameter]
    ) -> tuple[Floats, int, tuple[Indices, ...]]:
        """The shares of a sample's variance that are added and that its own factor carries, and
        how far that factor's auxiliary measurement lies from 1.

        The core profiles one factor a cell, so any further one becomes ordinary parameters.
        """
        shares, owner, extra = np.zeros((3, channel.n_bins)), -1, []
        total = sample.variances
        # A shared factor comes first: it is the one that cannot be an ordinary parameter.
        for error in sorted(sample.errors, key=lambda error: error.kind != "shared"):
            share = np.divide(
                error.variances,
                total,
                out=np.full(len(total), 1 / len(sample.errors)),
                where=total > 0,
            )
            if error.is_fixed:
                continue
            if self._is_additive or error.kind == "added":
                shares[0] += share
            elif owner < 0:
                owner = self._groups.setdefault(
                    (channel.name, error.name, error.kind), len(self._groups)
                )
                shares[1], shares[2] = share, 0 if error.centres is None else error.centres - 1
            else:
                extra.append(np.arange(channel.n_bins) + len(parameters))
                parameters += bin_parameters(
                    error.name, sample.yields, error.variances, error.kind == "poisson"
                )
        return shares, owner, tuple(extra)

    def _fill(self, yields: Floats, variances: Floats, ratios: Floats) -> None:
        self.yields, self.variances = yields, variances
        cells, (bins, _) = self.templates.cells, self.templates.cells
        amounts, (added, own) = yields[cells], variances[cells] * self._shares[:2]
        owners, kinds = self._owners.copy(), [kind == "poisson" for *_, kind in self._groups]
        if not self._is_additive:
            added, is_counted = self._combine_errors(amounts, added)
            owners[is_counted] = len(kinds) + np.arange(is_counted.sum())
            kinds += [True] * is_counted.sum()
            counts = np.round(amounts[is_counted] ** 2 / variances[cells][is_counted])
            own[is_counted] = amounts[is_counted] ** 2 / counts
        owned = np.flatnonzero(owners >= 0)
        keys, places = np.unique(bins[owned] * len(kinds) + owners[owned], return_inverse=True)
        totals, squares = (np.bincount(places, one[owned], len(keys)) for one in (amounts, own))
        # As in pyhf, a bin without a positive yield or without an error has no factor.
        is_used = (totals > 0) & (squares > 0)
        multipliers = np.full(len(bins), -1)
        multipliers[owned] = np.where(is_used, np.cumsum(is_used) - 1, -1)[places]
        local_bins, groups = np.divmod(keys[is_used], max(len(kinds), 1))
        widths = np.sqrt(squares[is_used]) / totals[is_used]
        offsets = np.bincount(places, self._shares[2, owned], len(keys)) / np.bincount(places)
        self._local_centres = 1 + offsets[is_used]
        local = local_bins, widths, np.array(kinds, bool)[groups]
        self.core = _core.Likelihood(
            self._structure, amounts, ratios[cells], added, multipliers, local
        )

    def _combine_errors(self, amounts: Floats, added: Floats) -> tuple[Floats, Mask]:
        """Combine's choice in sparse bins: the variances still added, and the Poisson cells."""
        templates, (bins, processes) = self.templates, self.templates.cells
        settings = [
            (c.convention.poisson_up_to, c.convention.counts_signal) for c in templates.channels
        ]
        limit, counts_signal = np.repeat(settings, [c.n_bins for c in templates.channels], axis=0)[
            bins
        ].T
        counted = (counts_signal > 0) | ~templates.is_signal[processes]
        total, square = (np.bincount(bins, one * counted)[bins] for one in (amounts, added))
        with np.errstate(divide="ignore", invalid="ignore"):
            is_sparse = np.round(total**2 / square) <= limit
            is_few = np.round(amounts**2 / added) <= limit
        is_poisson = is_sparse & is_few & (amounts > 0) & (amounts**2 >= added)
        is_skipped = ((square == 0) & (limit >= 0)) | (is_sparse & (amounts < 0))
        return np.where(is_poisson | is_skipped, 0.0, added), is_poisson


def bin_parameters(
    name: str, yields: Floats, variances: Floats, is_poisson: bool
) -> list[Parameter]:
    """A factor for each bin, constrained by its relative error."""
    widths = np.sqrt(variances) / np.where(yields > 0, yields, np.inf)
    return [
        Parameter(
            f"{name}[{at}]",
            1.0,
            Constraint(1.0, width or 1.0, is_poisson),
            (0.0, np.inf),
            is_fixed=not width,
        )
        for at, width in enumerate(widths.tolist())
    ]


def _core_sample(
    channel: Channel, bins: slice, sample: ProcessTemplate, as_stated: bool, is_additive: bool
) -> CoreSample:
    convention, norms, shapes = channel.convention, sample.norms, sample.shapes
    down, up = norms.down, norms.up
    if as_stated and (is_stated := ~np.isnan(norms.stated)).any():
        exponents = log_size(np.where(is_stated, norms.stated, 0.0))
        down, up = (
            np.where(is_stated, np.exp(sign * exponents), side)
            for sign, side in ((-1, down), (1, up))
        )
    is_logarithmic = sample.is_logarithmic and not is_additive
    if is_logarithmic:
        least = _LEAST_SHARE * sample.yields.sum()
        sides = (
            np.log(np.maximum(sample.yields + side, least) / np.maximum(sample.yields, least))
            for side in (shapes.down, shapes.up)
        )
        shapes = shapes._replace(down=next(sides), up=next(sides))
    is_normalised = is_logarithmic or (convention.is_normalised and not is_additive)
    return CoreSample(
        (bins.start, bins.stop),
        (shapes.parameters, packed(shapes.down), packed(shapes.up), shapes.scales),
        (norms.parameters, down, up),
        sample.factors,
        tuple(one.tolist() for one in sample.bin_factors),
        convention.is_polynomial,
        (is_logarithmic, convention.is_cropped and not is_additive, is_normalised),
        sorted(shapes.parameters.tolist() if is_logarithmic else sample.smoothed),
    )


def log_size(slopes: Floats) -> Floats:
    """The ``t`` at which HistFactory's curve through ``exp(-t)`` and ``exp(t)`` has a slope."""
    t = np.arcsinh(slopes)
    for _ in range(8):
        sinh, cosh = np.sinh(t), np.cosh(t)
        slope = ((15 + t * t) * sinh - 7 * t * cosh) / 8
        t -= (slope - slopes) / (((8 + t * t) * cosh - 5 * t * sinh) / 8)
    return np.asarray(t)
