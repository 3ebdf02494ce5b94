"""What a search asks of its objective."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from scorebin._base.types import Floats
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

    def at(self, strength: float) -> Self:
        return self._replace(values=(*self.values, (self.interest, strength)))

    def point(self, engine: Engine) -> Floats:
        point = engine.initial.copy()
        for at, value in self.values:
            point[at] = value
        return point

    def of(self, engine: Engine) -> Linearised:
        """The fit, with the parameter of interest in its first column."""
        fit = Linearised.of(engine, self.point(engine))
        first = fit.columns_of([self.interest])
        others = np.flatnonzero(~np.isin(fit.parameters, self.held))
        others = others[others != first[0]]
        is_unchanged = first[0] == 0 and len(others) + 1 == len(fit.parameters)
        return fit if is_unchanged else fit.only(np.r_[first, others])

    def sigma(self, engine: Engine) -> float:
        return float(np.sqrt(self.of(engine).covariance(np.zeros(1, np.intp))[0, 0]))


@dataclass(frozen=True)
class Objective(ABC):
    """The geometric mean of a figure of each parameter of interest. Smaller is better."""

    name: ClassVar[str]
    power: ClassVar[int] = 1
    """The power of the figure that people quote."""
    weights: tuple[float, ...] | None = None
    """The parameters' shares of the mean; equal by default."""

    @abstractmethod
    def figure(self, engine: Engine, interest: int) -> float:
        """What judges bins, in proportion to an error."""

    def stand_ins(self, engine: Engine, nominal: View) -> list[View]:
        """The Fisher errors that propose bins for that figure."""
        return [nominal]

    def views(self, engine: Engine) -> list[View]:
        weights, views = self._weights(engine), []
        for at in np.flatnonzero(weights).tolist():
            others = tuple(set(range(len(weights))) - {at}) if engine.templates.family else ()
            nominal = View(at, weights[at], tuple((other, 0.0) for other in others), others)
            views += self.stand_ins(engine, nominal)
        return views

    def figures(self, engine: Engine) -> Floats:
        return np.array([self.figure(*fit) for fit in engine.fits()])

    def mean(self, engine: Engine) -> float:
        fits = zip(engine.fits(), self._weights(engine), strict=True)
        return float(np.prod([self.figure(*fit) ** weight for fit, weight in fits if weight]))

    def _weights(self, engine: Engine) -> Floats:
        size = len(engine.templates.interests)
        return np.array(self.weights or [1 / size] * size)
