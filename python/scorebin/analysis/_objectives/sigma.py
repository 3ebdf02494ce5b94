"""The error of each parameter of interest, with all others profiled."""

from scorebin.analysis._objectives.base import Objective, View
from scorebin.likelihood._engine import Engine


class Sigma(Objective):
    name = "sigma"

    def figure(self, engine: Engine, interest: int) -> float:
        return View(interest).sigma(engine)
