"""The Poisson deviance of a linear model, and its exact constrained minimum.

The deviance is convex and every constraint is linear, so a local minimum is the global one.
Coefficients are shifts from the reference point.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog, nnls

from scorebin._types import Floats

_MAX_STEPS = 500
# A Newton step of 1e-5 standard deviations leaves an error of about its square.
_LAST_STEP = 1e-10
# A bin with no counts adds a linear term. This much curvature keeps the Newton step finite.
_EMPTY_BIN_CURVATURE = 1e-4


class Minimum(NamedTuple):
    shifts: Floats
    deviance: float
    converged: bool


class _Terms(NamedTuple):
    """The deviance at a point, and half its derivatives by each bin's yield."""

    deviance: float
    slope: Floats
    curvature: Floats


@dataclass(frozen=True)
class Deviance:
    """Twice the negative log likelihood, less that of a perfect fit.

    Bin yields are ``expected + templates @ shifts``, and the constraint terms add
    ``|pulls + prior_root @ shifts|^2``. ``scale`` is a typical, positive yield for each bin.
    """

    templates: Floats
    expected: Floats
    variances: Floats
    counts: Floats
    scale: Floats
    prior_root: Floats
    pulls: Floats
    lower: Floats
    upper: Floats

    def minimise(self, start: Floats) -> Minimum:
        """Newton's method, each step a quadratic programme within the constraints."""
        shifts = np.clip(start, self.lower, self.upper)
        terms = self._terms(shifts)
        if terms is None:
            shifts = self._interior_point()
            terms = self._terms(shifts)
        if terms is None:
            return Minimum(shifts, np.inf, True)
        if not shifts.size:
            return Minimum(shifts, terms.deviance, True)
        for _ in range(_MAX_STEPS):
            step, size = self._newton_step(shifts, terms)
            rounding = 1e-13 * (1 + terms.deviance) + 1e-15 * (np.abs(terms.slope) @ self.scale)
            for halvings in range(50):
                length = 0.5**halvings
                trial = np.clip(shifts + length * step, self.lower, self.upper)
                found = self._terms(trial)
                if found and found.deviance <= terms.deviance - 1e-4 * length * size + rounding:
                    shifts, terms = trial, found
                    break
            else:
                return Minimum(shifts, terms.deviance, size < 1e-8)
            if size < _LAST_STEP:
                return Minimum(shifts, terms.deviance, True)
        return Minimum(shifts, terms.deviance, False)

    def fixing(self, index: int, shift: float) -> "Deviance":
        """The deviance of the other coefficients when one is held at ``shift``."""
        free = np.arange(len(self.lower)) != index
        return replace(
            self,
            templates=self.templates[:, free],
            expected=self.expected + shift * self.templates[:, index],
            prior_root=self.prior_root[:, free],
            pulls=self.pulls + shift * self.prior_root[:, index],
            lower=self.lower[free],
            upper=self.upper[free],
        )

    def information_root(self, bin_precisions: Floats) -> Floats:
        """A triangular root of the information. Forming the matrix would square its condition."""
        design = np.vstack([self.templates * np.sqrt(bin_precisions)[:, None], self.prior_root])
        return np.asarray(np.linalg.qr(design, mode="r"))

    def _terms(self, shifts: Floats) -> _Terms | None:
        """``None`` where some bin's yield cannot give its counts."""
        counts, variances = self.counts, self.variances
        change = self.templates @ shifts
        yields = self.expected + change
        filled, exact = counts > 0, variances == 0
        if (exact & (yields <= np.where(filled, 0, -1e-9 * self.scale))).any():
            return None
        excess = (self.expected - counts) + change
        if not exact.all():
            excess = np.where(exact, excess, profiled_excess(excess, counts, variances))
        mean = counts + excess
        if (filled & (mean <= 0)).any():
            return None
        mean, divisor = np.where(filled, mean, 1.0), np.where(filled, counts, 1.0)
        poisson = excess - counts * np.log1p(np.where(filled, excess, 0.0) / divisor)
        slope = np.where(filled, excess / mean, 1.0)
        curvature = np.where(
            filled,
            divisor / (mean * mean + divisor * variances),
            _EMPTY_BIN_CURVATURE / np.maximum(yields, self.scale),
        )
        emptied = ~filled & ~exact & (yields < variances)
        slope[emptied] = yields[emptied] / variances[emptied]
        curvature[emptied] = 1 / variances[emptied]
        pulls = self.pulls + self.prior_root @ shifts
        deviance = 2 * poisson.sum() + (variances * slope * slope).sum() + pulls @ pulls
        return _Terms(float(deviance), slope, curvature)

    def _newton_step(self, shifts: Floats, terms: _Terms) -> tuple[Floats, float]:
        """The step, and its squared length in standard deviations."""
        pulls = self.pulls + self.prior_root @ shifts
        gradient = terms.slope @ self.templates + pulls @ self.prior_root
        unwhiten = np.linalg.inv(self.information_root(terms.curvature))
        whitened = -(gradient @ unwhiten)
        step = unwhiten @ whitened

        exact = self.variances == 0
        # A bin with counts may lose 99% of its yield in one step, an empty bin all of it.
        yields = np.maximum(self.expected + self.templates @ shifts, 0)
        spare = np.where(self.counts > 0, 0.99 * yields, yields)[exact]
        room = np.concatenate([shifts - self.lower, self.upper - shifts, spare])
        if (np.concatenate([step, -step, (self.templates @ step)[exact]]) < -room).any():
            normals = np.vstack([unwhiten, -unwhiten, self.templates[exact] @ unwhiten])
            whitened = _nearest_allowed(whitened, normals, room)
            step = unwhiten @ whitened
        return step, float(whitened @ whitened)

    def _interior_point(self) -> Floats:
        """The shifts that keep the smallest relative yield largest."""
        exact = self.variances == 0
        rows = self.templates[exact] / self.scale[exact, None]
        solution = linprog(
            np.append(np.zeros(len(self.lower)), -1.0),
            A_ub=np.column_stack([-rows, self.counts[exact] > 0]),
            b_ub=self.expected[exact] / self.scale[exact],
            bounds=[*zip(self.lower, self.upper, strict=True), (0.0, 1.0)],
        )
        shifts = np.zeros(len(self.lower)) if solution.x is None else solution.x[:-1]
        return np.clip(shifts, self.lower, self.upper)


def profiled_excess(excess: Floats, counts: Floats, variances: Floats) -> Floats:
    """Yield less counts once a Gaussian shift of each bin is profiled (Barlow-Beeston)."""
    linear = counts + variances - excess
    root = np.sqrt((counts + excess - variances) ** 2 + 4 * counts * variances)
    # Of the two forms of a quadratic's root, take the one that does not cancel.
    stable = 2 * excess * counts / np.where(linear > 0, linear + root, 1.0)
    return np.where(linear > 0, stable, (root - linear) / 2)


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
