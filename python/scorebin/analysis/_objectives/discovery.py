"""The expected significance, whose inverse is the figure."""

import math

from scorebin.analysis._objectives.base import Objective, View
from scorebin.analysis._objectives.limit import check_strength
from scorebin.likelihood import Likelihood
from scorebin.likelihood._engine import Engine


class Discovery(Objective):
    name = "discovery"
    power = -1

    def figure(self, engine: Engine, interest: int) -> float:
        significance = Likelihood._of(engine).significance(parameter=interest)
        return 1 / significance if significance else math.inf

    def stand_ins(self, engine: Engine, nominal: View) -> list[View]:
        """A bin adds ``2 ((s + b) ln(1 + s / b) - s)`` to the test: about ``s^2 / (b + s / 3)``."""
        check_strength(engine, nominal, self.name)
        return [nominal.at(1 / 3)]
