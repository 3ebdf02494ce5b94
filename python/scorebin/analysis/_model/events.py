"""Simulated events with their processes, channels and systematic uncertainties."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from scorebin._base.arrays import packed
from scorebin._base.progress import progress
from scorebin._base.settings import as_flag
from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._model.couplings import Couplings, Term, with_terms
from scorebin.analysis._model.declaration import (
    Declaration,
    Interests,
    as_systematics,
    check_known,
)
from scorebin.analysis._model.grid import Points, Spectrum, cells_for
from scorebin.analysis._model.groups import N_GROUPS, Counts
from scorebin.analysis._model.simulation import (
    Assignment,
    Events,
    Filled,
    Layout,
    Shift,
    Simulation,
    VariedWeight,
)
from scorebin.analysis._model.source import Source, Tally
from scorebin.analysis._model.sums import (
    MANY_CELLS,
    Sums,
    roughness_noise,
    scatter_noise,
    smooth_variations,
)
from scorebin.analysis._model.systematics import (
    AnyVariation,
    ColumnVariation,
    Ensemble,
    Pair,
    SampleVariation,
    Systematic,
)
from scorebin.analysis._rules import EdgeRule
from scorebin.analysis._rules.base import Rules, bin_ranges, columns_of, label_rows, within
from scorebin.analysis._rules.edges import SINGLE_BIN
from scorebin.analysis._rules.scores import Features
from scorebin.errors import ContractError
from scorebin.likelihood._templates import Merger

# The parts of the events whose scatter tells a variation's noise in a few bins.
_PARTS = 16


class _VariedEvents(NamedTuple):
    simulation: Simulation
    affected: Mask


@dataclass(frozen=True, repr=False, init=False, eq=False)
class Model(Source):
    """Simulated events, and the template fit that will be made of them.

    The fit measures ``mu``, a factor on the signal. The events are not copied, so they must not
    change while the model is in use.

    Parameters
    ----------
    events
        A pandas, polars or Arrow table, a dict of arrays, a record array, or an uproot tree or
        its ``arrays()``. A dict of such tables, by process, needs no process column. A list of
        tables may stand for any one.
    process
        The column that names each event's process.
    weight
        The column of expected yields, which may be signed; by default each event counts once.
    signal
        The signal process, or several that scale together. A dict from names to processes gives
        several strengths, which are fitted together.
    hypotheses
        In place of ``signal``: processes of which one is the signal at a time, such as the masses
        of a scan. A dict from names to processes gives each several.
    couplings
        `Couplings` to measure, with a signal or without.
    systematics
        `Normalization`, `WeightVariation`, `ColumnVariation`, `SampleVariation`, `Envelope` and
        `Replicas` objects. Those with one name share a nuisance parameter.
    channel
        The column that names each event's channel, if there are several.
    event_id
        A column of numbers that identifies an event across rows and varied samples, so that its
        copies stay in one fold. By default the row's number does.
    trained_on
        A column that is true for the rows that trained your classifier. They are left out, and the
        other rows of each process are scaled to its whole yield.
    smooth
        Whether a noisy variation's template is an estimate of its true shape, whose uncertainty is
        part of the fit. False gives the raw ones.
    """

    processes: tuple[str, ...]
    signal: tuple[str, ...]
    channels: tuple[str, ...]
    systematics: tuple[Systematic, ...]
    channel_column: str | None
    n_events: int
    yields: dict[str, float]
    smooth: bool
    hypotheses: tuple[str, ...]
    couplings: Couplings | None
    _terms: list[Term] = field(init=False)
    _declared: Declaration = field(init=False)
    _nominal: Simulation = field(init=False)
    _members: list[VariedWeight | _VariedEvents] = field(init=False)
    _n_rows: Floats = field(init=False)
    _known_spectra: dict[tuple[str, str, int], Spectrum] = field(init=False)
    _last_fill: list[tuple[Rules, dict[str, Sums]]] = field(init=False)

    @progress("Model")
    def __init__(
        self,
        events: Any,
        *,
        process: str | None = None,
        weight: str | None = None,
        signal: Any = None,
        hypotheses: Any = None,
        couplings: Couplings | None = None,
        systematics: Iterable[Systematic] = (),
        channel: str | None = None,
        event_id: str | None = None,
        trained_on: str | None = None,
        smooth: bool = True,
    ) -> None:
        roles = {"process": process, "weight": weight, "channel": channel, "event_id": event_id}
        for role, column in (roles | {"trained_on": trained_on}).items():
            if not (column is None or isinstance(column, str)):
                raise TypeError(f"{role} must be the name of a column, not {type(column).__name__}")
        nominal = Simulation.of(
            events, Layout(process, weight, channel, event_id, trained_on), "events"
        )
        census = nominal.census()
        if not census:
            raise ContractError("events is empty: it has no rows")
        channels, processes = (tuple(sorted(set(names))) for names in zip(*census, strict=True))
        items = tuple(_with_entries(item, nominal) for item in as_systematics(systematics))
        interests = Interests.of(signal, hypotheses, couplings)
        declared = Declaration(processes, channels, interests, items)
        self._set(
            processes=processes,
            signal=declared.signal,
            channels=channels,
            parameters=tuple(declared.parameters),
            hypotheses=tuple(interests.strengths) * interests.is_family,
            couplings=couplings,
            systematics=items,
            channel_column=channel,
            n_events=census.total(),
            smooth=as_flag(smooth, "smooth"),
            _declared=declared,
            _nominal=nominal.decoded(
                replace(nominal.layout, processes=processes, channels=channels)
            ),
            _n_rows=np.array([[census[c, p] for p in processes] for c in channels], dtype=float),
            _known_spectra={},
            _last_fill=[],
        )
        self._set(
            _members=[
                one for item, _ in declared.variations for one in self._read_members(item, nominal)
            ]
        )
        # This pass also finds any weight that is not finite.
        totals = self._sums(dict.fromkeys(channels, SINGLE_BIN), n_parts=1)
        yields = sum(own.counts.yields.sum(axis=(0, 1)) for own in totals.values())
        self._set(yields=dict(zip(processes, np.asarray(yields).tolist(), strict=True)))
        declared.check_totals(totals)
        self._set(_empty_channels=tuple(c for c, own in totals.items() if not np.any(own.counts)))
        self._set(_terms=self._read_terms(couplings, nominal) if couplings else [])
        if event_id is not None:
            self._check_groups(event_id)

    def _read_terms(self, couplings: Couplings, nominal: Simulation) -> list[Term]:
        check_known(couplings.processes or (), self.processes, "couplings", "process")
        nominal.check_columns(couplings._columns, couplings.processes or ())
        # Terms that cancel over all events do not within each group.
        sums = self._term_sums(couplings, _bins_of(dict.fromkeys(self.channels, SINGLE_BIN), None))
        sizes = np.abs(sums).sum(axis=(1, 2, 4))
        return [
            Term(process, monomial)
            for monomial, own in zip(couplings._terms, sizes, strict=True)
            for process, size in zip(self.processes, own, strict=True)
            if size > (0 if monomial else 1e-6 * abs(self.yields[process]))
        ]

    def _term_sums(self, couplings: Couplings, cells: Assignment) -> Floats:
        """Of shape [term, group, cell, process, factor]."""
        affected = tuple(self._declared.mask(couplings.processes).tolist())
        filled = self._nominal.fill(
            cells, [VariedWeight(c, affected, "term") for c in couplings._columns]
        )
        sums = np.tensordot(couplings._mixtures, filled.shifts, 1)
        if () in couplings._terms:
            sums[-1] -= filled.parts * np.reshape(filled.shifts.any(axis=(0, 1, 2, 4)), (-1, 1))
        return sums

    def _with_term_counts(self, counts: Counts, cells: Assignment) -> Counts:
        """The terms follow the processes. Their own simulation error is left out."""
        if not self.couplings:
            return counts
        sums, monomials = self._term_sums(self.couplings, cells), list(self.couplings._terms)
        places = [
            (monomials.index(t.monomial), self.processes.index(t.process)) for t in self._terms
        ]
        terms = np.stack([sums[term, :, :, process, 0] for term, process in places], axis=-1)
        return Counts(np.dstack([counts.yields, terms]), np.dstack([counts.variances, 0 * terms]))

    def _check_groups(self, event_id: str) -> None:
        sizes = self._nominal.reduce(
            [], lambda events: np.bincount(events.group, minlength=N_GROUPS), lambda a, b: a + b
        )
        if sizes.max() > 0.2 * sizes.sum() + 8:
            raise ContractError(
                f"the event_id column {event_id!r} has too few distinct values to tell events apart"
            )

    def _read_members(
        self, item: AnyVariation, nominal: Simulation
    ) -> Sequence[VariedWeight | _VariedEvents]:
        members, mask = item._members, self._declared.mask(item.processes)
        if isinstance(item, SampleVariation):
            return self._varied_samples(item)
        if isinstance(item, ColumnVariation):
            nominal.check_columns(
                [new for side in members.values() for new in side.values()], item.processes or ()
            )
            for side in members.values():
                nominal.check_columns(list(side), ())
            shifts = (Shift(dict(side), tuple(mask.tolist())) for side in members.values())
            return [
                _VariedEvents(replace(self._nominal, shift=shift, kept=mask), mask)
                for shift in shifts
            ]
        columns = [
            column[0] if isinstance(column, tuple) else column for column in members.values()
        ]
        if not all(isinstance(column, str) for column in columns):
            raise TypeError(f"the members of {item.name!r} must be the names of columns")
        nominal.check_columns(columns, item.processes or ())
        kind: Literal["factor", "weight"] = (
            "factor" if getattr(item, "factors", False) else "weight"
        )
        return [VariedWeight(column, tuple(mask.tolist()), kind) for column in members.values()]

    def _varied_samples(self, variation: SampleVariation) -> list[_VariedEvents]:
        sides, held = [], dict[str, Collection[tuple[str, str]]]()
        for side, events in variation._members.items():
            title = f"the {side.replace('side', 'sample')} of {variation.name!r}"
            sides.append(Simulation.of(events, self._nominal.layout, title))
            held[title] = sides[-1].census()
            if not held[title]:
                raise ContractError(f"{title} is empty")
        affected = variation.processes or {name for found in held.values() for _, name in found}
        is_affected = self._declared.mask(affected)
        # Missing events would read as a variation that takes a whole yield away.
        filled = np.compress(self._n_rows[:, is_affected].any(axis=1), self.channels).tolist()
        for title, found in held.items():
            channels, processes = (sorted(set(names)) for names in zip(*found, strict=True))
            check_known(processes, self.processes, title, "process")
            check_known(channels, self.channels, title, "channel")
            if missing := set(affected).difference(processes):
                raise ContractError(
                    f"{title} has no events of {min(missing)!r}: add them, or name the processes "
                    "that vary in processes="
                )
            if missing := set(filled).difference(channels):
                raise ContractError(
                    f"{title} has no events in the channel {min(missing)!r}: add them, or the "
                    "nominal ones if nothing varies there"
                )
        kept = (replace(side, kept=is_affected).decoded(side.layout) for side in sides)
        return [_VariedEvents(side, is_affected) for side in kept]

    def _fill(self, cells: Assignment) -> tuple[Filled, dict[int, Floats]]:
        """The sums, with a change for each member, and the variances of those with other events."""
        places = [at for at, one in enumerate(self._members) if isinstance(one, VariedWeight)]
        filled = self._nominal.fill(
            cells, [one for one in self._members if isinstance(one, VariedWeight)]
        )
        if len(places) == len(self._members):
            return filled, {}
        shifts, variances = np.zeros((len(self._members), *filled.parts.shape)), {}
        shifts[places] = filled.shifts
        for at, one in enumerate(self._members):
            if isinstance(one, _VariedEvents):
                own = one.simulation.fill(cells)
                shifts[at] = (own.parts - filled.parts) * one.affected[:, None]
                variances[at] = own.variances.sum(axis=0)
        return filled._replace(shifts=shifts), variances

    def _counts(self, rules: Rules) -> Counts:
        return self._nominal_counts(_bins_of(rules, None))

    def _fold_counts(self, folds: list[Mask], rules: list[Rules]) -> Counts:
        """Groups that no fold holds out are left empty."""
        return self._nominal_counts(_fold_bins_of(folds, rules))

    def _held_back_counts(self, groups: Mask, rules: Rules) -> Counts:
        """The sums of some groups, which stand for the whole sample and are dealt anew."""
        counts = self._nominal_counts(_fold_bins_of([groups], [rules])._replace(is_regrouped=True))
        return Counts(*(one / groups.mean() for one in counts))

    def _nominal_counts(self, cells: Assignment) -> Counts:
        filled = self._nominal.fill(cells)
        return self._with_term_counts(
            Counts(filled.yields[..., 0], filled.variances[..., 0]), cells
        )

    def _whole_tally(self, rules: Rules, is_final: bool) -> Tally:
        sums = self._smooth_sums(rules)
        counts = Counts.joined([own.counts for own in sums.values()])
        templates = self._declared.templates(sums, is_final=is_final)
        if self.couplings:
            counts = self._with_term_counts(counts, _bins_of(rules, None))
            terms = counts.total()[0][:, len(self.processes) :]
            templates = with_terms(templates, self._terms, terms, is_final)
        return Tally(templates, counts)

    def _with_smoothing(self, smooth: bool) -> Self:
        other = copy.copy(self)
        other._set(smooth=smooth, _last_fill=[])
        return self if smooth == self.smooth else other

    def _sums(
        self, rules: Rules, n_parts: int, standard: Mapping[str, Floats] | None = None
    ) -> dict[str, Sums]:
        """With ``standard``, the noisy variations are smoothed, on its edges where it has any."""
        (filled, varied), found = self._fill(_bins_of(rules, n_parts)), {}
        for channel, own in bin_ranges(rules).items():
            counts = Counts(filled.yields[:, own, :, 0], filled.variances[:, own, :, 0])
            parts, shifts = (
                filled.parts[:, own, :, 0],
                filled.shifts[:, :, own, :, 0].swapaxes(0, 1),
            )
            found[channel] = Sums.raw(counts, shifts.sum(axis=0) if n_parts > 1 else shifts[0])
            if standard is not None:
                axis = rules[channel]._axis
                edges = None if axis is None else (axis.edges, standard[channel])
                found[channel] = self._smoothed(
                    found[channel],
                    parts,
                    shifts,
                    {at: one[own, :, 0] for at, one in varied.items()},
                    edges,
                )
        return found

    def _smooth_sums(self, rules: Rules) -> dict[str, Sums]:
        """A variation is smoothed on one grid, whatever edges are asked for, so all agree."""
        for known, sums in self._last_fill:
            if (merged := _merged(sums, known, rules)) is not None:
                return merged
        if not (self.smooth and self._declared.pairs):
            finer, sums = rules, self._sums(rules, n_parts=1)
        else:
            axes = {c: rule._axis for c, rule in rules.items() if rule._axis is not None}
            on = {c: (axis.column,) for c, axis in axes.items() if c in self.channels}
            grids = {
                c: grid._axis
                for c, grid in self._grids(on, cells_for(1, len(self.channels))).items()
            }
            standard = {c: (grids.get(c) or axis).edges for c, axis in axes.items()}
            finer = dict(rules)
            for channel, axis in axes.items():
                edges = np.union1d(axis.edges[1:-1], standard[channel][1:-1])
                finer[channel] = EdgeRule(axis.column, np.r_[-np.inf, edges, np.inf])
            sizes = [
                len(standard[c]) - 1 if c in standard else rule.n_bins for c, rule in rules.items()
            ]
            sums = self._sums(finer, 1 if min(sizes) >= MANY_CELLS else _PARTS, standard)
        if all(rule._axis is not None or not rule.columns for rule in rules.values()):
            self._last_fill[:] = [(finer, sums)]
        return _merged(sums, finer, rules) or sums

    def _smoothed(
        self,
        raw: Sums,
        parts: Floats,
        shifts: Floats,
        varied: Mapping[int, Floats],
        edges: tuple[Floats, Floats] | None,
    ) -> Sums:
        """``edges`` are those of the raw sums, and the coarser ones to smooth on."""
        bins = np.arange(parts.shape[1]) if edges is None else within(*edges)
        add = Merger(bins)
        merged = raw.merged(bins)
        if add.n_bins >= MANY_CELLS:
            yields, variances = merged.counts.total()
            bounds = [
                add(varied[at], 0) if at in varied else variances
                for at in range(len(raw.shifts) + 1)
            ]
            noise = roughness_noise(yields, merged.shifts, np.array(bounds))
        else:
            noise = scatter_noise(add(parts, 1), add(shifts, 2))
        found = smooth_variations(merged, self._declared.pairs, noise, self._is_signal)
        if add.n_bins == len(bins) or not found.is_smoothed.any():
            return found if found.is_smoothed.any() else raw
        # An edge inside a cell divides the estimate as it does the events.
        sizes = raw.counts.total()[1].sum(axis=1) + 1e-300
        shares = (sizes / add(sizes)[bins])[:, None]
        changes = np.where(found.is_smoothed[:, None], found.shifts[:, bins] * shares, raw.shifts)
        return Sums(raw.counts, changes, found.doubts[:, bins] * shares, found.unknown)

    def _regrouped(self, seed: int) -> Self:
        if seed == self._nominal.layout.seed:
            return self
        other = copy.copy(self)
        other._set(
            _nominal=self._nominal.decoded(replace(self._nominal.layout, seed=seed)), _last_fill=[]
        )
        layout = other._nominal.layout
        other._set(
            _members=[
                one._replace(simulation=one.simulation.decoded(layout))
                if isinstance(one, _VariedEvents)
                else one
                for one in self._members
            ]
        )
        return other

    def _moments(
        self, channel: str, columns: Sequence[str], features: Features
    ) -> dict[int, Floats]:
        """Each parameter's slope of the summed features, as [group, process, feature]."""

        def assign(events: Events) -> tuple[Labels, Floats]:
            index = events.in_channel(channel)
            own = features._of([events.rows.finite(name, index) for name in columns])
            if index is None:
                return np.zeros(len(own), np.int32), own
            cells = np.full(len(events.rows), -1, dtype=np.int32)
            factors = np.zeros((len(cells), len(features)))
            cells[index], factors[index] = 0, own
            return cells, factors

        found: dict[int, Floats] = {}
        cells = Assignment(columns, 1, assign, len(features), None)
        if self.couplings:
            slopes = np.tensordot(self.couplings._slopes, self._term_sums(self.couplings, cells), 1)
            found = dict(
                zip(map(self.parameters.index, self.couplings._point), slopes[:, :, 0], strict=True)
            )
        if self._declared.pairs:
            shifts = self._fill(cells)[0].shifts[:, :, 0]
            for item, own in self._declared.variations:
                if isinstance(item, Pair):
                    down, up = item._sides(shifts[own])
                    place = self.parameters.index(item.name)
                    found[place] = found.get(place, 0) + (up - down) / 2
        return found

    def _rates(self, max_rows: int) -> Floats:
        """Rates of thinning that share ``max_rows`` equally among the processes that need it."""
        counts = np.sort(self._n_rows, axis=None)
        shares = (max_rows - (np.cumsum(counts) - counts)) / np.arange(len(counts), 0, -1)
        cap = max(shares.max(), 1.0) if counts.sum() > max_rows else np.inf
        return np.asarray(np.minimum(1.0, cap / np.maximum(self._n_rows, 1)))

    def _subsample(self, columns: Sequence[str], max_rows: int) -> Self:
        """The same model on about ``max_rows`` events, in memory, with only its paired weights."""
        rates, members = self._rates(max_rows), list(self._members)
        for item, own in self._declared.variations:
            if isinstance(item, Ensemble):
                members[own] = [VariedWeight("", ())] * (own.stop - own.start)
        weights = [str(one.column) for one in members if isinstance(one, VariedWeight)]
        weights += self.couplings._columns if self.couplings else []
        thinned = copy.copy(self)
        thinned._set(
            _nominal=self._nominal.subsample([*columns, *filter(None, weights)], rates),
            _members=[
                one._replace(simulation=one.simulation.subsample(columns, rates))
                if isinstance(one, _VariedEvents)
                else one
                for one in members
            ],
            _last_fill=[],
        )
        return thinned

    def _points(self, on: Mapping[str, Sequence[str]], max_rows: int) -> dict[str, Points]:
        """The observables of about ``max_rows`` nominal events."""
        names = list(dict.fromkeys(name for columns in on.values() for name in columns))
        sample = self._nominal.subsample(names, self._rates(max_rows))
        events = sample.reduce(names, lambda events: events, Events.joined)
        weight, group = events.weight * events.inflation, events.group
        weight = weight if sample.scales is None else weight * sample.scales[events.process]
        points = {}
        for channel, columns in on.items():
            inside = events.channel == self.channels.index(channel)
            values = [packed(events.rows.numbers(name)[inside]) for name in columns]
            points[channel] = Points(values, weight[inside], events.process[inside], group[inside])
        return points

    def _coupled_points(
        self, channel: str, columns: Sequence[str], max_rows: int
    ) -> tuple[Points, Floats]:
        """Points, and the relative slope of their weights by each coupling: [coupling, point]."""
        couplings, weight = self.couplings, self._nominal.layout.weight
        extra = [*couplings._columns, *filter(None, [weight])] if couplings else []
        points = self._points({channel: [*columns, *extra]}, max_rows)[channel]
        slopes, terms = np.empty((0, len(points.weight))), points.columns[len(columns) :]
        if couplings:
            weights = terms.pop() if weight else np.ones(len(points.weight))
            slopes = couplings._slopes @ couplings._mixtures @ np.nan_to_num(terms)
            is_coupled = self._declared.mask(couplings.processes)[points.process]
            slopes /= np.where(is_coupled & (weights != 0), weights, np.inf)
        return points._replace(columns=points.columns[: len(columns)]), slopes

    def _spectra(self, on: Mapping[str, str], max_rows: int) -> dict[str, Spectrum]:
        known = self._known_spectra
        if missing := {
            c: [column] for c, column in on.items() if (c, column, max_rows) not in known
        }:
            extents, points = self._nominal.extents(missing), self._points(missing, max_rows)
            known |= {
                (c, on[c], max_rows): Spectrum(*extents[c, on[c]], points[c]) for c in missing
            }
        return {channel: known[channel, column, max_rows] for channel, column in on.items()}

    def _summary(self) -> dict[str, object]:
        return {"n_events": self.n_events, **super()._summary()}


