"""What the search and the exports need from a model, whether it holds events or histograms."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from scorebin._base.settings import listed
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin.analysis._rules import Rules, bin_channels, bin_ranges
from scorebin.analysis._sums import Mask, Sums
from scorebin.analysis._systematics import (
    Modifier,
    Normalization,
    SampleVariation,
    Systematic,
    WeightVariation,
)
from scorebin.errors import ContractError

SIGNAL_STRENGTH = "mu"
MAX_SYSTEMATICS = 1000


class Points(NamedTuple):
    """A weighted subsample of one channel."""

    columns: list[Floats]
    weight: Floats
    process: Labels
    group: Labels


class Axis(NamedTuple):
    """One channel's observable: its range, a subsample and, for histograms, their edges."""

    low: float
    high: float
    points: Points
    edges: Floats | None = None


class Templates(NamedTuple):
    """Arrays of shape [bin, process]. Each variation has its two changes, up and down."""

    yields: Floats
    variances: Floats
    variations: dict[str, tuple[Floats, Floats]]


class Source(Value, ABC):
    """Processes, channels and nuisances, and the sums of any rule's bins."""

    processes: tuple[str, ...]
    signal: tuple[str, ...]
    channels: tuple[str, ...]
    systematics: tuple[Systematic, ...]
    channel_column: str | None
    _interest: str = SIGNAL_STRENGTH

    @property
    def parameters(self) -> tuple[str, ...]:
        """The signal strength and then the nuisances."""
        return (self._interest, *(systematic.name for systematic in self.systematics))

    @abstractmethod
    def _sums(self, rules: Rules) -> Sums:
        """The sums of each group of events. Channels without a rule are left out."""

    @abstractmethod
    def _templates(self, rules: Rules) -> Templates: ...

    @abstractmethod
    def _axes(self, on: Mapping[str, str], max_rows: int) -> dict[str, Axis]:
        """What a grid on each channel's observable is made from."""

    def _without_systematics(self) -> Self:
        bare = copy.copy(self)
        bare._set(systematics=())
        return bare

    def _mask(self, processes: Iterable[str]) -> Mask:
        chosen = set(processes)
        return np.array([name in chosen for name in self.processes])

    @property
    def _is_signal(self) -> Mask:
        return self._mask(self.signal)

    @property
    def _variations(self) -> list[WeightVariation | SampleVariation | Modifier]:
        return [item for item in self.systematics if not isinstance(item, Normalization)]

    @property
    def _precisions(self) -> Floats:
        sigmas = (getattr(item, "sigma", 1.0) for item in self.systematics)
        return np.array([0.0, *(0.0 if sigma is None else sigma**-2 for sigma in sigmas)])

    def _scaled_processes(self, channels: Sequence[str]) -> Floats:
        """Which yields each parameter scales, of shape [channel, process, parameter]."""
        scaled = np.zeros((len(channels), len(self.processes), len(self.parameters)))
        scaled[:, :, 0] = self._is_signal
        for at, item in enumerate(self.systematics, 1):
            if isinstance(item, Normalization):
                acts = np.isin(channels, item.channels or channels)
                scaled[:, :, at] = np.outer(acts, self._mask(item.processes))
        return scaled

    @property
    def _is_variation(self) -> Mask:
        return np.array([False, *(not isinstance(s, Normalization) for s in self.systematics)])

    def _assemble(self, rules: Rules, yields: Floats, variances: Floats, slopes: Floats) -> Sums:
        """Add the normalisations' slopes to the variations', of shape [variation, group, bin]."""
        all_slopes = np.empty((*yields.shape[:2], len(self.parameters)))
        scaled = self._scaled_processes(list(rules))
        for bins, own in zip(bin_ranges(rules).values(), scaled, strict=True):
            np.matmul(yields[:, bins], own, out=all_slopes[:, bins])
        all_slopes[..., self._is_variation] = np.moveaxis(slopes, 0, -1)
        fit = (bin_channels(rules), self.processes, self._is_signal, self._precisions)
        return Sums(yields, variances, all_slopes, np.zeros((*yields.shape[:2], 0)), *fit)

    def _summary(self) -> dict[str, object]:
        return {
            "processes": self.processes,
            "signal": self.signal,
            "channels": self.channels,
            "nuisances": self.parameters[1:],
        }

    def _check_names(self) -> None:
        if len(self.systematics) > MAX_SYSTEMATICS:
            raise ContractError(
                f"there are {len(self.systematics):,} systematics; the limit is {MAX_SYSTEMATICS:,}"
            )
        for item in self.systematics:
            if not isinstance(item, Systematic):
                raise TypeError(
                    "systematics must be Normalization, WeightVariation or SampleVariation, not "
                    f"{item!r:.60}"
                )
        names = self.parameters
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ContractError(f"two parameters are named {repeated[0]!r}")
        check_known(self.signal, self.processes, "signal", "process")
        for item in self.systematics:
            check_known(item.processes or (), self.processes, repr(item.name), "process")
            if isinstance(item, Normalization):
                check_known(item.channels or (), self.channels, repr(item.name), "channel")
        if self._is_signal.all():
            raise ContractError("every process is signal, but the fit needs a background")

    def _check_totals(self, totals: Floats) -> None:
        for title, total in (
            ("signal", totals @ self._is_signal),
            ("background", totals @ ~self._is_signal),
        ):
            if not 0 < total < np.inf:
                raise ContractError(
                    f"the {title}'s weights must have a positive sum, not {total:g}"
                )


def check_known(names: Iterable[str], known: Sequence[str], owner: str, kind: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ContractError(
            f"{owner} has the {kind} {listed(unknown)}, but the model has only {listed(known)}"
        )


def mirrored(up: Floats | None, down: Floats | None) -> tuple[Floats, Floats]:
    """Both changes of a variation of which one side may be missing."""
    if up is None:
        assert down is not None
        return -down, down
    return up, -up if down is None else down
