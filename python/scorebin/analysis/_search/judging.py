"""The figure of an objective on some sums, and its error."""

from functools import cached_property

import numpy as np

from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin.analysis._model.groups import N_GROUPS, Counts
from scorebin.analysis._objectives.base import Objective
from scorebin.likelihood._engine import Engine


class Judged:
    def __init__(self, objective: Objective, engine: Engine, counts: Counts) -> None:
        self._objective, self._counts = objective, counts
        self._engine, self._whole = engine, engine.refilled(*counts.total())

    @cached_property
    @serial_blas()
    def figure(self) -> float:
        return self._objective.mean(self._whole)

    @cached_property
    @serial_blas()
    def figures(self) -> Floats:
        """That of each parameter of interest."""
        return self._objective.figures(self._whole)

    @cached_property
    @serial_blas()
    def replicates(self) -> Floats:
        """The figure without each group of events, by the change of its Fisher stand-ins."""
        views = self._objective.views(self._whole)

        def stand_in(engine: Engine) -> float:
            return float(np.prod([view.sigma(engine) ** view.weight for view in views]))

        if np.isinf(self.figure) or np.isinf(whole := stand_in(self._whole)):
            return np.full(N_GROUPS, np.inf)
        parts = (
            self._engine.refilled(*self._counts.total(one)) for one in ~np.eye(N_GROUPS, dtype=bool)
        )
        return np.array([stand_in(one) * self.figure / whole for one in parts])
