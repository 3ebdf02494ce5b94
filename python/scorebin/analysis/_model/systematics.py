"""The kinds of systematic uncertainty. Those with one name share a nuisance parameter."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from scorebin._base.settings import as_flag, as_integer, as_number
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError
from scorebin.likelihood._engine import log_size

_UNSET: Any = object()
# Beyond this, HistFactory's curve through 1 +- sigma is more than 1.4% too steep at the nominal.
_LARGEST_LINEAR_SIGMA = 0.3


def as_names(names: Any, title: str) -> tuple[str, ...]:
    """One name of a process, channel or column, or several."""
    is_single = isinstance(names, str | bytes) or not isinstance(names, Iterable)
    checked = tuple(dict.fromkeys(map(as_text, [names] if is_single else names)))
    if names is None or not checked:
        raise ContractError(f"{title} must hold at least one name")
    return checked


def _as_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"a systematic's name must be text, not {name!r:.40}")
    return str(name)


@dataclass(frozen=True, repr=False)
class Normalization(Value):
    """An uncertainty on the overall yield of some processes.

    Parameters
    ----------
    name
        The nuisance parameter's name.
    processes
        One process or several, which then move together. Or a dict that gives each its size: a
        relative change such as 0.1, negative if it moves against the others, or the signed
        changes ``(down, up)``, such as ``(-0.05, 0.1)``.
    sigma
        The relative uncertainty, such as 0.1 for 10%, and at most 5. None lets the yield float.
        Leave it out with a dict.
    channels
        The channels in which it acts; all by default.
    factors
        Whether a dict's sizes are factors, such as 1.1 or ``(0.95, 1.1)``.
    """

    name: str
    processes: Any
    sigma: float | None = _UNSET
    channels: Any = None
    _: KW_ONLY
    factors: bool = field(default=False, repr=False)
    sizes: Mapping[str, tuple[float, float, float]] = field(init=False, repr=False, hash=False)
    """Each process's factors down and up, and the one size that was given for both, or NaN."""

    def __post_init__(self) -> None:
        self._set(name=_as_name(self.name), factors=as_flag(self.factors, "factors"))
        given, is_dict = self.processes, isinstance(self.processes, Mapping)
        if is_dict != (self.sigma is _UNSET) or (self.factors and not is_dict):
            raise ContractError(
                f"{self.name!r} needs either a dict with each process's size, or processes and a "
                "sigma"
            )
        self._set(processes=as_names(given, "processes"), sigma=None if is_dict else self.sigma)
        if self.sigma is not None:
            self._set(sigma=as_number(self.sigma, f"the sigma of {self.name!r}", 1e-12, 5))
        if is_dict:
            self._set(
                sizes={as_text(process): self._sides(size) for process, size in given.items()}
            )
        else:
            self._set(
                sizes={}
                if self.sigma is None
                else dict.fromkeys(self.processes, self._sides(self.sigma))
            )
        if self.channels is not None:
            self._set(channels=as_names(self.channels, "channels"))

    def _sides(self, size: Any) -> tuple[float, float, float]:
        title = f"a size of {self.name!r}"
        if np.shape(size) == (2,):
            down, up = (as_number(side, title) + (not self.factors) for side in size)
            if min(down, up) > 1 and not self.factors:
                raise ContractError(
                    f"{title} is {tuple(size)}, which raises the yield on both sides: give signed "
                    "changes such as (-0.05, 0.1), or pass factors=True"
                )
            return (
                as_number(down, f"{title}, as a factor,", above=0),
                as_number(up, f"{title}, as a factor,", above=0),
                np.nan,
            )
        if self.factors:
            return 1 / as_number(size, title, above=0), float(size), np.nan
        sigma = as_number(size, title, -5, 5)
        if abs(sigma) <= _LARGEST_LINEAR_SIGMA:
            return 1 - sigma, 1 + sigma, sigma
        up = float(np.exp(log_size(np.array(sigma))))
        return 1 / up, up, sigma


@dataclass(frozen=True, repr=False, eq=False)
class Variation(Value):
    """A systematic whose templates are made from some members, each a change of every bin."""

    name: str

    def __post_init__(self) -> None:
        self._set(name=_as_name(self.name))
        for flag in {"factors", "shape_only", "hessian"} & self.__dataclass_fields__.keys():
            self._set(**{flag: as_flag(getattr(self, flag), flag)})
        if (processes := vars(self)["processes"]) is not None:
            self._set(processes=as_names(processes, "processes"))


