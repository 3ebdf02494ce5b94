"""The nominal events, and those of each member of each variation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from scorebin._base.arrays import packed
from scorebin._base.threads import in_parallel
from scorebin._base.types import Floats, Labels
from scorebin.analysis._model.declaration import Declaration, check_known
from scorebin.analysis._model.decoding import Events, Shift
from scorebin.analysis._model.filling import Assignment, Filled, VariedWeight, change_of
from scorebin.analysis._model.grid import Points
from scorebin.analysis._model.simulation import Simulation
from scorebin.analysis._model.systematics import (
    AnyVariation,
    ColumnVariation,
    Ensemble,
    SampleVariation,
)
from scorebin.analysis._model.varied import Varied, varied_by
from scorebin.errors import ContractError

Member = VariedWeight | Shift | Simulation

# From so many members times processes times channels on, a pass to find the idle pairs pays.
_MANY_TEMPLATES = 10_000


@dataclass(frozen=True, eq=False)
class Samples:
    declared: Declaration
    nominal: Simulation
    n_rows: Floats
    """Of the nominal events, as [channel, process]."""
    members: Sequence[Member] = ()

    @classmethod
    def read(
        cls, declared: Declaration, given: Simulation, census: Mapping[tuple[str, str], int]
    ) -> Self:
        processes, channels = declared.processes, declared.channels
        nominal = given.decoded(replace(given.layout, processes=processes, channels=channels))
        n_rows = np.array([[census[c, p] for p in processes] for c in channels], dtype=float)
        bare, items = cls(declared, nominal, n_rows), [item for item, _ in declared.variations]
        size = nominal.n_decoded * any(isinstance(item, SampleVariation) for item in items)
        groups = in_parallel(lambda item: bare._members_of(item, given), items, size)
        samples = replace(bare, members=[one for own in groups for one in own])
        is_many = len(samples.varied) * len(channels) >= _MANY_TEMPLATES
        return samples._narrowed() if is_many else samples

    @cached_property
    def varied(self) -> Varied:
        return varied_by(self.members, len(self.declared.processes))

    def fill(self, cells: Assignment) -> Filled:
        own = {at: one for at, one in enumerate(self.members) if not isinstance(one, Simulation)}
        others = {at: one for at, one in enumerate(self.members) if isinstance(one, Simulation)}
        filled, varied = self.nominal.fill(cells, list(own.values())), self.varied
        if not others:
            return filled
        shifts, nominal = (
            np.empty((len(varied), *filled.shifts.shape[1:])),
            np.moveaxis(filled.parts, 2, 0),
        )
        squares, rows = (
            filled.variances[..., 0].sum(axis=0).T[varied.processes],
            varied.of(np.array(list(own), int)),
        )
        shifts[rows], squares[rows[: len(filled.squares)]] = filled.shifts, filled.squares

        def add(at: int) -> None:
            totals, variances = others[at].kept_sums(cells)
            shifts[varied.of(at)] = change_of(totals, nominal[varied.mask[at]])
            squares[varied.of(at)] = variances[..., 0].sum(axis=1)

        in_parallel(add, others, min(one.n_decoded for one in others.values()))
        return filled._replace(shifts=shifts, squares=squares)

    def regrouped(self, seed: int) -> Self:
        layout = replace(self.nominal.layout, seed=seed)
        members = [
            one.decoded(layout) if isinstance(one, Simulation) else one for one in self.members
        ]
        return replace(self, nominal=self.nominal.decoded(layout), members=members)

    def subsample(self, columns: Sequence[str], terms: Sequence[str], max_rows: int) -> Self:
        """About ``max_rows`` events, in memory, without the weights of ensembles."""
        rates, members = self._rates(max_rows), list(self.members)
        for item, own in self.declared.variations:
            if isinstance(item, Ensemble):
                idle = VariedWeight("", (False,) * len(self.declared.processes))
                members[own] = [idle] * (own.stop - own.start)
        weights = [one.name for one in members if isinstance(one, VariedWeight) and one.name]
        shifts = {at: one for at, one in enumerate(members) if isinstance(one, Shift)}
        nominal, *shifted = self.nominal.subsamples(
            columns, rates, list(shifts.values()), [*weights, *terms]
        )
        others = {at: one for at, one in enumerate(members) if isinstance(one, Simulation)}
        size = min((one.n_decoded for one in others.values()), default=0)
        thinned = in_parallel(lambda one: one.subsamples(columns, rates)[0], others.values(), size)
        for at, one in zip([*shifts, *others], shifted + thinned, strict=True):
            members[at] = one
        return replace(self, nominal=nominal, members=members)

    def points(self, on: Mapping[str, Sequence[str]], max_rows: int) -> dict[str, Points]:
        """The observables of about ``max_rows`` nominal events."""
        names = list(dict.fromkeys(name for columns in on.values() for name in columns))
        (sample,) = self.nominal.subsamples(names, self._rates(max_rows))
        events = sample.reduce(names, lambda events: events, Events.joined)
        weight, group = events.weight * events.inflation, events.group
        weight = weight if sample.scales is None else weight * sample.scales[events.process]
        points = {}
        for channel, columns in on.items():
            inside = events.channel == self.declared.channels.index(channel)
            values = [packed(events.rows.numbers(name)[inside]) for name in columns]
            points[channel] = Points(values, weight[inside], events.process[inside], group[inside])
        return points

    def _rates(self, max_rows: int) -> Floats:
        """Rates of thinning that share ``max_rows`` equally among the processes that need it."""
        counts = np.sort(self.n_rows, axis=None)
        shares = (max_rows - (np.cumsum(counts) - counts)) / np.arange(len(counts), 0, -1)
        cap = max(shares.max(), 1.0) if counts.sum() > max_rows else np.inf
        return np.asarray(np.minimum(1.0, cap / np.maximum(self.n_rows, 1)))

    def _narrowed(self) -> Self:
        """The same without the processes that a variation's weights leave as they are."""

        def assign(events: Events) -> tuple[Labels, Floats]:
            # No changes cancel in a sum with such factors.
            factors = 1 + np.random.default_rng(0).random((len(events.rows), 1))
            return np.zeros(len(factors), np.int32), factors

        weights = {at: one for at, one in enumerate(self.members) if isinstance(one, VariedWeight)}
        changes = self.nominal.fill(Assignment((), 1, assign), list(weights.values())).shifts
        mask, places = self.varied.mask.copy(), list(weights)
        mask[places] = Varied(mask[places]).spread(changes.ravel()) != 0
        for _, own in self.declared.variations:
            mask[own] = mask[own].any(axis=0)
        narrow = {
            at: one._replace(affected=tuple(mask[at].tolist())) for at, one in weights.items()
        }
        return replace(self, members=[narrow.get(at, one) for at, one in enumerate(self.members)])

    def _members_of(self, item: AnyVariation, given: Simulation) -> Sequence[Member]:
        members, mask = item._members, self.declared.mask(item.processes)
        if isinstance(item, SampleVariation):
            return self._varied_samples(item)
        if isinstance(item, ColumnVariation):
            given.check_columns(
                [new for side in members.values() for new in side.values()], item.processes or ()
            )
            for side in members.values():
                given.check_columns(list(side), ())
            return [Shift(dict(side), tuple(mask.tolist())) for side in members.values()]
        columns = [
            column[0] if isinstance(column, tuple) else column for column in members.values()
        ]
        if not all(isinstance(column, str) for column in columns):
            raise TypeError(f"the members of {item.name!r} must be the names of columns")
        given.check_columns(columns, item.processes or ())
        kind: Literal["factor", "weight"] = (
            "factor" if getattr(item, "factors", False) else "weight"
        )
        return [VariedWeight(column, tuple(mask.tolist()), kind) for column in members.values()]

    def _varied_samples(self, variation: SampleVariation) -> list[Simulation]:
        sides, held = [], dict[str, Collection[tuple[str, str]]]()
        for side, events in variation._members.items():
            title = f"the {side.replace('side', 'sample')} of {variation.name!r}"
            sides.append(Simulation.of(events, self.nominal.layout, title))
            held[title] = sides[-1].census()
            if not held[title]:
                raise ContractError(f"{title} is empty")
        affected = variation.processes or {name for found in held.values() for _, name in found}
        is_affected = self.declared.mask(affected)
        # Missing events would read as a variation that takes a whole yield away.
        filled = np.compress(
            self.n_rows[:, is_affected].any(axis=1), self.declared.channels
        ).tolist()
        for title, found in held.items():
            channels, processes = (sorted(set(names)) for names in zip(*found, strict=True))
            check_known(processes, self.declared.processes, title, "process")
            check_known(channels, self.declared.channels, title, "channel")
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
        return [replace(side, kept=is_affected).decoded(side.layout) for side in sides]
