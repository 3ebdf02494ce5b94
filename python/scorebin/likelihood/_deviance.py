"""The Poisson deviance of a linear model, and its exact constrained minimum.

The deviance is convex and every constraint is linear, so a local minimum is the global one.
Coefficients are shifts from the reference point.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.optimize import linprog, nnls

from scorebin import _core
from scorebin._base.types import Floats

_MAX_STEPS = 500
# A Newton step of 1e-5 standard deviations leaves an error of about its square.
_LAST_STEP = 1e-10
# A step with an earlier point's curvature gains fewer digits, so it has to be shorter.
_LAST_REUSED_STEP = 1e-15
# Such steps cost far less. They go on while each is a tenth of the last, and while no bin's
# curvature has changed twofold, so that their lengths are still in standard deviations.
_SHRINKING, _DRIFT = 1e-2, 2.0


class Metric(NamedTuple):
    """The bins' curvatures at some point, and the inverse root of the information there."""

    curvature: Floats
    unwhiten: Floats

    def suits(self, curvature: Floats) -> bool:
        ratios = curvature / self.curvature
        return bool(ratios.max() < _DRIFT and ratios.min() > 1 / _DRIFT)


class Minimum(NamedTuple):
    shifts: Floats
    deviance: float
    converged: bool
    metric: Metric | None = None


class _Terms(NamedTuple):
    """The deviance at a point, and half its derivatives by each bin's yield."""

    deviance: float
    slope: Floats
    curvature: Floats
    changes: Floats
    pulls: Floats


@dataclass(frozen=True)
class Deviance:
    """Twice the negative log likelihood, less that of a perfect fit.

    Bin yields are ``expected + offsets + templates @ shifts``, where ``expected`` is positive. The
    constraint terms add ``|pulls + prior_root @ shifts|^2``.
    """

    templates: Floats
    expected: Floats
    variances: Floats
    counts: Floats
    prior_root: Floats
    lower: Floats
    upper: Floats
    offsets: Floats | float = 0.0
    pulls: Floats | float = 0.0

    def minimise(self, start: Floats, metric: Metric | None = None) -> Minimum:
        """Newton's method, each step a quadratic programme within the constraints."""
        shifts = np.clip(start, self.lower, self.upper)
        terms = self._terms(shifts)
        if np.isinf(terms.deviance):
            shifts = self._interior_point()
            terms = self._terms(shifts)
        if np.isinf(terms.deviance) or not shifts.size:
            return Minimum(shifts, terms.deviance, True, metric)
        size = np.inf
        for _ in range(_MAX_STEPS):
            is_reused, last = False, size
            if metric is not None and metric.suits(terms.curvature):
                step, size = self._newton_step(shifts, terms, metric.unwhiten)
                if size < _LAST_REUSED_STEP:
                    final = np.clip(shifts + step, self.lower, self.upper)
                    return Minimum(final, terms.deviance, True, metric)
                is_reused = size < _SHRINKING * last
            if not is_reused:
                metric = Metric(terms.curvature, self.unwhitening(terms.curvature))
                step, size = self._newton_step(shifts, terms, metric.unwhiten)
            rounding = 1e-13 * (1 + terms.deviance) + 1e-15 * (np.abs(terms.slope) @ self.expected)
            for halvings in range(50):
                length = 0.5**halvings
                trial = np.clip(shifts + length * step, self.lower, self.upper)
                found = self._terms(trial)
                if found.deviance <= terms.deviance - 1e-4 * length * size + rounding:
                    shifts, terms = trial, found
                    break
            else:
                return Minimum(shifts, terms.deviance, size < 1e-8, metric)
            if size < _LAST_STEP and not is_reused:
                return Minimum(shifts, terms.deviance, True, metric)
        return Minimum(shifts, terms.deviance, False, metric)

    def without(self, index: int) -> "Deviance":
        """The deviance of the other coefficients when one is held at its reference."""
        names = ("templates", "prior_root", "lower", "upper")
        arrays = {name: np.delete(getattr(self, name), index, axis=-1) for name in names}
        return replace(self, **arrays)

    def information_root(self, bin_precisions: Floats) -> Floats:
        """A triangular root of the information. Forming the matrix would square its condition."""
        design = np.vstack([self.templates * np.sqrt(bin_precisions)[:, None], self.prior_root])
        return np.asarray(np.linalg.qr(design, mode="r"))

    def unwhitening(self, bin_precisions: Floats) -> Floats:
        """The inverse of that root."""
        return np.asarray(dtrtri(self.information_root(bin_precisions))[0])

    def _terms(self, shifts: Floats) -> _Terms:
        changes = self.offsets + self.templates.dot(shifts)
        deviance, slope, curvature = _core.deviance_terms(
            self.expected, self.variances, self.counts, changes
        )
        pulls = self.pulls + self.prior_root @ shifts
        return _Terms(deviance + float(pulls @ pulls), slope, curvature, changes, pulls)

    def _newton_step(self, shifts: Floats, terms: _Terms, unwhiten: Floats) -> tuple[Floats, float]:
        """The step, and its squared length in standard deviations."""
        gradient = terms.slope @ self.templates + terms.pulls @ self.prior_root
        whitened = -(gradient @ unwhiten)
        step = unwhiten @ whitened

        exact, yields = self.variances == 0, self.expected + terms.changes
        is_outside = np.any((shifts + step < self.lower) | (shifts + step > self.upper))
        if is_outside or np.any(exact & (self.templates.dot(step) < -0.99 * yields)):
            # A bin with counts may lose 99% of its yield in one step, an empty bin all of it.
            spare = (np.where(self.counts > 0, 0.99, 1.0) * np.maximum(yields, 0))[exact]
            room = np.concatenate([shifts - self.lower, self.upper - shifts, spare])
            normals = np.vstack([unwhiten, -unwhiten, self.templates[exact] @ unwhiten])
            whitened = _nearest_allowed(whitened, normals, room)
            step = unwhiten @ whitened
        return step, float(whitened @ whitened)

    def _interior_point(self) -> Floats:
        """The shifts that keep the smallest relative yield largest."""
        exact = self.variances == 0
        rows = self.templates[exact] / self.expected[exact, None]
        solution = linprog(
            np.append(np.zeros(len(self.lower)), -1.0),
            A_ub=np.column_stack([-rows, self.counts[exact] > 0]),
            b_ub=(1 + self.offsets / self.expected)[exact],
            bounds=[*zip(self.lower, self.upper, strict=True), (0.0, 1.0)],
        )
        shifts = np.zeros(len(self.lower)) if solution.x is None else solution.x[:-1]
        return np.clip(shifts, self.lower, self.upper)


def _nearest_allowed(target: Floats, normals: Floats, room: Floats) -> Floats:
    """The point nearest to ``target`` with ``normals @ point >= -room``, which 0 satisfies.

    This is least-distance programming, whose dual is non-negative least squares.
    """
    reach = np.linalg.norm(target)
    lengths = np.linalg.norm(normals, axis=1)
    near = room < reach * lengths
    if not near.any():
        return target
    directions = normals[near] / lengths[near, None]
    shortfall = (-room[near] / lengths[near] - directions @ target) / reach
    system = np.vstack([directions.T, shortfall])
    goal = np.append(np.zeros(len(target)), 1.0)
    residual = system @ nnls(system, goal, maxiter=30 * sum(system.shape))[0] - goal
    return np.asarray(target - reach * residual[:-1] / residual[-1])
