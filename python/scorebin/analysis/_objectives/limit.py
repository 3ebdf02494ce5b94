"""The median expected CLs limit at 95%."""

import math

from scorebin.analysis._objectives.base import Objective, View
from scorebin.errors import ContractError
from scorebin.likelihood import Likelihood
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import first_variance


class Limit(Objective):
    name = "limit"

    def figure(self, engine: Engine, interest: int) -> float:
        return Likelihood._of(engine)._median_limit(interest)

    def stand_ins(self, engine: Engine, nominal: View) -> list[View]:
        """A bin adds ``2 (s - b ln(1 + s / b))`` to the test, which is ``s^2 / (b + 2 s / 3)``."""
        check_strength(engine, nominal, self.name)
        strength = 0.0
        for _ in range(2):
            variance = first_variance(nominal.at(strength).of(engine).information())
            strength = 2 / 3 * 1.96 * math.sqrt(abs(variance))
        return [nominal.at(strength)]


def check_strength(engine: Engine, view: View, objective: str) -> None:
    if (parameter := engine.parameters[view.interest]).is_coupling:
        raise ContractError(
            f"the objective {objective!r} is for strengths, but {parameter.name!r} is a coupling: "
            'use "sigma" or "volume"'
        )
