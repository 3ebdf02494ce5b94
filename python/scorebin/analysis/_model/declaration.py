"""What the user declared about a model, checked."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from scorebin._base.settings import listed
from scorebin._base.types import Floats, Mask
from scorebin.analysis._model.couplings import Couplings
from scorebin.analysis._model.sums import Sums
from scorebin.analysis._model.systematics import (
    AnyVariation,
    Normalization,
    Pair,
    Systematic,
    as_names,
)
from scorebin.errors import ContractError
from scorebin.likelihood._templates import Parameter

SIGNAL_STRENGTH = "mu"
MAX_SYSTEMATICS = 1000
MAX_NAMES = 256
# One side that changes a total by this factor is a mistake, as are two that both do by the second.
_ABSURD, _ABSURD_TOGETHER = 10.0, 2.0


def as_strengths(signal: Any) -> dict[str, tuple[str, ...]]:
    """The processes that each parameter of interest scales."""
    given = signal if isinstance(signal, Mapping) else {SIGNAL_STRENGTH: signal}
    strengths = dict(
        zip(
            as_names(given, "signal"),
            (as_names(own, "signal") for own in given.values()),
            strict=True,
        )
    )
    processes = [process for own in strengths.values() for process in own]
    if repeated := [process for process in processes if processes.count(process) > 1]:
        raise ContractError(f"signal gives the process {repeated[0]!r} two strengths")
    return strengths


class Interests(NamedTuple):
    """What a model measures."""

    strengths: Mapping[str, tuple[str, ...]]
    is_family: bool
    couplings: Mapping[str, float]

    @classmethod
    def of(cls, signal: Any, hypotheses: Any, couplings: Couplings | None = None) -> Self:
        if not isinstance(couplings, Couplings | None):
            raise TypeError(f"couplings must be Couplings(...), not {couplings!r:.40}")
        if (signal is None and couplings is None) == (hypotheses is None):
            raise ContractError("a model needs either hypotheses=, or signal=, couplings= or both")
        if not isinstance(hypotheses, Mapping | None):
            hypotheses = {name: name for name in as_names(hypotheses, "hypotheses")}
        given = signal if hypotheses is None else hypotheses
        strengths = {} if given is None else as_strengths(given)
        return cls(strengths, hypotheses is not None, couplings._point if couplings else {})


def check_known(names: Iterable[str], known: Sequence[str], owner: str, kind: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ContractError(
            f"{owner} has the {kind} {listed(unknown)}, but the model has only {listed(known)}"
        )


def as_systematics(systematics: Iterable[Any]) -> tuple[Systematic, ...]:
    checked = tuple(systematics)
    for item in checked:
        if not isinstance(item, Systematic):
            raise TypeError(
                f"systematics must be such as Normalization or WeightVariation, not {item!r:.60}"
            )
    if (count := len({item.name for item in checked})) > MAX_SYSTEMATICS:
        raise ContractError(f"there are {count:,} systematics; the limit is {MAX_SYSTEMATICS:,}")
    return checked


@dataclass(frozen=True)
class Declaration:
    processes: tuple[str, ...]
    channels: tuple[str, ...]
    interests: Interests
    systematics: tuple[Systematic, ...]

    def __post_init__(self) -> None:
        for kind, names in (("processes", self.processes), ("channels", self.channels)):
            if len(names) > MAX_NAMES:
                raise ContractError(f"there are {len(names):,} {kind}; the limit is {MAX_NAMES}")
        check_known(self.signal, self.processes, "signal", "process")
        if self.is_signal.all():
            raise ContractError("every process is signal, but the fit needs a background")
        for item in self.systematics:
            check_known(item.processes or (), self.processes, repr(item.name), "process")
        _ = self.normalisations

    @property
    def signal(self) -> tuple[str, ...]:
        return tuple(process for own in self.interests.strengths.values() for process in own)

    @cached_property
    def is_signal(self) -> Mask:
        return self.mask(self.signal)

    def mask(self, processes: Iterable[str] | None) -> Mask:
        chosen = set(self.processes if processes is None else processes)
        return np.array([name in chosen for name in self.processes])

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        found = {
            name: Parameter(name, 1.0, None, is_interest=True) for name in self.interests.strengths
        }
        for name, value in self.interests.couplings.items():
            if name in found:
                raise ContractError(f"{name!r} is both a strength and a coupling")
            found[name] = Parameter(name, value, None, is_interest=True, is_coupling=True)
        for item in self.systematics:
            is_floating = isinstance(item, Normalization) and not item.sizes
            own = (
                Parameter(item.name, 1.0, None, (0.0, math.inf))
                if is_floating
                else Parameter(item.name)
            )
            if found.setdefault(item.name, own) != own:
                raise ContractError(
                    f"two parameters are named {item.name!r}, and only one of them is a "
                    "constrained nuisance"
                )
        return found

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.parameters)}

    @cached_property
    def variations(self) -> list[tuple[AnyVariation, slice]]:
        """Each variation with the places of its members."""
        items, start = [], 0
        for item in self.systematics:
            if not isinstance(item, Normalization):
                items.append((item, slice(start, start := start + len(item._members))))
        return items

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The first and last member of each variation that has sides."""
        return [
            (own.start, own.stop - 1) for item, own in self.variations if isinstance(item, Pair)
        ]

    @cached_property
    def normalisations(
        self,
    ) -> dict[tuple[str, str], dict[int, tuple[float, float, float] | None]]:
        """For each channel and process, each parameter's sizes, or None if it is a plain factor."""
        found: dict[tuple[str, str], dict[int, tuple[float, float, float] | None]] = {}
        for name, own in self.interests.strengths.items():
            found |= {(c, p): {self.places[name]: None} for c in self.channels for p in own}
        for item in (item for item in self.systematics if isinstance(item, Normalization)):
            check_known(item.channels or (), self.channels, repr(item.name), "channel")
            for key in ((c, p) for c in item.channels or self.channels for p in item.processes):
                if self.places[item.name] in found.setdefault(key, {}):
                    raise ContractError(f"two normalisations named {item.name!r} act on {key[1]!r}")
                found[key][self.places[item.name]] = item.sizes.get(key[1])
        return found

    def check_totals(self, sums: Mapping[str, Sums]) -> None:
        """Refuse yields that no fit can use, and variations that can only be mistakes."""
        yields, variances, shifts = totals_of(sums)
        for title, total in (
            *(
                (f"signal {listed(own)}", yields @ self.mask(own))
                for own in self.interests.strengths.values()
            ),
            ("background", yields @ ~self.is_signal),
        ):
            if not 0 < total < np.inf:
                raise ContractError(
                    f"the weights of the {title} must have a positive sum, not {total:g}"
                    + ". Give an interference term as one of the couplings"
                    * (title != "background")
                )
        is_clear = yields > 3 * np.sqrt(variances)
        for item, own in self.variations:
            ratios = 1 + shifts[own] / np.where(is_clear, yields, np.inf)
            is_far = (ratios > _ABSURD) | (ratios < 1 / _ABSURD)
            if len(ratios) > 1:
                is_far |= (ratios > _ABSURD_TOGETHER).all(axis=0) | (
                    ratios < 1 / _ABSURD_TOGETHER
                ).all(axis=0)
            for member, at in np.argwhere(is_far):
                title, ratio = (
                    f"the {list(item._members)[member]} of {item.name!r}",
                    ratios[member, at],
                )
                if abs(ratio) < 1e-9:
                    raise ContractError(
                        f"{title} has nothing of {self.processes[at]!r}: fill it, or name the "
                        "processes that vary in processes="
                    )
                if not item.shape_only:
                    flag = getattr(item, "factors", None)
                    held = "whole weights" if flag else "factors"
                    hint = f". If its column holds {held}, pass factors={not flag}"
                    raise ContractError(
                        f"{title} has {ratio:.3g} times the yield of {self.processes[at]!r}"
                        + hint * (flag is not None)
                    )


def totals_of(sums: Mapping[str, Sums]) -> tuple[Floats, Floats, Floats]:
    """Each process's yield and variance, and each member's change of it."""
    yields, variances = np.sum(
        [[one.sum(axis=(0, 1)) for one in own.counts] for own in sums.values()], axis=0
    )
    changes = np.sum([own.shifts.sum(axis=1) for own in sums.values()], axis=0)
    return yields, variances, next(iter(sums.values())).varied.spread(changes)
