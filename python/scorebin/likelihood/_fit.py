"""The result of a fit, its profile scans and its intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from scorebin._base.input import as_vector
from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_integer, as_number
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.schema import ScoreSchema
from scorebin.errors import ContractError
from scorebin.likelihood._deviance import Deviance, Metric, Minimum

Parameter = int | str

ONE_SIGMA = math.erf(math.sqrt(0.5))
"""The confidence level at which the deviance has risen by 1: 68.27%."""


def index_of(parameter: Parameter, names: tuple[str, ...] | None, size: int) -> int:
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

    parameter: Parameter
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
    """The deviance along one coefficient, minimised over all others.

    Attributes
    ----------
    parameter, values
        The coefficient and the values at which it was held.
    deviance
        Twice the rise of the negative log likelihood; infinite where the model is impossible.
    coefficients
        All coefficients at each point, of shape [values, coefficients]; NaN where impossible.
    converged
        Whether every minimisation converged.
    """

    parameter: Parameter
    values: Floats
    deviance: Floats
    coefficients: Floats
    converged: bool


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Value):
    """The maximum of the likelihood, from `TemplateModel.fit`.

    Attributes
    ----------
    names, estimates
        The coefficients and their best values.
    covariance
        The inverse of the expected information at the estimates, constraints included.
    deviance
        Twice the negative log likelihood, less that of a perfect fit.
    converged
        Whether the minimisation converged.
    at_boundary
        For each coefficient, whether it is at one of its bounds. Its `errors` entry is then no
        guide: use `interval`.
    """

    names: tuple[str, ...] | None
    estimates: Floats
    covariance: Floats
    deviance: float
    converged: bool
    at_boundary: NDArray[np.bool_]
    _objective: Deviance
    _reference: Floats

    _derived: ClassVar[tuple[str, ...]] = ("errors",)

    @classmethod
    def of(cls, objective: Deviance, reference: Floats, names: tuple[str, ...] | None) -> "Fit":
        """Minimise a deviance."""
        shifts, deviance, converged, _ = objective.minimise(np.zeros(len(reference)))
        templates, expected = objective.templates, objective.expected
        variances = expected + templates.dot(shifts) + objective.variances
        unwhiten = objective.unwhitening(1 / np.maximum(variances, 1e-12 * expected))
        # Without a gradient to hold it there, a minimum on a bound is found only to rounding.
        information = (1 / expected) @ templates**2 + (objective.prior_root**2).sum(axis=0)
        slack = 1e-6 / np.sqrt(information)
        at_lower, at_upper = shifts - objective.lower <= slack, objective.upper - shifts <= slack
        shifts = np.where(at_lower, objective.lower, np.where(at_upper, objective.upper, shifts))
        covariance, at_bound = unwhiten @ unwhiten.T, at_lower | at_upper
        estimates = reference + shifts
        return cls(
            names, estimates, covariance, deviance, converged, at_bound, objective, reference
        )

    @property
    def errors(self) -> Floats:
        """The Fisher error of each coefficient, with the others profiled."""
        return np.sqrt(self.covariance.diagonal())

    @shows_progress
    @serial_blas()
    def interval(self, parameter: Parameter = 0, confidence_level: float = ONE_SIGMA) -> Interval:
        """Solve for the ends of one coefficient's profile-likelihood interval.

        Parameters
        ----------
        parameter
            The coefficient's name or index.
        confidence_level
            The asymptotic coverage of the two-sided interval.
        """
        index = index_of(parameter, self.names, len(self.estimates))
        level = as_number(confidence_level, "confidence_level", above=0, below=1)
        n_sigma = -NormalDist().inv_cdf((1 - level) / 2)
        reference, estimate = float(self._reference[index]), float(self.estimates[index])
        width = n_sigma * float(self.errors[index])
        flags, profile = [self.converged], _Profile(self, index)

        @cache
        def excess(shift: float) -> float:
            """The signed root of the deviance is nearly linear, so its zero is quickly found."""
            # On the edge of the possible, rounding can put even the estimate beyond it.
            if shift == estimate - reference:
                return -n_sigma
            minimum = profile.at(shift)
            flags.append(minimum.converged)
            return math.sqrt(min(max(minimum.deviance - self.deviance, 0.0), 1e6)) - n_sigma

        lower, at_lower = _end(excess, estimate - reference, -width, self._objective.lower[index])
        upper, at_upper = _end(excess, estimate - reference, width, self._objective.upper[index])
        return Interval(
            parameter=self.names[index] if self.names else index,
            estimate=estimate,
            lower=reference + lower,
            upper=reference + upper,
            fisher_half_width=width,
            confidence_level=level,
            lower_at_boundary=at_lower,
            upper_at_boundary=at_upper,
            converged=all(flags),
        )

    @shows_progress
    @serial_blas()
    def scan(self, parameter: Parameter = 0, values: Any = None) -> ProfileScan:
        """Profile the likelihood along one coefficient.

        Parameters
        ----------
        parameter
            The coefficient's name or index.
        values
            Where to hold it; by default 41 points across its 99% interval.
        """
        index = index_of(parameter, self.names, len(self.estimates))
        if values is None:
            span = self.interval(index, 0.99)
            values = np.linspace(span.lower, span.upper, 41)
        points = as_vector(values, "values").copy()
        shifts = points - self._reference[index]
        profile = _Profile(self, index)
        minima = [profile.at(float(shift)) for shift in counted(shifts)]
        rise = np.maximum([minimum.deviance - self.deviance for minimum in minima], 0.0)
        others = np.array([minimum.shifts for minimum in minima])
        coefficients = self._reference + np.insert(others, index, shifts, axis=1)
        coefficients[np.isinf(rise)] = np.nan
        converged = self.converged and all(minimum.converged for minimum in minima)
        name = self.names[index] if self.names else index
        return ProfileScan(name, points, rise, coefficients, converged)

    def _summary(self) -> dict[str, object]:
        return {
            "names": self.names,
            "estimates": self.estimates,
            "errors": self.errors,
            "converged": self.converged,
            "at_boundary": self.at_boundary,
        }


class _Profile:
    """Minima along one coefficient, each started from those found before."""

    def __init__(self, fit: Fit, index: int) -> None:
        self._whole, self._index = fit._objective, index
        self._others = fit._objective.without(index)
        self._regression = np.delete(fit.covariance[index], index) / fit.covariance[index, index]
        best = fit.estimates - fit._reference
        self._known = {float(best[index]): np.delete(best, index)}
        self._metric: Metric | None = None

    def at(self, shift: float) -> Minimum:
        whole, index, start = self._whole, self._index, self._start(shift)
        if not whole.lower[index] <= shift <= whole.upper[index]:
            return Minimum(start, math.inf, True)
        offsets, pulls = shift * whole.templates[:, index], shift * whole.prior_root[:, index]
        minimum = replace(self._others, offsets=offsets, pulls=pulls).minimise(start, self._metric)
        if math.isfinite(minimum.deviance):
            self._known[shift], self._metric = minimum.shifts, minimum.metric
        return minimum._replace(metric=None)

    def _start(self, shift: float) -> Floats:
        """On the line through the two nearest recent minima, if they are far enough apart."""
        recent = islice(reversed(self._known), 16)
        near, *far = sorted(recent, key=lambda known: abs(known - shift))
        slope = self._regression
        if far and abs(shift - near) < 3 * abs(far[0] - near):
            slope = (self._known[far[0]] - self._known[near]) / (far[0] - near)
        return np.asarray(self._known[near] + (shift - near) * slope)


def _end(
    excess: Callable[[float], float], start: float, width: float, bound: float
) -> tuple[float, bool]:
    """Where ``excess`` crosses zero on the side of ``width``, and whether a boundary came first."""
    inner, reach = start, 1.1 * width
    while inner != bound:
        outer = float(bound) if abs(reach) >= abs(bound - start) else start + reach
        if excess(outer) > 0:
            end = brentq(excess, inner, outer, xtol=1e-11 * abs(reach), maxiter=200)
            # The excess jumps where a bin's yield would turn negative.
            return end, abs(excess(end)) > 1e-4
        inner, reach = outer, 2 * reach
    return inner, True
