"""Hard limits on every bin."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorebin._base.settings import as_flag, as_number
from scorebin._base.types import Floats, Indices, Mask
from scorebin._base.value import Value
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._rules.base import Rules, bin_widths
from scorebin.analysis._tables.rows import as_text
from scorebin.likelihood._templates import Merger

# BinContents made in another order differ in their last digits.
_ROUNDING = 1e-10


class BinContents(NamedTuple):
    """What the limits look at: the yields and variances of some bins, as [bin, process]."""

    yields: Floats
    variances: Floats
    channels: Indices
    processes: tuple[str, ...]
    is_signal: Mask
    widths: Floats

    def only(self, bins: Mask) -> "BinContents":
        names = ("yields", "variances", "channels", "widths")
        return self._replace(**{name: getattr(self, name)[bins] for name in names})

    def merged(self, bins: Indices) -> "BinContents":
        add, channels = Merger(bins), np.zeros(bins.max() + 1, np.intp)
        channels[bins] = self.channels
        return self._replace(
            yields=add(self.yields, 0),
            variances=add(self.variances, 0),
            channels=channels,
            widths=add(self.widths),
        )


class Requirement(NamedTuple):
    """Lower limits on the yield of some processes, and on their effective number of events."""

    title: str
    processes: Mask
    least: float = 0.0
    effective: float = 0.0
    positive: bool = False
    width: float = 0.0

    def holds(self, sums: BinContents, over: Callable[[Floats], Floats], leniency: float) -> Mask:
        """Whether it holds for each of the totals that ``over`` makes of the bins.

        A check is more lenient than the search, so that it never fails what the search allowed.
        """
        if self.width:
            return np.asarray(over(sums.widths) >= self.width * (1 - _ROUNDING * leniency))
        yields = over(sums.yields[:, self.processes].sum(axis=1))
        variances = over(sums.variances[:, self.processes].sum(axis=1))
        # Signed weights that cancel leave rounding noise, far below the simulation's error.
        noise, slack = _ROUNDING * np.sqrt(np.abs(variances)), 1 - _ROUNDING * leniency
        if self.positive:
            return np.asarray(yields > noise / leniency)
        if self.effective:
            enough = yields * yields >= self.effective * slack * variances
            return np.asarray(enough & (yields > noise / leniency))
        return np.asarray(yields >= (self.least * slack if self.least else -noise * leniency))


@dataclass(frozen=True, repr=False)
class BinLimits(Value):
    """What every optimised bin must satisfy on the events that chose it. None drops a limit.

    Parameters
    ----------
    min_background
        The least background yield.
    max_mc_error
        The largest relative simulation error of the background, ``sqrt(sum w^2) / sum w``.
    min_effective_count
        The least ``(sum w)^2 / sum w^2`` of all processes together, or a dict of such counts for
        single processes.
    non_negative
        Whether every process must have a yield of at least zero.
    min_width
        The least width between two edges or cuts, such as the observable's resolution.
    """

    min_background: float | None = 1.0
    max_mc_error: float | None = 0.25
    min_effective_count: float | Mapping[str, float] | None = None
    non_negative: bool = False
    min_width: float | None = None

    def __post_init__(self) -> None:
        self._set(non_negative=as_flag(self.non_negative, "non_negative"))
        if self.min_background is not None:
            self._set(min_background=as_number(self.min_background, "min_background", 0))
        if self.max_mc_error is not None:
            self._set(max_mc_error=as_number(self.max_mc_error, "max_mc_error", 1e-100))
        if self.min_width is not None:
            self._set(min_width=as_number(self.min_width, "min_width", above=0))
        counts, title = self.min_effective_count, "min_effective_count"
        if isinstance(counts, Mapping):
            self._set(
                min_effective_count={as_text(p): as_number(n, title, 0) for p, n in counts.items()}
            )
        elif counts is not None:
            self._set(min_effective_count=as_number(counts, title, 0))

    def _requirements(self, sums: BinContents) -> Iterator[Requirement]:
        background, names = ~sums.is_signal, np.array(sums.processes)
        if (least := self.min_background) is not None:
            yield Requirement(f"min_background={least:g}", background, least)
        if (error := self.max_mc_error) is not None:
            yield Requirement(f"max_mc_error={error:g}", background, effective=error**-2)
        if isinstance(counts := self.min_effective_count, Mapping):
            check_known(counts, sums.processes, "min_effective_count", "process")
            for name, count in counts.items():
                yield Requirement(
                    f"min_effective_count={count:g} for {name!r}", names == name, effective=count
                )
        elif counts is not None:
            yield Requirement(
                f"min_effective_count={counts:g}", np.ones_like(background), effective=counts
            )
        if self.min_width is not None:
            yield Requirement(f"min_width={self.min_width:g}", background, width=self.min_width)
        if self.non_negative:
            for name in sums.processes:
                yield Requirement(f"non_negative for {name!r}", names == name)


DEFAULT_LIMITS = BinLimits()
NO_LIMITS = BinLimits(None, None, None, non_negative=False)


def as_limits(limits: object) -> BinLimits:
    if not isinstance(limits, BinLimits):
        raise TypeError(f"limits must be BinLimits(...), not {limits!r:.40}")
    return limits


def requirements_of(limits: BinLimits, sums: BinContents) -> list[Requirement]:
    """The limits one by one, after the one that every fit needs."""
    positive = Requirement("a positive yield", np.ones_like(sums.is_signal), positive=True)
    return [positive, *limits._requirements(sums)]


def broken_limits(limits: BinLimits, sums: BinContents) -> dict[str, Mask]:
    """The bins that break each limit that any bin breaks."""
    broken = {
        requirement.title: ~requirement.holds(sums, lambda values: values, leniency=100)
        for requirement in requirements_of(limits, sums)
    }
    return {title: bins for title, bins in broken.items() if bins.any()}


def over_runs(values: Floats) -> Floats:
    """The sum of every run of cells, as ``[last cell, first cell]``.

    Each is summed from its own start: a difference of totals would lose the tail of a spectrum.
    """
    return np.asarray(
        np.cumsum(np.tril(np.broadcast_to(values[:, None], (len(values),) * 2)), axis=0)
    )


def allowed_segments(requirements: list[Requirement], cells: BinContents) -> list[Mask]:
    """For each channel, which runs ``[last cell, first cell]`` of cells may be a bin."""
    tables = []
    for channel in np.unique(cells.channels):
        own = cells.only(cells.channels == channel)
        allowed = np.tri(len(own.yields), dtype=bool)
        for requirement in requirements:
            is_sign = not any(requirement[2:])
            if not is_sign or (own.yields[:, requirement.processes] < 0).any():
                allowed &= requirement.holds(own, over_runs, leniency=1)
        tables.append(allowed)
    return tables


def is_wide(rules: Rules, limits: BinLimits) -> bool:
    """Whether all bins have the least width, up to rounding."""
    return not limits.min_width or bool(bin_widths(rules).min() >= (1 - 1e-10) * limits.min_width)
