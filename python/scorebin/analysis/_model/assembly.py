"""The templates that a declaration makes of each channel's sums."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._model.declaration import SIGNAL_STRENGTH, Declaration, totals_of
from scorebin.analysis._model.sums import Sums
from scorebin.analysis._model.systematics import Pair
from scorebin.analysis._model.varied import Varied
from scorebin.likelihood._templates import (
    Channel,
    Merger,
    Norms,
    Note,
    Parameter,
    ProcessTemplate,
    Shapes,
    SimulationError,
    Templates,
)

# What is unknown of the templates is dropped where it moves the counts by a smaller chi-square.
_LEAST_DOUBT = 0.02


def assembled(declared: Declaration, sums: Mapping[str, Sums], *, is_final: bool) -> Templates:
    """Unless the bins are final, no template is clipped at zero, as that does not add."""
    assembly = _Assembly(declared, sums, is_final)
    channels = tuple(map(assembly.channel, sums, sums.values()))
    moving = {
        at for c in channels for sample in c.samples for at in sample.shapes.parameters.tolist()
    }
    pruned = [
        Note(item.name, "", "", "pruned")
        for item, _ in declared.variations
        if declared.places[item.name] not in moving
    ]
    return Templates(
        (*declared.parameters.values(), *map(Parameter, assembly.doubts)),
        channels,
        declared.processes,
        declared.signal,
        {"smoothing": tuple(assembly.doubts)} if assembly.doubts else {},
        tuple(dict.fromkeys(assembly.notes + pruned)),
        assembly.doubts,
        SIGNAL_STRENGTH if declared.interests.is_family else None,
    )


class _Effects:
    """Each variation's effect on each process that it varies, in that order."""

    def __init__(self, declared: Declaration, varied: Varied) -> None:
        self.items, self.varied = declared.variations, varied
        ends = np.array([(own.start, own.stop - 1) for _, own in self.items], int).reshape(-1, 2)
        self.variations, self.processes = np.nonzero(varied.mask[ends[:, 0]])
        self.rows = np.array([varied.of(side) for side in ends.T])
        """Those of the first and the last member, as [side, effect]."""
        places = np.array([declared.places[item.name] for item, _ in self.items], np.intp)
        # An ensemble has no sign, as neither of its sides was simulated.
        signs = [item._signs if isinstance(item, Pair) else (0, 0) for item, _ in self.items]
        self.places, self.signs = (
            places[self.variations],
            np.reshape(signs, (-1, 2))[self.variations].T,
        )

    def sides(self, shifts: Floats, is_varied: Mask) -> tuple[Floats, Mask]:
        """The changes down and up as [side, effect, bin], and whether any member has one."""
        sides, is_moved = shifts[self.rows], is_varied[self.rows].any(axis=0)
        sides[self.signs < 0] *= -1
        for at in np.unique(self.variations[self.signs[0] == 0]).tolist():
            item, own = self.items[at]
            rows = self.varied.rows[own][:, self.varied.mask[own.start]]
            sides[:, self.variations == at] = item._sides(shifts[rows])
            is_moved[self.variations == at] = is_varied[rows].any(axis=0)
        return sides, is_moved


