"""The result of a fit, its profile scans and its intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np

from scorebin._base.input import as_table, as_vector
from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_integer, as_number
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats, Mask
from scorebin._base.value import Value
from scorebin._scores.data.schema import ScoreSchema
from scorebin.errors import ContractError
from scorebin.likelihood._deviance import Deviance, Minimum, Profile

Key = int | str
"""A parameter, by its place or its name."""

_IMPOSSIBLE = 1e3
_MOST_DOUBLINGS = 60

ONE_SIGMA = math.erf(math.sqrt(0.5))
"""The confidence level at which the deviance has risen by 1: 68.27%."""


def index_of(parameter: Key, names: tuple[str, ...] | None, size: int) -> int:
    if not isinstance(parameter, str):
        return as_integer(parameter, "a coefficient's index", 0, size - 1)
    if names is None:
        raise ContractError(f"{parameter!r} is a name, but the templates have none: pass names=")
    # The schema words the refusal, but is too slow to make for each of a thousand constraints.
    return names.index(parameter) if parameter in names else ScoreSchema(names).index(parameter)


@dataclass(frozen=True, repr=False)
class Interval(Value):
    """A profile-likelihood interval of one coefficient.

    Attributes
    ----------
    parameter, estimate
        The coefficient and its best value.
    lower, upper
        Where the profiled deviance has risen by the chi-square quantile of ``confidence_level``.
    fisher_half_width
        The half-width that the expected information at the estimate predicts.
    lower_at_boundary, upper_at_boundary
        Whether that end is a bound of the coefficient, or the point where a bin's yield
        vanishes, reached before the deviance had risen enough. The interval is then one-sided.
    converged
        Whether every minimisation behind the interval converged.
    """

    parameter: Key
    estimate: float
    lower: float
    upper: float
    fisher_half_width: float
    confidence_level: float
    lower_at_boundary: bool
    upper_at_boundary: bool
    converged: bool

    _derived: ClassVar[tuple[str, ...]] = ("half_width",)

    @property
    def half_width(self) -> float:
        """Half the distance between the ends."""
        return (self.upper - self.lower) / 2


@dataclass(frozen=True, repr=False, eq=False)
class ProfileScan(Value):
    """The deviance along one coefficient or several, minimised over all others.

    Attributes
    ----------
    parameter, values
        The coefficient and the values at which it was held; for several, a column for each.
    deviance
        Twice the rise of the negative log likelihood; infinite where the model is impossible.
    coefficients
        All coefficients at each point, of shape [values, coefficients]; NaN where impossible.
    converged
        Whether every minimisation converged.
    """

    parameter: Key | tuple[Key, ...]
    values: Floats
    deviance: Floats
    coefficients: Floats
    converged: bool


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Value):
    """The maximum of a likelihood.

    Attributes
    ----------
    names, estimates
        The parameters and their best values.
    deviance
        Twice the negative log likelihood, less that of a perfect fit.
    converged
        Whether the minimisation converged.
    """

    names: tuple[str, ...] | None
    estimates: Floats
    deviance: float
    converged: bool
    _objective: Deviance
    _best: Minimum

    _derived: ClassVar[tuple[str, ...]] = ("covariance", "at_boundary", "errors")

    @classmethod
    def of(cls, objective: Deviance, start: Floats) -> Self:
        """Minimise a deviance."""
        model, best = objective.model, objective.minimise(start)
        # Without a gradient to hold it there, a minimum on a bound is found only to rounding.
        point = best.point
        for bound in (objective.lower, objective.upper):
            point = np.where(abs(point - bound) <= 1e-6 * model._resolutions, bound, point)
        if (point != best.point).any():
            there = objective._replace(lower=point, upper=point).minimise(point)
            best = best._replace(point=point, deviance=min(best.deviance, there.deviance))
        return cls(model.names, model._origin + best.point, *best[1:], objective, best)

    @cached_property
    @serial_blas()
    def covariance(self) -> Floats:
        """The covariance of the estimates, constraints included. It is zero for a fixed one."""
        model, data, lower, upper = self._objective
        return model._covariance(data, self._best.point, lower < upper)

    @property
    def errors(self) -> Floats:
        """The error of each parameter, with the others profiled."""
        return np.sqrt(self.covariance.diagonal())

    @cached_property
    def at_boundary(self) -> Mask:
        """Whether each parameter is at a bound, or acts on a bin that the fit has emptied.

        Its entry in `errors` is then no guide: use `interval`.
        """
        (model, data, lower, upper), point = self._objective, self._best.point
        is_held = (point == lower) | (point == upper)
        if not data.counts.all():
            changes = np.abs(model._core.effects(point)[: len(point)].T) * model._resolutions
            means = model._core.profiled(data, point)[0]
            is_emptied = (data.counts == 0) & (means <= 1e-8 * changes.max(axis=1))
            is_held |= changes[is_emptied].any(axis=0)
        return np.asarray(is_held & (lower < upper))

    @shows_progress
    @serial_blas()
    def interval(self, parameter: Key = 0, confidence_level: float = ONE_SIGMA) -> Interval:
        """Solve for the ends of one coefficient's profile-likelihood interval.

        Parameters
        ----------
        parameter
            The coefficient's name or index.
        confidence_level
            The asymptotic coverage of the two-sided interval.
        """
        index = self._free_index(parameter)
        level = as_number(confidence_level, "confidence_level", above=0, below=1)
        n_sigma = -NormalDist().inv_cdf((1 - level) / 2)
        objective, best = self._objective, float(self._best.point[index])
        width = n_sigma * float(self.errors[index])
        profile = Profile(objective, self._best, [index])

        @cache
        def excess(value: float) -> float:
            """The signed root of the deviance is nearly linear, so its zero is quickly found."""
            # On the edge of the possible, rounding can put even the estimate beyond it.
            rise = 0.0 if value == best else profile.at(value).deviance - self.deviance
            return math.sqrt(min(max(rise, 0.0), _IMPOSSIBLE**2)) - n_sigma

        # The error says nothing about a parameter that is hardly measured, or held by a boundary.
        resolution = float(objective.model._resolutions[index])
        reach = min(max(width, 1e-3 * resolution), 1e3 * resolution)
        lower, at_lower = _end(excess, best, -reach, objective.lower[index])
        upper, at_upper = _end(excess, best, reach, objective.upper[index])
        origin = float(objective.model._origin[index])
        return Interval(
            parameter=self.names[index] if self.names else index,
            estimate=origin + best,
            lower=origin + lower,
            upper=origin + upper,
            fisher_half_width=width,
            confidence_level=level,
            lower_at_boundary=at_lower,
            upper_at_boundary=at_upper,
            converged=profile.converged,
        )

    @shows_progress
    @serial_blas()
    def scan(self, parameter: Key | tuple[Key, ...] = 0, values: Any = None) -> ProfileScan:
        """Profile the likelihood along one coefficient, or over several.

        Parameters
        ----------
        parameter
            The coefficient's name or index, or a tuple of them.
        values
            Where to hold it, with a column for each if there are several. By default 41 points
            across the 99% interval, or a grid with 21 across each.
        """
        is_several = isinstance(parameter, tuple | list)
        keys = tuple(parameter) if isinstance(parameter, tuple | list) else (parameter,)
        held = [self._free_index(key) for key in keys]
        titles = tuple(self.names[at] if self.names else at for at in held)
        if values is None:
            spans = [self.interval(at, 0.99) for at in held]
            axes = [np.linspace(one.lower, one.upper, 21 if is_several else 41) for one in spans]
            values = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(held))
        if is_several:
            points = as_table(values, "values", columns=list(map(str, titles))).values.copy()
        else:
            points = as_vector(values, "values").copy()
        origin, profile = self._objective.model._origin, Profile(self._objective, self._best, held)
        minima = [profile.at(point - origin[held]) for point in counted(points)]
        rise = np.maximum([minimum.deviance - self.deviance for minimum in minima], 0.0)
        coefficients = origin + np.array([minimum.point for minimum in minima])
        coefficients[np.isinf(rise)] = np.nan
        return ProfileScan(
            titles if is_several else titles[0], points, rise, coefficients, profile.converged
        )

    def _free_index(self, parameter: Key) -> int:
        index = index_of(parameter, self.names, len(self.estimates))
        if self._objective.lower[index] == self._objective.upper[index]:
            raise ContractError(f"the parameter {parameter!r} is fixed in this fit")
        return index

    def _summary(self) -> dict[str, object]:
        return {
            "names": self.names,
            "estimates": self.estimates,
            "errors": self.errors,
            "converged": self.converged,
            "at_boundary": self.at_boundary,
        }


def _end(
    excess: Callable[[float], float], start: float, width: float, bound: float
) -> tuple[float, bool]:
    """Where ``excess`` crosses zero on the side of ``width``, and whether a boundary came first."""
    from scipy.optimize import brentq

    inner, reach = start, 1.1 * width
    for _ in range(_MOST_DOUBLINGS):
        outer = float(bound) if abs(reach) >= abs(bound - start) else start + reach
        if excess(outer) > 0:
            end = brentq(excess, inner, outer, xtol=1e-10 * abs(reach), maxiter=200)
            # The excess jumps where a bin's yield would turn negative.
            is_jump = abs(excess(end)) > 1e-4 and excess(end + 1e-8 * reach) > _IMPOSSIBLE / 2
            return end, is_jump
        if outer == bound:
            break
        inner, reach = outer, 2 * reach
    return float(bound), True
