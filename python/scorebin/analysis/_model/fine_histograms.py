"""Templates for any rule, made by merging the cells of histograms."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from scorebin._base.types import Floats, Indices
from scorebin.analysis._formats.histograms import (
    Axis,
    is_among,
    labels_of,
)
from scorebin.analysis._model.assembly import assembled
from scorebin.analysis._model.declaration import (
    Declaration,
    check_known,
)
from scorebin.analysis._model.grid import MAX_CELLS, Points, Spectrum
from scorebin.analysis._model.groups import N_GROUPS, Counts
from scorebin.analysis._model.joining import joined_channels
from scorebin.analysis._model.smoothing import smoothed
from scorebin.analysis._model.source import Observables, Source, Tally
from scorebin.analysis._model.sums import Sums
from scorebin.analysis._rules import EdgeRule, LookupRule
from scorebin.analysis._rules.base import Rule, Rules
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ContractError
from scorebin.likelihood._templates import Channel, Merger, Templates


class FineHistograms(Source):
    """The part of a `BinnedModel` that the search uses."""

    observable: str | tuple[str, ...]
    edges: dict[str, Floats]
    _axes: dict[str, tuple[Axis, ...]]
    _sums: dict[str, Sums]
    _observed: dict[str, Floats]
    _given: Declaration | Templates
    """What makes templates of the sums, or the templates themselves if they were read."""
    _parts: dict[str, list[Channel]]
    """The read channel behind each of ours, or those that are its bins."""
    _versions: tuple[dict[str, Sums], dict[str, Sums]]
    """The raw sums and the smoothed ones."""

    def _with_smoothing(self, smooth: bool) -> Self:
        other = copy.copy(self)
        other._set(_sums=self._versions[smooth])
        return other

    def _adopt(
        self,
        given: Declaration | Templates,
        parameters: tuple[str, ...],
        axes: Mapping[str, tuple[Axis, ...]],
        names: tuple[str, ...],
        sums: dict[str, Sums],
    ) -> None:
        named = {
            channel: tuple(
                _with_edges(axis)._replace(name=name) for axis, name in zip(own, names, strict=True)
            )
            for channel, own in axes.items()
        }
        self._set(
            processes=given.processes,
            signal=given.signal,
            parameters=parameters,
            channels=tuple(axes),
            channel_column="channel" if len(axes) > 1 else None,
            observable=names if len(names) > 1 else names[0],
            edges={
                c: own[0].marks
                for c, own in named.items()
                if len(own) == 1 and not own[0].is_discrete
            },
            _given=given,
            _empty_channels=tuple(c for c, own in sums.items() if not np.any(own.counts)),
            _axes=named,
            _sums=sums,
        )

    def _own_rules(self) -> dict[str, Rule]:
        """Rules that keep every bin."""
        rules: dict[str, Rule] = {}
        for channel, axes in self._axes.items():
            names, cells = (
                tuple(axis.name for axis in axes),
                np.arange(np.prod([axis.size for axis in axes]), dtype=np.int32),
            )
            is_plain = channel in self.edges
            rules[channel] = (
                EdgeRule(names[0], self.edges[channel])
                if is_plain
                else LookupRule(names, tuple(axis.marks for axis in axes), cells)
            )
        return rules

    def _bins(self, channel: str, rule: Rule) -> Indices:
        """The bin that a rule gives each of a channel's cells."""
        axes, cuts = {axis.name: axis for axis in self._axes[channel]}, rule._cuts
        if cuts is None:
            raise ContractError(
                "a rule whose boundaries do not follow the axes cannot merge histograms"
            )
        check_known(cuts, list(axes), "the binning", "observable")
        middles = np.meshgrid(*map(_middles, axes.values()), indexing="ij")
        rows = EventRows({name: values.ravel() for name, values in zip(axes, middles, strict=True)})
        bins = rule._label(rows, None).astype(np.intp)
        is_aligned = all(
            own is None or is_among(own, np.asarray(axes[name].marks)).all()
            for name, own in cuts.items()
        )
        if not is_aligned or len(np.unique(bins)) < rule.n_bins:
            raise ContractError(
                f"the edges in {channel!r} are not among the histograms' inner edges"
            )
        if rule.n_bins < len(bins):
            self._check_mergeable(channel)
        return bins

    def _check_mergeable(self, channel: str) -> None:
        for sample in (sample for part in self._parts.get(channel, ()) for sample in part.samples):
            for places in sample.bin_factors:
                raise ContractError(
                    f"{channel!r} has the shapefactor "
                    f"{self.parameters[places[0]].rpartition('[')[0]!r}, which is free in each "
                    "bin, so merging would change the model: keep its bins with "
                    f"fixed=[{channel!r}]"
                )

    def _merged_sums(self, rules: Rules) -> dict[str, Sums]:
        """A channel that the model lacks is empty."""
        some = next(iter(self._sums.values()))
        found = {}
        for channel, rule in rules.items():
            if channel in self._sums:
                found[channel] = self._sums[channel].merged(self._bins(channel, rule))
            else:
                yields = np.zeros((N_GROUPS, rule.n_bins, len(self.processes)))
                found[channel] = Sums.unvaried(Counts(yields, yields), some.varied)
        return found

    def _counts(self, rules: Rules) -> Counts:
        return Counts.joined([own.counts for own in self._merged_sums(rules).values()])

    def _whole_tally(self, rules: Rules, is_final: bool) -> Tally:
        sums = self._merged_sums(rules)
        counts = Counts.joined([own.counts for own in sums.values()])
        if isinstance(self._given, Declaration):
            templates = assembled(self._given, sums, is_final=is_final)
            observed = {
                c: Merger(self._bins(c, rules[c]))(own) for c, own in self._observed.items()
            }
            channels = [one._replace(observed=observed.get(one.name)) for one in templates.channels]
            return Tally(replace(templates, channels=tuple(channels)), counts)
        channels = []
        for name, rule in rules.items():
            parts = self._parts.get(name)
            if parts is None:
                channels.append(Channel(name, rule.n_bins, (), np.zeros(rule.n_bins)))
            elif len(parts) == 1:
                channels.append(parts[0].merged(self._bins(name, rule)))
            else:
                channels += joined_channels(parts, self._bins(name, rule))
        return Tally(replace(self._given, channels=tuple(channels)), counts)

    def _grids(self, on: Observables, n_cells: int, decimals: int | None = None) -> dict[str, Rule]:
        """Cells without an order of their own are put in that of the signal's share."""
        rules = self._own_rules()
        grids = super()._grids(
            {c: own for c, own in on.items() if c in self.edges}, n_cells, decimals
        )
        for channel, columns in on.items():
            if set(columns) != set(rules[channel].columns):
                check_known(columns, rules[channel].columns, "on", "observable")
                raise ContractError(f"on must name the histograms' axes, {rules[channel].columns}")
            if channel not in grids:
                ranks = np.argsort(np.argsort(self._purities(channel), kind="stable"))
                grids[channel] = rules[channel]._merged(
                    ranks * min(len(ranks), MAX_CELLS // 2) // len(ranks)
                )
        return {channel: grids[channel] for channel in on}

    def _smooth_cells(
        self, channel: str, yields: Floats, variances: Floats
    ) -> tuple[Floats, Floats]:
        """Some sums of a channel's cells, smoothed along each axis of numbers in turn."""
        axes, flat = self._axes[channel], yields.shape
        yields, variances = (
            one.reshape(*(axis.size for axis in axes), -1).copy() for one in (yields, variances)
        )
        for at, axis in enumerate(axes):
            for place in (
                np.ndindex(*np.delete(yields.shape[:-1], at)) if not axis.is_discrete else ()
            ):
                line = (*place[:at], slice(None), *place[at:])
                yields[line], variances[line], _ = smoothed(yields[line], variances[line])
        return yields.reshape(flat), variances.reshape(flat)

    def _purities(self, channel: str) -> Floats:
        sizes = np.abs(self._smooth_cells(channel, *self._sums[channel].counts.total())[0])
        return np.asarray(sizes @ self._is_signal / np.maximum(sizes.sum(axis=1), 1e-300))

    def _spectra(self, on: Mapping[str, str], max_rows: int) -> dict[str, Spectrum]:
        spectra = {}
        for channel, column in on.items():
            if channel not in self.edges:
                raise ContractError(
                    f"the histograms of {channel!r} do not have one axis of numbers"
                )
            check_known([column], [str(self.observable)], "on", "observable")
            self._check_mergeable(channel)
            edges, yields = self.edges[channel], self._sums[channel].counts.total()[0]
            bins, process = np.indices(yields.shape, dtype=np.int32).reshape(2, -1)
            points = Points(
                [_middles(self._axes[channel][0])[bins]],
                yields.ravel(),
                process,
                np.zeros_like(process),
            )
            spectra[channel] = Spectrum(edges[0], edges[-1], points, edges)
        return spectra

    def _regrouped(self, seed: int) -> Self:
        other, random = copy.copy(self), np.random.default_rng(seed)
        if seed:
            other._set(
                _sums={
                    c: own._replace(counts=Counts.dealt(*own.counts.total(), random))
                    for c, own in self._sums.items()
                }
            )
        return other


def _with_edges(axis: Axis) -> Axis:
    """Whole numbers lie in the bins from each to the next."""
    if isinstance(axis.marks, tuple) or not axis.is_discrete:
        return axis
    return Axis(axis.name, np.r_[axis.marks, axis.marks[-1] + 1], False)


def _middles(axis: Axis) -> np.ndarray:
    """A value in each cell."""
    if isinstance(axis.marks, tuple):
        return np.array(labels_of(axis), dtype=object)
    return np.asarray(np.nan_to_num(axis.marks[:-1] / 2 + axis.marks[1:] / 2))
