"""The names of the score columns."""

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass

from scorebin._base.settings import listed
from scorebin._base.value import Value
from scorebin.errors import ContractError


class UnknownParameterError(ContractError, KeyError):
    """A name is not in the schema."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes.


@dataclass(frozen=True, repr=False, init=False)
class ScoreSchema(Value):
    """The names of the parameters, in the order of the score columns.

    Parameters
    ----------
    parameters
        Distinct, non-empty names.
    """

    parameters: tuple[str, ...]

    def __init__(self, parameters: Iterable[str]) -> None:
        self._set(parameters=as_names(parameters, "parameters"))

    @property
    def dimension(self) -> int:
        """The number of parameters."""
        return len(self.parameters)

    def index(self, name: str) -> int:
        """Return the column of a parameter; an unknown name raises a ``KeyError``."""
        if name not in self.parameters:
            raise UnknownParameterError(
                f"unknown parameter {name!r}; the scores have {listed(self.parameters)}"
            )
        return self.parameters.index(name)

    def select(self, *names: str) -> tuple[int, ...]:
        """Return the columns of several parameters, in the order asked for."""
        return tuple(map(self.index, names))


def as_names(names: Iterable[str], title: str) -> tuple[str, ...]:
    """Check an ordered collection of distinct, non-empty names."""
    # A dict's keys are a Set too, but keep their order.
    is_unordered = isinstance(names, Set) and not hasattr(names, "mapping")
    if isinstance(names, str) or is_unordered or not isinstance(names, Iterable):
        raise TypeError(f"{title} must be a sequence of names, not {type(names).__name__}")
    given = tuple(names)
    if not all(isinstance(name, str) for name in given):
        raise TypeError(f"{title} must be strings")
    checked = tuple(map(str.__str__, given))
    if not checked or not all(checked):
        raise ContractError(f"{title} must hold at least one name, and no empty one")
    if repeated := [name for name, count in Counter(checked).items() if count > 1]:
        raise ContractError(f"{title} must be unique, but repeat {listed(repeated)}")
    return checked


def as_schema(schema: ScoreSchema | Iterable[str] | None) -> ScoreSchema | None:
    """Check a ``schema`` argument, which may be the bare names."""
    return schema if schema is None or isinstance(schema, ScoreSchema) else ScoreSchema(schema)
