"""The error of a strength; for several, the geometric mean, each with the others profiled."""

import numpy as np

from scorebin._base.types import Floats
from scorebin.analysis._objectives.base import View, interests
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Linearised


class Sigma:
    name = "sigma"

    def views(self, engine: Engine) -> list[View]:
        return [View(at, 1 / len(interests(engine))) for at in interests(engine)]

    def loss(self, engine: Engine) -> float:
        return float(np.log(covariance_of_interests(engine).diagonal()).mean() / 2)


def covariance_of_interests(engine: Engine) -> Floats:
    fit = Linearised.of(engine)
    return fit.covariance(fit.columns_of(interests(engine)))
