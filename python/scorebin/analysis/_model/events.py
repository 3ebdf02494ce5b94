"""Simulated events with their processes, channels and systematic uncertainties."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from scorebin._base.progress import progress
from scorebin._base.settings import as_flag
from scorebin._base.threads import in_parallel
from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._model.assembly import assembled
from scorebin.analysis._model.couplings import Couplings, Term, with_terms
from scorebin.analysis._model.declaration import Declaration, Interests, as_systematics, check_known
from scorebin.analysis._model.decoding import Events, Layout
from scorebin.analysis._model.filling import Assignment, VariedWeight
from scorebin.analysis._model.grid import Spectrum, cells_for
from scorebin.analysis._model.groups import N_GROUPS, Counts
from scorebin.analysis._model.samples import Samples
from scorebin.analysis._model.simulation import Simulation
from scorebin.analysis._model.source import Source, Tally
from scorebin.analysis._model.sums import MANY_CELLS, Evidence, Sums, smooth_on
from scorebin.analysis._model.systematics import Ensemble, Systematic
from scorebin.analysis._model.varied import varied_by
from scorebin.analysis._rules import EdgeRule
from scorebin.analysis._rules.base import Rules, bin_ranges, columns_of, label_rows, within
from scorebin.analysis._rules.edges import SINGLE_BIN
from scorebin.analysis._tables.rows import rows_by_code
from scorebin.errors import ContractError

# The parts of the events whose scatter tells a variation's noise in a few bins.
_PARTS = 16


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
    _samples: Samples = field(init=False)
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
            _samples=Samples.read(declared, nominal, census),
            _known_spectra={},
            _last_fill=[],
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
        terms = [VariedWeight(column, affected, "term") for column in couplings._columns]
        filled = self._samples.nominal.fill(cells, terms)
        given = np.moveaxis(varied_by(terms, len(affected)).spread(filled.shifts), 1, 3)
        sums = np.tensordot(couplings._mixtures, given, 1)
        if () in couplings._terms:
            sums[-1] -= filled.parts * np.reshape(given.any(axis=(0, 1, 2, 4)), (-1, 1))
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
        sizes = self._samples.nominal.reduce(
            [], lambda events: np.bincount(events.group, minlength=N_GROUPS), lambda a, b: a + b
        )
        if sizes.max() > 0.2 * sizes.sum() + 8:
            raise ContractError(
                f"the event_id column {event_id!r} has too few distinct values to tell events apart"
            )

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
        filled = self._samples.nominal.fill(cells)
        return self._with_term_counts(
            Counts(filled.yields[..., 0], filled.variances[..., 0]), cells
        )

    def _whole_tally(self, rules: Rules, is_final: bool) -> Tally:
        sums = self._smooth_sums(rules)
        counts = Counts.joined([own.counts for own in sums.values()])
        templates = assembled(self._declared, sums, is_final=is_final)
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
        filled, ranges = self._samples.fill(_bins_of(rules, n_parts)), bin_ranges(rules)

        def sums_of(channel: str) -> Sums:
            own, axis = ranges[channel], rules[channel]._axis
            counts = Counts(filled.yields[:, own, :, 0], filled.variances[:, own, :, 0])
            shifts = filled.shifts[:, :, own, 0].swapaxes(0, 1)
            raw = Sums.raw(
                counts, self._samples.varied, shifts.sum(axis=0) if n_parts > 1 else shifts[0]
            )
            if standard is None:
                return raw
            bins = (
                np.arange(own.stop - own.start)
                if axis is None
                else within(axis.edges, standard[channel])
            )
            evidence = Evidence(filled.parts[:, own, :, 0], shifts, filled.squares[:, own])
            return smooth_on(bins, raw, evidence, self._declared.pairs, self._is_signal)

        size = filled.shifts.size / len(rules) * (standard is not None)
        return dict(zip(rules, in_parallel(sums_of, rules, size), strict=True))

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

    def _regrouped(self, seed: int) -> Self:
        is_same = seed == self._samples.nominal.layout.seed
        return self if is_same else self._on(self._samples.regrouped(seed))

    def _subsample(self, columns: Sequence[str], max_rows: int) -> Self:
        terms = self.couplings._columns if self.couplings else []
        return self._on(self._samples.subsample(columns, terms, max_rows))

    def _on(self, samples: Samples) -> Self:
        other = copy.copy(self)
        other._set(_samples=samples, _last_fill=[])
        return other

    def _spectra(self, on: Mapping[str, str], max_rows: int) -> dict[str, Spectrum]:
        known = self._known_spectra
        if missing := {
            c: [column] for c, column in on.items() if (c, column, max_rows) not in known
        }:
            extents, points = (
                self._samples.nominal.extents(missing),
                self._samples.points(missing, max_rows),
            )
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
        fold_of = np.append(folds, [~np.any(folds, axis=0)], axis=0).argmax(axis=0).astype(np.int32)
        for channel, bins in bin_ranges(rules[0]).items():
            index = events.in_channel(channel)
            groups = events.group if index is None else events.group[index]
            for rows, own in zip(
                rows_by_code(fold_of.take(groups), len(folds)), rules, strict=False
            ):
                chosen = rows if index is None else index[rows]
                labels[chosen] = own[channel]._label(events.rows, chosen) + bins.start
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
