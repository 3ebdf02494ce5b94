"""What a search asks of its objective."""

from typing import NamedTuple, Protocol

import numpy as np

from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Linearised


class View(NamedTuple):
    """One Fisher error that bins should make small, as a stand-in for part of an objective."""

    interest: int
    weight: float = 1.0
    values: tuple[tuple[int, float], ...] = ()
    """The parameters that are not at their initial values."""
    held: tuple[int, ...] = ()
    """The parameters that count as known."""

    def of(self, engine: Engine) -> Linearised:
        """The fit, with the parameter of interest in its first column."""
        point = engine.initial.copy()
        for at, value in self.values:
            point[at] = value
        fit = Linearised.of(engine, point)
        first = fit.columns_of([self.interest])
        others = np.setdiff1d(np.flatnonzero(~np.isin(fit.parameters, self.held)), first)
        is_unchanged = first[0] == 0 and len(others) + 1 == len(fit.parameters)
        return fit if is_unchanged else fit.only(np.r_[first, others])


class Objective(Protocol):
    @property
    def name(self) -> str: ...

    def views(self, engine: Engine) -> list[View]:
        """The errors whose weighted geometric mean proposes bins. The engine's cells are fine."""

    def loss(self, engine: Engine) -> float:
        """The logarithm of the figure that judges them, in the units of a relative error."""


def interests(engine: Engine) -> list[int]:
    return [at for at, parameter in enumerate(engine.parameters) if parameter.is_interest]