def _with_entries(item: Systematic, nominal: Simulation) -> Systematic:
    """Say which entries of a column of vectors are members."""
    if not (isinstance(item, Ensemble) and isinstance(item.members, str)):
        return item
    nominal.check_columns([item.members], item.processes or ())
    length = nominal.vector_length(item.members)
    if max(item.entries or [0]) >= length:
        raise ContractError(f"the vectors in {item.members!r} have only {length} entries")
    return replace(item, entries=item.entries or range(length))


def _bins_of(rules: Rules, n_parts: int | None) -> Assignment:
    def assign(events: Events) -> tuple[Labels, None]:
        return label_rows(rules, events.rows, events.in_channel), None

    return Assignment(
        columns_of(rules), sum(rule.n_bins for rule in rules.values()), assign, 1, n_parts
    )


def _fold_bins_of(folds: list[Mask], rules: list[Rules]) -> Assignment:
    def assign(events: Events) -> tuple[Labels, None]:
        labels = np.full(len(events.rows), -1, np.int32)
        for held, own in zip(folds, rules, strict=True):
            is_held = held[events.group]
            for channel, bins in bin_ranges(own).items():
                index = events.in_channel(channel)
                index = np.flatnonzero(is_held) if index is None else index[is_held[index]]
                labels[index] = own[channel]._label(events.rows, index) + bins.start
        return labels, None

    return _bins_of(rules[0], None)._replace(assign=assign)


def _merged(sums: dict[str, Sums], fine: Rules, rules: Rules) -> dict[str, Sums] | None:
    """The sums under other rules, if each of their bins is made of whole fine ones."""
    if fine.keys() != rules.keys():
        return None
    merged = {}
    for channel, rule in rules.items():
        own, axis = fine[channel]._axis, rule._axis
        if rule is fine[channel]:
            merged[channel] = sums[channel]
        elif (
            own
            and axis
            and own.column == axis.column
            and np.isin(axis.edges[1:-1], own.edges[1:-1]).all()
        ):
            merged[channel] = sums[channel].merged(within(own.edges, axis.edges))
        else:
            return None
    return merged
