"""The deviance of one data set within bounds, and its minima along some parameters."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Protocol, Self

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats, Mask
from scorebin.likelihood._engine import Data


class Minimum(NamedTuple):
    point: Floats
    deviance: float
    converged: bool


class FittedModel(Protocol):
    """What a fit asks of its model. Points are in the core's terms: values less `_origin`."""

    @property
    def names(self) -> tuple[str, ...] | None: ...

    @property
    def _core(self) -> _core.Likelihood: ...

    @property
    def _origin(self) -> Floats: ...

    @property
    def _resolutions(self) -> Floats:
        """About each parameter's error if all others were known."""

    def _covariance(self, data: Data, point: Floats, is_free: Mask) -> Floats: ...


class Deviance(NamedTuple):
    """Twice the negative log likelihood, less that of a perfect fit. Equal bounds fix a value."""

    model: FittedModel
    data: Data
    lower: Floats
    upper: Floats

    def minimise(self, start: Floats) -> Minimum:
        return Minimum(*self.model._core.minimise(self.data, start, self.lower, self.upper))

    def within(self, index: int | list[int], lower: float | Floats, upper: float | Floats) -> Self:
        changed = self._replace(lower=self.lower.copy(), upper=self.upper.copy())
        changed.lower[index], changed.upper[index] = lower, upper
        return changed


class Profile:
    """Minima with some parameters held, each started from those found before."""

    def __init__(self, deviance: Deviance, best: Minimum, held: Sequence[int]) -> None:
        self._deviance, self._held = deviance, list(held)
        self._known = [best.point]
        self.converged = best.converged

    def at(self, values: float | Floats) -> Minimum:
        deviance, held = self._deviance, self._held
        start = self._start(np.atleast_1d(values))
        if np.any((values < deviance.lower[held]) | (values > deviance.upper[held])):
            return Minimum(start, math.inf, True)
        minimum = deviance.within(held, values, values).minimise(start)
        self.converged &= minimum.converged
        if math.isfinite(minimum.deviance):
            self._known.append(minimum.point)
        return minimum

    def _start(self, values: Floats) -> Floats:
        """On the line through the two nearest recent minima, if they are far enough apart."""
        held, scales = self._held, self._deviance.model._resolutions[self._held]
        recent = np.array([self._known[0], *islice(reversed(self._known[1:]), 24)])
        offsets = (recent[:, held] - values) / scales
        near, *others = np.argsort((offsets**2).sum(axis=1))
        way = offsets[others[0]] - offsets[near] if others else 0 * offsets[near]
        along = -(offsets[near] @ way) / (way @ way or np.inf)
        if not 0 < abs(along) < 3:
            return np.asarray(recent[near])
        return np.asarray(recent[near] + along * (recent[others[0]] - recent[near]))
