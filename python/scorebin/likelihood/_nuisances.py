"""What a fit says about its nuisances: pulls, constraints and impacts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol, cast

import numpy as np

from scorebin._base.progress import counted, shows_progress
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin.errors import ContractError
from scorebin.likelihood._deviance import Profile
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._fit import Fit, Key
from scorebin.likelihood._information import Linearised


class _HasEngine(Protocol):
    _engine: Engine


@dataclass(frozen=True, repr=False, eq=False)
class LikelihoodFit(Fit):
    """A `Fit` of a `Likelihood`. Its covariance is the inverse of the likelihood's curvature."""

    names: tuple[str, ...]

    @property
    def pulls(self) -> dict[str, float]:
        """How far each constrained nuisance has moved, in its prior standard deviations."""
        return self._in_prior_widths(self.estimates - self._objective.data.centres)

    @property
    def constraints(self) -> dict[str, float]:
        """Each constrained nuisance's fitted error over its prior one."""
        return self._in_prior_widths(self.errors)

    @shows_progress
    def impacts(
        self, parameter: Key = 0, nuisances: Iterable[str] | str = "*"
    ) -> dict[str, tuple[float, float]]:
        """Refit with each nuisance held one fitted error down and up, and return the shifts.

        The largest comes first. A shift is NaN if its fit did not converge.

        Parameters
        ----------
        parameter
            The parameter that shifts.
        nuisances
            Their names, in which ``*`` stands for any text.
        """
        index, objective, impacts = self._free_index(parameter), self._objective, {}
        for at in counted(np.flatnonzero(self._matching(nuisances, index)).tolist()):
            profile = Profile(objective, self._best, [at])
            sides = self.estimates[at] + self.errors[at] * np.array([-1, 1])
            down, up = (
                float(found.point[index] - self.estimates[index]) if found.converged else math.nan
                for found in map(profile.at, sides.clip(objective.lower[at], objective.upper[at]))
            )
            impacts[self.names[at]] = down, up
        return dict(sorted(impacts.items(), key=lambda item: -max(map(abs, item[1]))))

    @serial_blas()
    def grouped_impacts(
        self, groups: Mapping[str, Iterable[str] | str] | None = None, parameter: Key = 0
    ) -> dict[str, float]:
        """The error that goes away, in quadrature, if a group of nuisances is known exactly.

        The result also has ``"simulation"`` for the finite samples, ``"data"`` for what is left
        when only unconstrained parameters float, and the ``"total"``. All follow from the expected
        information at the estimates.

        Parameters
        ----------
        groups
            The nuisances of each group, as in `impacts`; by default a datacard's groups.
        parameter
            The parameter whose error is split.
        """
        index, engine = self._free_index(parameter), self._engine
        linear = Linearised.of(engine, self._best.point)
        linear = linear.only((self._objective.lower < self._objective.upper)[linear.parameters])

        def variance(fit: Linearised) -> float:
            return float(fit.covariance(fit.columns_of([index]))[0, 0])

        exact = linear._replace(simulation=0 * linear.simulation)
        without = {
            name: linear.only(~self._matching(members, index)[linear.parameters])
            for name, members in (engine.templates.groups if groups is None else groups).items()
        }
        total = variance(linear)
        parts = {
            name: total - variance(fit) for name, fit in (without | {"simulation": exact}).items()
        }
        parts["data"] = variance(exact.only((exact.precisions == 0) | (exact.parameters == index)))
        return {
            name: math.sqrt(max(part, 0.0)) for name, part in (parts | {"total": total}).items()
        }

    @property
    def _engine(self) -> Engine:
        return cast(_HasEngine, self._objective.model)._engine

    def _matching(self, patterns: Iterable[str] | str, index: int) -> np.ndarray:
        """Which free parameters, but the one at ``index``, have one of these names."""
        is_chosen = np.zeros(len(self.names), bool)
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = [name == pattern or fnmatchcase(name, pattern) for name in self.names]
            if not any(matches):
                raise ContractError(f"no parameter has the name {pattern!r}")
            is_chosen |= matches
        is_chosen[index] = False
        return np.asarray(is_chosen & (self._objective.lower < self._objective.upper))

    def _in_prior_widths(self, values: Floats) -> dict[str, float]:
        engine, objective = self._engine, self._objective
        counts = np.maximum(objective.data.centres, engine.widths**2)
        widths = engine.widths * np.sqrt(np.where(engine.is_poisson, counts, 1))
        shown = np.flatnonzero(np.isfinite(widths) & (objective.lower < objective.upper))
        return {self.names[at]: float(values[at] / widths[at]) for at in shown}
