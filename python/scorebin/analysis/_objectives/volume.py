"""The determinant of the covariance of the parameters of interest."""

from scorebin.analysis._objectives.base import Objective, View
from scorebin.errors import ContractError
from scorebin.likelihood._engine import Engine


class Volume(Objective):
    """It is the product of the variances, each with the earlier parameters held."""

    name = "volume"

    def figure(self, engine: Engine, interest: int) -> float:
        return View(interest, held=tuple(range(interest))).sigma(engine)

    def stand_ins(self, engine: Engine, nominal: View) -> list[View]:
        if engine.templates.family:
            raise ContractError('hypotheses are never fitted together, so they have no "volume"')
        return [nominal._replace(held=tuple(range(nominal.interest)))]