class _Assembly:
    def __init__(self, declared: Declaration, sums: Mapping[str, Sums], is_final: bool) -> None:
        self._declared, self._is_final = declared, is_final
        self._varied = next(iter(sums.values())).varied
        self._effects = _Effects(declared, self._varied)
        self.notes, self.doubts = list[Note](), dict[str, dict[str, float]]()
        totals, _, changes = totals_of(sums)
        scales = np.ones(changes.shape)
        for _, own in (entry for entry in declared.variations if entry[0].shape_only):
            after = totals + changes[own]
            np.divide(totals, after, out=scales[own], where=totals * after > 0)
        self._scales = scales[self._varied.mask, None]
        """What keeps each process's total, in the rows that are shapes only."""

    def channel(self, name: str, sums: Sums) -> Channel:
        (yields, variances), effects = sums.counts.total(), self._effects
        is_smoothed = sums.is_smoothed[effects.rows[0]]
        sides, is_kept = self._sides(name, yields, sums.shifts, is_smoothed)
        spread, samples = np.abs(yields).sum(axis=1) + variances.sum(axis=1), []
        for at, process in enumerate(self._declared.processes):
            is_own = effects.processes == at
            places, pairs = _by_parameter(
                effects.places[is_own & is_kept], sides.compress(is_own & is_kept, axis=1)
            )
            smoothed = effects.places[is_own & is_smoothed].tolist()
            if len(rows := _significant(sums.doubts[..., at], spread)):
                numbers = range(len(self.doubts), len(self.doubts) + len(rows))
                shares = self._shares(self._varied.spread(sums.unknown)[:, at])
                self.doubts |= {f"smoothing_{name}_{process}_{one}": shares for one in numbers}
                smoothed += (added := [len(self._declared.parameters) + one for one in numbers])
                floor = -np.maximum(yields[:, at], 0) if self._is_final else -np.inf
                places, pairs = (
                    np.r_[places, added],
                    np.hstack([pairs, np.maximum([-rows, rows], floor)]),
                )
            if len(places) or yields[:, at].any() or variances[:, at].any():
                shapes = Shapes(places, pairs[0], pairs[1], np.ones(len(places)))
                sample = self._sample(
                    name, process, yields[:, at].copy(), variances[:, at].copy(), shapes
                )
                samples.append(sample._replace(smoothed=tuple(smoothed)))
        return Channel(name, len(yields), tuple(samples))

    def _sides(
        self, channel: str, yields: Floats, shifts: Floats, is_smoothed: Mask
    ) -> tuple[Floats, Mask]:
        """Each effect's changes as [side, effect, bin], and whether it has any."""
        effects, nominal = self._effects, yields.T[self._varied.processes]
        if (self._scales != 1).any():
            shifts = shifts * self._scales + nominal * (self._scales - 1)
        # A smaller change is the rounding of two sums of the same weights.
        is_varied = np.asarray((np.abs(shifts) > 1e-12 * np.abs(nominal)).any(axis=1))
        sides, is_moved = effects.sides(shifts, is_varied)
        is_moved |= is_smoothed
        is_mirrored = effects.signs.min(axis=0) < 0
        is_mirrored[is_smoothed] |= ~sides[:, is_smoothed].sum(axis=0).any(axis=1)
        is_clipped = np.zeros(len(is_moved), bool)
        if self._is_final:
            # A side that was simulated stays as it is, even where its weights make it negative.
            floors = -np.maximum(yields, 0).T[effects.processes]
            is_below = ((effects.signs <= 0) | is_smoothed)[..., None] & (sides < floors)
            sides, is_clipped[:] = np.where(is_below, floors, sides), is_below.any(axis=(0, 2))
        is_kept = is_moved & sides.any(axis=(0, 2))
        flags = (
            is_clipped & is_moved,
            is_smoothed & is_kept,
            is_smoothed & ~is_kept,
            is_mirrored & is_kept,
        )
        for at, what in np.argwhere(np.column_stack(flags)).tolist():
            names = (
                effects.items[effects.variations[at]][0].name,
                channel,
                self._declared.processes[effects.processes[at]],
            )
            self.notes.append(Note(*names, ("clipped", "smoothed", "pruned", "symmetrised")[what]))
        return sides, is_kept

    def _shares(self, amounts: Floats) -> dict[str, float]:
        """Each variation's share of some amounts of the members."""
        shares = Counter[str]()
        for item, own in self._declared.variations:
            shares[item.name] += amounts[own].sum() / (amounts.sum() + 1e-300)
        return dict(+shares)

    def _sample(
        self,
        channel: str,
        process: str,
        yields: Floats,
        variances: Floats,
        shapes: Shapes,
    ) -> ProcessTemplate:
        sizes = self._declared.normalisations.get((channel, process), {})
        norms = Norms.of([(at, *size) for at, size in sizes.items() if size is not None])
        factors = tuple(at for at, size in sizes.items() if size is None)
        # A factor that the signal shared with the background would be right at one strength only.
        owners = (
            name for name, own in self._declared.interests.strengths.items() if process in own
        )
        errors = (SimulationError("_".join(["staterror", channel, *owners]), "shared", variances),)
        return ProcessTemplate(process, yields, norms, shapes, factors, errors)


def _by_parameter(places: Indices, sides: Floats) -> tuple[Indices, Floats]:
    """Variations with one name add up."""
    distinct, inverse = np.unique(places, return_inverse=True)
    return (
        (places, sides) if len(distinct) == len(places) else (distinct, Merger(inverse)(sides, 1))
    )


def _significant(rows: Floats, spread: Floats) -> Floats:
    """The few independent changes that have nearly the covariance of these."""
    if not rows.any():
        return rows[:0]
    roots = np.sqrt(np.where(spread > 0, spread, np.inf))
    mixtures, sizes, _ = np.linalg.svd(rows / roots, full_matrices=False)
    kept = mixtures[:, sizes**2 > _LEAST_DOUBT].T @ rows
    return np.asarray(
        kept * np.sign(kept[np.arange(len(kept)), np.abs(kept).argmax(axis=1)])[:, None]
    )
