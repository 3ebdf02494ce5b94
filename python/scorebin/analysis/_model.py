"""Simulated events with their processes, channels and systematic uncertainties."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from scorebin._base.arrays import packed
from scorebin._base.progress import progress
from scorebin._base.types import Floats, Labels
from scorebin.analysis._rules import SINGLE_BIN, Features, Rules, columns_of, label_rows
from scorebin.analysis._sample import Cells, Events, Layout, Sample, VariedWeight
from scorebin.analysis._source import Axis, Points, Source, Templates, check_known, mirrored
from scorebin.analysis._sums import N_GROUPS, Mask, Sums
from scorebin.analysis._systematics import SampleVariation, Systematic, WeightVariation, as_names
from scorebin.errors import ContractError


class _VariedSamples(NamedTuple):
    sides: tuple[Sample | None, Sample | None]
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
        its ``arrays()``. A dict of such tables, by process, needs no process column.
    process
        The column that names each event's process.
    weight
        The column of expected yields, which may be signed; by default each event counts once.
    signal
        The signal process, or several that scale together.
    systematics
        `Normalization`, `WeightVariation` and `SampleVariation` objects.
    channel
        The column that names each event's channel, if there are several.
    event_id
        A column of numbers that identifies an event across rows and varied samples, so that its
        copies stay in one fold. By default the row's number does.
    """

    processes: tuple[str, ...]
    signal: tuple[str, ...]
    channels: tuple[str, ...]
    systematics: tuple[Systematic, ...]
    channel_column: str | None
    n_events: int
    yields: dict[str, float]
    _nominal: Sample = field(init=False)
    _varied: dict[str, _VariedSamples] = field(init=False)
    _counts: Floats = field(init=False)

    @progress("Model")
    def __init__(
        self,
        events: Any,
        *,
        process: str | None = None,
        weight: str | None = None,
        signal: Any,
        systematics: Iterable[Systematic] = (),
        channel: str | None = None,
        event_id: str | None = None,
    ) -> None:
        roles = {"process": process, "weight": weight, "channel": channel, "event_id": event_id}
        for role, column in roles.items():
            if not (column is None or isinstance(column, str)):
                raise TypeError(f"{role} must be the name of a column, not {type(column).__name__}")
        nominal = Sample.of(events, Layout(process, weight, channel, event_id), "events")
        census = nominal.census()
        if not census:
            raise ContractError("events is empty: it has no rows")
        channels, processes = (tuple(sorted(set(names))) for names in zip(*census, strict=True))
        layout = replace(nominal.layout, processes=processes, channels=channels)
        self._set(
            processes=processes,
            signal=as_names(signal, "signal"),
            channels=channels,
            systematics=tuple(systematics),
            channel_column=channel,
            n_events=census.total(),
            _nominal=nominal.decoded(layout),
            _counts=np.array([[census[c, p] for p in processes] for c in channels], dtype=float),
        )
        self._check_names()
        for item in self._variations:
            if isinstance(item, WeightVariation):
                columns = [side for side in (item.up, item.down) if side is not None]
                nominal.check_columns(columns, item.processes or ())
        samples = (item for item in self.systematics if isinstance(item, SampleVariation))
        self._set(_varied={item.name: self._varied_samples(item) for item in samples})
        # This pass also finds any weight that is not finite.
        totals = self._sums(dict.fromkeys(channels, SINGLE_BIN)).total().yields.sum(axis=0)
        self._set(yields=dict(zip(processes, totals.tolist(), strict=True)))
        self._check_totals(totals)

    def _varied_samples(self, variation: SampleVariation) -> _VariedSamples:
        sides: list[Sample | None] = []
        held: dict[str, Collection[tuple[str, str]]] = {}
        for side, events in (("up", variation.up), ("down", variation.down)):
            title = f"the {side} sample of {variation.name!r}"
            sample = None if events is None else Sample.of(events, self._nominal.layout, title)
            if sample is not None:
                held[title] = sample.census()
                if not held[title]:
                    raise ContractError(f"{title} is empty")
            sides.append(None if sample is None else sample.decoded(sample.layout))
        affected = variation.processes or {name for found in held.values() for _, name in found}
        is_affected = self._mask(affected)
        # Missing events would read as a variation that takes a whole yield away.
        filled = np.compress(self._counts[:, is_affected].any(axis=1), self.channels).tolist()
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
        return _VariedSamples((sides[0], sides[1]), is_affected)

    def _varied_weights(self) -> list[VariedWeight]:
        return [
            VariedWeight(column, tuple(self._mask(item.processes or self.processes).tolist()))
            for item in self.systematics
            if isinstance(item, WeightVariation)
            for column in (item.up, item.down)
            if column is not None
        ]

    def _fill(self, cells: Cells, *, by_process: bool) -> Templates:
        """Arrays of shape [cell, process, factor]; changes keep their processes only if asked."""
        yields, variances, shifts = self._nominal.histogram(
            cells, self._varied_weights(), by_process=by_process
        )

        def sample_shift(sample: Sample | None, affected: Mask) -> Floats | None:
            if sample is None:
                return None
            shift = (sample.histogram(cells).yields - yields) * affected[:, None]
            return np.asarray(shift if by_process else shift.sum(axis=1, keepdims=True))

        variations, remaining = {}, iter(shifts)
        for item in self._variations:
            if isinstance(item, WeightVariation):
                up, down = (
                    None if side is None else next(remaining) for side in (item.up, item.down)
                )
            else:
                sides, affected = self._varied[item.name]
                up, down = (sample_shift(side, affected) for side in sides)
            variations[item.name] = mirrored(up, down)
        return Templates(yields, variances, variations)

    def _sums(self, rules: Rules) -> Sums:
        yields, variances, variations = self._fill(_bins_of(rules, N_GROUPS), by_process=False)
        shape = (N_GROUPS, len(yields) // N_GROUPS)
        slopes = np.array([(up - down) / 2 for up, down in variations.values()]).reshape(-1, *shape)
        return self._assemble(
            rules, yields.reshape(*shape, -1), variances.reshape(*shape, -1), slopes
        )

    def _templates(self, rules: Rules) -> Templates:
        yields, variances, variations = self._fill(_bins_of(rules, 1), by_process=True)
        changes = {name: (up[..., 0], down[..., 0]) for name, (up, down) in variations.items()}
        return Templates(yields[..., 0], variances[..., 0], changes)

    def _moments(self, channel: str, columns: Sequence[str], features: Features) -> Floats:
        """Each variation's slope of the summed features: [variation, group, process, feature]."""

        def assign(events: Events) -> tuple[Labels, Floats]:
            index = events.in_channel(channel)
            inside = slice(None) if index is None else index
            cells = np.full(len(events.rows), -1, dtype=np.int32)
            factors = np.zeros((len(cells), len(features)))
            cells[inside] = events.group[inside]
            factors[inside] = features._of([events.rows.finite(name, index) for name in columns])
            return cells, factors

        filled = self._fill(Cells(columns, N_GROUPS, assign, len(features)), by_process=True)
        slopes = [(up - down) / 2 for up, down in filled.variations.values()]
        return np.array(slopes).reshape(-1, *filled.yields.shape)

    def _rates(self, max_rows: int) -> Floats:
        """Rates of thinning that share ``max_rows`` equally among the processes that need it."""
        counts = np.sort(self._counts, axis=None)
        shares = (max_rows - (np.cumsum(counts) - counts)) / np.arange(len(counts), 0, -1)
        cap = max(shares.max(), 1.0) if counts.sum() > max_rows else np.inf
        return np.asarray(np.minimum(1.0, cap / np.maximum(self._counts, 1)))

    def _subsample(self, columns: Sequence[str], max_rows: int) -> "Model":
        """The same model on about ``max_rows`` events, in memory."""
        rates = self._rates(max_rows)
        weights = [varied.column for varied in self._varied_weights()]

        def thin(sample: Sample | None) -> Sample | None:
            return None if sample is None else sample.subsample(columns, rates)

        thinned = copy.copy(self)
        thinned._set(
            _nominal=self._nominal.subsample([*columns, *weights], rates),
            _varied={
                name: _VariedSamples((thin(up), thin(down)), affected)
                for name, ((up, down), affected) in self._varied.items()
            },
        )
        return thinned

    def _points(self, on: Mapping[str, Sequence[str]], max_rows: int) -> dict[str, Points]:
        """The observables of about ``max_rows`` nominal events."""
        names = list(dict.fromkeys(name for columns in on.values() for name in columns))
        sample = self._nominal.subsample(names, self._rates(max_rows))
        events = sample.reduce(names, lambda events: events, Events.joined)
        weight, group = events.weight * events.inflation, events.group
        points = {}
        for channel, columns in on.items():
            inside = events.channel == self.channels.index(channel)
            values = [packed(events.rows.numbers(name)[inside]) for name in columns]
            points[channel] = Points(values, weight[inside], events.process[inside], group[inside])
        return points

    def _axes(self, on: Mapping[str, str], max_rows: int) -> dict[str, Axis]:
        columns = {channel: [column] for channel, column in on.items()}
        extents, points = self._nominal.extents(columns), self._points(columns, max_rows)
        return {name: Axis(*extents[name, column], points[name]) for name, column in on.items()}

    def _summary(self) -> dict[str, object]:
        return {"n_events": self.n_events, **super()._summary()}


def _bins_of(rules: Rules, n_groups: int) -> Cells:
    """Cells for the bins of each group, or for whole bins if there is one group."""
    n_bins = sum(rule.n_bins for rule in rules.values())

    def assign(events: Events) -> tuple[Labels, None]:
        bins = label_rows(rules, events.rows, events.in_channel)
        if n_groups > 1:
            bins = np.where(bins < 0, -1, events.group * n_bins + bins)
        return bins, None

    return Cells(columns_of(rules), n_groups * n_bins, assign)
