"""Samples, and the named variations that an audit is given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import norm

from scorebin._base.arrays import check_same_rows, snapshot
from scorebin._base.input import as_vector, as_weights
from scorebin._base.settings import as_flag, listed
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.errors import ContractError

NOMINAL = "nominal"


class OneClass(NamedTuple):
    """One class of a sample."""

    values: Floats
    weights: Floats
    is_weighted: bool

    @classmethod
    def checked(cls, values: Any, weights: Any, name: str) -> "OneClass":
        check_same_rows({name: values, f"{name}_weights": weights})
        vector = as_vector(values, name)
        try:
            given = as_weights(weights, len(vector))
        except ContractError as error:
            raise ContractError(f"{name}: {error}") from None
        stored = np.ones(len(vector)) if given is None else given
        return cls(snapshot(vector), snapshot(stored), given is not None)

    def has_values_of(self, other: "OneClass") -> bool:
        # Comparing the first few spares a pass for each pair of unrelated samples.
        return self.values is other.values or all(
            np.array_equal(self.values[:stop], other.values[:stop]) for stop in (64, None)
        )

    def reweighted(self, weights: Any, name: str) -> "OneClass":
        if weights is None:
            return self
        return OneClass.checked(self.values, weights, name)._replace(values=self.values)


def effective_count(weights: Floats) -> float:
    """The number of unweighted events whose sum would be as precise."""
    # BLAS's norm does not overflow.
    return float(weights.sum() / norm(weights, check_finite=False)) ** 2


@dataclass(frozen=True, repr=False, init=False, eq=False)
class Sample(Value):
    """The signal and background events of one simulation.

    Parameters
    ----------
    signal, background
        One number for each event: a classifier's output, an observable or a bin label.
    signal_weights, background_weights
        Event weights, which may be signed.
    same_events
        Set this if the rows are the nominal sample's events with changed values, as under an
        energy-scale shift, so that the bootstrap resamples both together. Classes with identical
        values, as from `reweighted`, are paired without it.
    """

    signal: OneClass
    background: OneClass
    same_events: bool

    def __init__(
        self,
        signal: Any,
        background: Any,
        signal_weights: Any = None,
        background_weights: Any = None,
        *,
        same_events: bool = False,
    ) -> None:
        self._set(
            signal=OneClass.checked(signal, signal_weights, "signal"),
            background=OneClass.checked(background, background_weights, "background"),
            same_events=as_flag(same_events, "same_events"),
        )

    def reweighted(self, signal_weights: Any = None, background_weights: Any = None) -> "Sample":
        """The same events with these weights in place of their own; None keeps a class's."""
        sample = object.__new__(Sample)
        sample._set(
            signal=self.signal.reweighted(signal_weights, "signal"),
            background=self.background.reweighted(background_weights, "background"),
            same_events=self.same_events,
        )
        return sample

    @property
    def classes(self) -> tuple[OneClass, OneClass]:
        """The signal, then the background."""
        return self.signal, self.background

    def _summary(self) -> dict[str, object]:
        return {"n_signal": len(self.signal.values), "n_background": len(self.background.values)}


Variations = Mapping[str, Sample | Sequence[Sample]]


class HeldOutCheck(NamedTuple):
    """One held-out sample, and the sources whose uncertainty should cover it."""

    variation: str
    sources: tuple[str, ...]


class AuditPlan:
    """Every sample of an audit under a name of its own, and the trials to run on them."""

    def __init__(self, nominal: Sample, quoted: Variations, held_out: Variations | None) -> None:
        self.samples: dict[str, Sample] = {}
        self.sources: dict[str, tuple[str, ...]] = {}
        self._add(NOMINAL, nominal)
        self.sources = self._add_all(quoted, "quoted")
        self.leaves_one_out = held_out is None
        if held_out is None:
            self.trials = list(self._leave_one_out())
        else:
            names = self._add_all(held_out, "held_out").values()
            self.trials = [
                HeldOutCheck(name, tuple(self.sources)) for group in names for name in group
            ]
        if not self.trials:
            raise ContractError("there is nothing to audit: give a held-out or quoted variation")

    def names_in(self, trial: HeldOutCheck) -> list[str]:
        """The samples that a trial rests on."""
        members = (name for source in trial.sources for name in self.sources[source])
        return [NOMINAL, trial.variation, *members]

    def _leave_one_out(self) -> Iterator[HeldOutCheck]:
        for source, members in self.sources.items():
            others = tuple(other for other in self.sources if other != source)
            yield from (HeldOutCheck(name, others) for name in members)

    def _add_all(self, variations: Variations, title: str) -> dict[str, tuple[str, ...]]:
        if not isinstance(variations, Mapping):
            raise TypeError(f"{title} must map names to samples, as in {{'herwig': sample}}")
        if taken := [name for name in variations if name in self.sources]:
            raise ContractError(f"{listed(taken)} cannot be both quoted and held out")
        groups = {}
        for source, given in variations.items():
            members: dict[str, Any] = {str(source): given}
            if isinstance(given, Sequence):
                members = {f"{source}[{at}]": sample for at, sample in enumerate(given)}
            if not members:
                raise ContractError(f"the variation {source!r} has no samples")
            groups[str(source)] = tuple(self._add(*member) for member in members.items())
        return groups

    def _add(self, name: str, sample: Any) -> str:
        if not isinstance(sample, Sample):
            raise TypeError(f"{name!r} must be an audit Sample, not {type(sample).__name__}")
        if name in self.samples:
            raise ContractError(f"two samples are named {name!r}")
        self.samples[name] = sample
        if sample.same_events and sample._summary() != self.samples[NOMINAL]._summary():
            raise ContractError(f"{name!r} has same_events, but not the nominal sample's lengths")
        return name
