"""Upper limits and significances, by the asymptotic formulae of arXiv:1007.1727."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.likelihood._deviance import Deviance, Minimum, Profile

BAND = (-2, -1, 0, 1, 2)
_NORMAL = NormalDist()
_MOST_STEPS = 80
_TOLERANCE = 1e-5


@dataclass(frozen=True, repr=False, eq=False)
class UpperLimit(Value):
    """A CLs upper limit. It is infinite if no value can be excluded.

    Attributes
    ----------
    observed
        The limit from the counts; None if none were given.
    expected
        The limits without a signal, at -2, -1, 0, 1 and 2 standard deviations.
    converged
        Whether every minimisation behind them converged.
    """

    parameter: str
    observed: float | None
    expected: Floats
    confidence_level: float
    converged: bool

    @property
    def median(self) -> float:
        """The middle of `expected`."""
        return float(self.expected[2])


class Exclusion:
    """The root of the test statistic for exclusion, as a function of the strength."""

    def __init__(self, deviance: Deviance, best: Minimum, index: int) -> None:
        self.profile, self._least = Profile(deviance, best, [index]), best.deviance
        self.estimate = float(best.point[index])
        self.known = {self.estimate: 0.0}

    def __call__(self, strength: float) -> float:
        if strength not in self.known:
            rise = (
                self.profile.at(strength).deviance - self._least if strength > self.estimate else 0
            )
            self.known[strength] = math.sqrt(min(max(rise, 0.0), 1e6))
        return self.known[strength]


def expected_limit(asimov: Exclusion, level: float, n_sigma: float, guess: float) -> float:
    target = n_sigma - _NORMAL.inv_cdf((1 - level) * _NORMAL.cdf(n_sigma))
    return _crossing(asimov, dict(asimov.known), target, guess)


def observed_limit(observed: Exclusion, asimov: Exclusion, level: float, guess: float) -> float:
    from scipy.special import log_ndtr, ndtri_exp

    def excluded(strength: float) -> float:
        """The CLs as a number of standard deviations, which rises about linearly."""
        root, expected = observed(strength), max(asimov(strength), 1e-12)
        pull = root - expected if root <= expected else (root**2 - expected**2) / (2 * expected)
        return -float(ndtri_exp(log_ndtr(-pull - expected) - log_ndtr(-pull) - math.log(2)))

    target = -_NORMAL.inv_cdf((1 - level) / 2)
    return _crossing(excluded, {0.0: 0.0}, target, guess + observed.estimate)


def _crossing(
    rising: Callable[[float], float], known: dict[float, float], target: float, guess: float
) -> float:
    """Where a rising function meets the target, by secants through its nearest known values."""
    if len(known) < 2:
        known[guess] = rising(guess)
    for _ in range(_MOST_STEPS):
        low = max((x for x, y in known.items() if y < target), default=0.0)
        high = min((x for x, y in known.items() if y >= target and x > low), default=math.inf)
        near, far = sorted(known, key=lambda x: abs(known[x] - target))[:2]
        slope = (known[far] - known[near]) / (far - near)
        step = near + (target - known[near]) / slope if slope > 0 else math.inf
        if abs(step - near) <= _TOLERANCE * near:
            return step
        if not low < step < min(high, 10 * low or high):
            step = min((low + high) / 2, 10 * low or high)
        if high - low <= _TOLERANCE * low:
            return step
        known[step] = rising(step)
        if step > 1e12 * guess:
            break
    return np.inf