@dataclass(frozen=True, repr=False, eq=False)
class Pair(Variation):
    up: Any = field(default=None, repr=False)
    down: Any = field(default=None, repr=False)
    processes: Any = None
    _: KW_ONLY
    shape_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.up is None and self.down is None:
            raise ContractError(f"the variation {self.name!r} needs up=, down= or both")

    @property
    def _members(self) -> dict[str, Any]:
        sides = {"down side": self.down, "up side": self.up}
        return {title: side for title, side in sides.items() if side is not None}

    @property
    def _signs(self) -> tuple[int, int]:
        """The factors on the first and the last member that give the sides."""
        return -1 if self.down is None else 1, -1 if self.up is None else 1

    def _sides(self, shifts: Floats) -> tuple[Floats, Floats]:
        """The changes down and up, from those of the members."""
        return self._signs[0] * shifts[0], self._signs[1] * shifts[-1]


@dataclass(frozen=True, repr=False, eq=False)
class WeightVariation(Pair):
    """The same events with other weights, one standard deviation away.

    Parameters
    ----------
    name
        The nuisance parameter's name.
    up, down
        Columns that replace the weight. A side that is left out mirrors the other.
    processes
        The processes that vary; all by default. The columns are not read for the others.
    factors
        Whether the columns multiply the weight instead.
    shape_only
        Whether each process keeps its total yield over all channels.
    """

    factors: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(isinstance(side, str) for side in self._members.values()):
            raise TypeError(f"up and down of {self.name!r} must be the names of columns")


@dataclass(frozen=True, repr=False, eq=False)
class ColumnVariation(Pair):
    """The same events with shifted observables, which other columns of their table hold.

    Parameters
    ----------
    name, processes, shape_only
        As in `WeightVariation`.
    up, down
        Dicts from a column to the one that replaces it, such as ``{"bdt": "bdt_jes_up"}``. The
        columns of the weight and of the channel can be replaced too.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        for side in self._members.values():
            if not (
                isinstance(side, Mapping)
                and side
                and all(isinstance(name, str) for pair in side.items() for name in pair)
            ):
                raise TypeError(
                    f"up and down of {self.name!r} must map columns to their replacements"
                )


@dataclass(frozen=True, repr=False, eq=False)
class SampleVariation(Pair):
    """Other events, or other histograms, simulated one standard deviation away.

    Parameters
    ----------
    name, shape_only
        As in `WeightVariation`.
    up, down
        Laid out as the nominal ones. A side that is left out mirrors the other.
    processes
        The processes that vary; by default those that the sides hold.
    """

    def _public_fields(self) -> list[str]:
        return ["name", "processes", "shape_only"]


@dataclass(frozen=True, repr=False, eq=False)
class Ensemble(Variation):
    members: Any = field(repr=False)
    processes: Any = None
    _: KW_ONLY
    entries: Any = None
    factors: bool = False
    shape_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.members, str):
            self._set(members=tuple(self.members))
            if not self.members or self.entries is not None:
                raise ContractError(
                    f"{self.name!r} needs a list of members, or one column of vectors with its "
                    "entries"
                )
        if self.entries is not None:
            self._set(entries=tuple(as_integer(at, "an entry", 0, 10**6) for at in self.entries))

    @property
    def _members(self) -> dict[str, Any]:
        members = (
            [(self.members, at) for at in self.entries]
            if isinstance(self.members, str)
            else self.members
        )
        return {f"member {at}": member for at, member in enumerate(members)}

    def _sides(self, shifts: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def _public_fields(self) -> list[str]:
        return ["name", "processes", "shape_only"]


@dataclass(frozen=True, repr=False, eq=False)
class Envelope(Ensemble):
    """The lowest and highest yield in each bin among some alternatives and the nominal.

    Parameters
    ----------
    name, processes, factors, shape_only
        As in `WeightVariation`.
    members
        A list of weight columns, or one column that holds a vector of weights for each event.
        For histograms, a list of them, each laid out as the nominal ones.
    entries
        The places in the vectors to use; all by default.
    """

    def _sides(self, shifts: Floats) -> tuple[Floats, Floats]:
        return shifts.min(axis=0, initial=0), shifts.max(axis=0, initial=0)


@dataclass(frozen=True, repr=False, eq=False)
class Replicas(Ensemble):
    """The standard deviation in each bin among replicas, such as those of a PDF set.

    Parameters
    ----------
    name, members, processes, entries, factors, shape_only
        As in `Envelope`.
    hessian
        Whether the members are symmetric Hessian eigenvectors, whose changes add in quadrature.
    """

    hessian: bool = field(default=False, kw_only=True)

    def _sides(self, shifts: Floats) -> tuple[Floats, Floats]:
        if len(shifts) < 2 and not self.hessian:
            raise ContractError(f"{self.name!r} needs at least two replicas")
        size = np.linalg.norm(shifts, axis=0) if self.hessian else shifts.std(axis=0, ddof=1)
        return -size, size


AnyVariation = Pair | Ensemble
Systematic = Normalization | AnyVariation
