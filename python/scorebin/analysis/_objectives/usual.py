"""The error and the limit together, so that an arbitrary cross section cannot ruin the bins."""

import math

from scorebin.analysis._objectives.base import Objective, View
from scorebin.analysis._objectives.limit import Limit
from scorebin.analysis._objectives.sigma import Sigma
from scorebin.likelihood._engine import Engine

# The error near the limit and at the nominal strength want the same bins within this factor.
_ALIKE = 3.0


class SigmaAndLimit(Objective):
    name = "sigma and limit"

    def figure(self, engine: Engine, interest: int) -> float:
        sigma = Sigma().figure(engine, interest)
        if engine.parameters[interest].is_coupling or math.isinf(sigma):
            return sigma
        # A large uncertainty on the signal's yield leaves no finite limit, whatever the bins.
        limit = Limit().figure(engine, interest) / 1.96
        return math.sqrt(sigma * limit) if math.isfinite(limit) else sigma

    def stand_ins(self, engine: Engine, nominal: View) -> list[View]:
        if engine.parameters[nominal.interest].is_coupling:
            return [nominal]
        (near_limit,) = Limit().stand_ins(engine, nominal)
        if 1 / _ALIKE < near_limit.point(engine)[nominal.interest] < _ALIKE:
            return [nominal]
        return [view._replace(weight=view.weight / 2) for view in (nominal, near_limit)]
