"""The kinds of systematic uncertainty. Each is one nuisance parameter."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from scorebin._base.settings import as_number
from scorebin._base.value import Value
from scorebin.analysis._rows import as_text
from scorebin.errors import ContractError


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
        One process or several, which then move together.
    sigma
        The relative uncertainty, such as 0.1 for 10%, and at most 5. None lets the yield float.
    channels
        The channels in which it acts; all by default.
    """

    name: str
    processes: Any
    sigma: float | None
    channels: Any = None

    def __post_init__(self) -> None:
        self._set(name=_as_name(self.name), processes=as_names(self.processes, "processes"))
        if self.sigma is not None:
            self._set(sigma=as_number(self.sigma, f"the sigma of {self.name!r}", 1e-12, 5))
        if self.channels is not None:
            self._set(channels=as_names(self.channels, "channels"))


@dataclass(frozen=True, repr=False, eq=False)
class _Variation(Value):
    name: str
    up: Any = field(default=None, repr=False)
    down: Any = field(default=None, repr=False)
    processes: Any = None

    def __post_init__(self) -> None:
        self._set(name=_as_name(self.name))
        if self.up is None and self.down is None:
            raise ContractError(f"the variation {self.name!r} needs up=, down= or both")
        if self.processes is not None:
            self._set(processes=as_names(self.processes, "processes"))


@dataclass(frozen=True, repr=False, eq=False)
class WeightVariation(_Variation):
    """The same events with other weights, one standard deviation away.

    Parameters
    ----------
    name
        The nuisance parameter's name.
    up, down
        Columns that replace the weight; they are not factors on it. A side that is left out
        mirrors the other.
    processes
        The processes that vary; all by default. The columns are not read for the others.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(side is None or isinstance(side, str) for side in (self.up, self.down)):
            raise TypeError(f"up and down of {self.name!r} must be the names of columns")


@dataclass(frozen=True, repr=False, eq=False)
class SampleVariation(_Variation):
    """Other events, simulated one standard deviation away.

    Parameters
    ----------
    name
        The nuisance parameter's name.
    up, down
        Events with the columns of the nominal ones. A side that is left out mirrors the other.
    processes
        The processes that vary; by default those that the varied events hold.
    """

    def _public_fields(self) -> list[str]:
        return ["name", "processes"]


@dataclass(frozen=True, repr=False)
class Modifier(Value):
    """A nuisance parameter read from a workspace: a unit Gaussian, or with None a free one."""

    name: str
    sigma: float | None
    processes: ClassVar[None] = None


Systematic = Normalization | WeightVariation | SampleVariation | Modifier
