"""The full likelihood of an analysis: its fits, limits and significances."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from scorebin import _core as core
from scorebin._base.input import as_bin_amounts
from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_number, listed
from scorebin._base.types import Floats, Mask
from scorebin._base.value import Value
from scorebin.errors import ContractError, RefusalError
from scorebin.likelihood._deviance import Deviance, Minimum
from scorebin.likelihood._engine import Data, Engine
from scorebin.likelihood._fit import Key, index_of
from scorebin.likelihood._information import Linearised, covariance_of
from scorebin.likelihood._limits import BAND, Exclusion, UpperLimit, expected_limit, observed_limit
from scorebin.likelihood._linear import Bounds, by_parameter
from scorebin.likelihood._nuisances import LikelihoodFit
from scorebin.likelihood._templates import Templates


@dataclass(frozen=True, repr=False, eq=False)
class Likelihood(Value):
    """The binned likelihood of a model, as HistFactory or Combine defines it.

    It comes from ``model.likelihood()`` or ``binning.evaluate(model).likelihood()``. Counts are
    given for all bins in order, or as a dict by channel. The parameters of the simulation's error
    in single bins are profiled exactly, and are not listed.
    """

    _templates: Templates

    _derived = ("names", "channels", "initial")

    def __post_init__(self) -> None:
        self._templates.single()

    @classmethod
    def _of(cls, engine: Engine) -> Self:
        made = cls(engine.templates)
        made._set(_engine=engine)
        return made

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters, those of interest first."""
        return tuple(parameter.name for parameter in self._engine.parameters)

    @property
    def channels(self) -> dict[str, int]:
        """The number of bins of each channel."""
        return {channel.name: channel.n_bins for channel in self._templates.channels}

    @property
    def initial(self) -> Floats:
        """The nominal value of each parameter."""
        return self._engine.initial.copy()

    @property
    def observed(self) -> Floats:
        """The counts that came with the model."""
        if (counts := self._templates.observed) is None:
            raise ContractError("the model has no observed counts: pass your own, or none")
        return counts

    def yields(self, values: Mapping[Key, float] | None = None) -> Floats:
        """Return each bin's yield. Parameters that ``values`` leaves out are nominal."""
        return self._engine.totals(self._point(values))

    def fit(
        self,
        counts: Any = None,
        *,
        fixed: Mapping[Key, float] | None = None,
        bounds: Bounds | None = None,
    ) -> LikelihoodFit:
        """Maximise the likelihood.

        Parameters
        ----------
        counts
            By default the nominal yields: an Asimov fit.
        fixed
            Parameters to hold, with their values.
        bounds
            ``{name: (lower, upper)}`` in place of the model's, with None for no bound.
        """
        deviance = self._deviance(counts)
        for key, (low, high) in by_parameter(bounds, "bounds").items():
            ends = -math.inf if low is None else low, math.inf if high is None else high
            if not ends[0] < ends[1]:
                raise ContractError(f"the bounds of {key!r} must be a range, not ({low}, {high})")
            deviance = deviance.within(self._index(key), *ends)
        start = self._point(fixed)
        for at in map(self._index, by_parameter(fixed, "fixed")):
            deviance = deviance.within(at, start[at], start[at])
        fit = LikelihoodFit.of(deviance, start)
        self._check_possible(deviance, fit._best)
        return fit

    @shows_progress
    def upper_limit(
        self, counts: Any = None, parameter: Key = 0, confidence_level: float = 0.95
    ) -> UpperLimit:
        """Return the asymptotic CLs limit on a strength, with its expected band.

        The strength's own upper bound does not apply.

        Parameters
        ----------
        counts
            With them, the expected limits take the nuisances from a fit without signal, as pyhf
            and Combine do. Without, they take the nominal ones, and nothing reveals the data.
        parameter
            The strength. Any others are profiled.
        confidence_level
            One minus the CLs at the limit.
        """
        index = self._strength(parameter)
        level = as_number(confidence_level, "confidence_level", above=0.5, below=1)
        observed, point, converged = None, self._point({index: 0.0}), True
        data = self._engine.asimov(point)
        if counts is not None:
            deviance = self._deviance(counts).within(index, 0.0, math.inf)
            best, null = self._with_and_without(deviance, index)
            observed, point, converged = (
                Exclusion(deviance, best, index),
                null.point,
                null.converged,
            )
            means, local_centres = self._core.profiled(deviance.data, point)
            data = Data(np.maximum(means, 0), point, local_centres)
        asimov = self._exclusion(data, point, index)
        guess = 2 * float(self._resolutions[index])
        expected = np.array([expected_limit(asimov, level, side, guess) for side in BAND])
        limit = None
        if observed is not None:
            limit = (
                math.inf
                if math.isinf(expected[2])
                else observed_limit(observed, asimov, level, expected[2])
            )
            converged &= observed.profile.converged
        return UpperLimit(
            self.names[index], limit, expected, level, converged and asimov.profile.converged
        )

    def significance(self, counts: Any = None, parameter: Key = 0) -> float:
        """Return the asymptotic significance of a strength above zero, in standard deviations.

        Without counts it is the one expected at the nominal values.

        Raises
        ------
        RefusalError
            If a fit does not converge.
        """
        index = self._strength(parameter)
        best, null = self._with_and_without(
            self._deviance(counts).within(index, 0, math.inf), index
        )
        if not (best.converged and null.converged):
            raise RefusalError("a fit behind the significance did not converge: check fit(counts)")
        return math.sqrt(max(null.deviance - best.deviance, 0.0)) if best.point[index] > 0 else 0.0

    def _median_limit(self, index: int) -> float:
        """The middle of the band of ``upper_limit()``."""
        point = self._point({self._strength(index): 0.0})
        asimov = self._exclusion(self._engine.asimov(point), point, index)
        return expected_limit(asimov, 0.95, 0, 2 * float(self._resolutions[index]))

    def _strength(self, parameter: Key) -> int:
        if self._engine.parameters[index := self._index(parameter)].is_coupling:
            raise ContractError(
                f"{self.names[index]!r} is a coupling, which has no CLs limit or significance: "
                "take an interval from fit()"
            )
        return index

    def _with_and_without(self, deviance: Deviance, index: int) -> tuple[Minimum, Minimum]:
        best = self._check_possible(deviance, deviance.minimise(self._engine.initial))
        null = deviance.within(index, 0.0, 0.0).minimise(self._engine.initial)
        return deviance.minimise(null.point) if null.deviance < best.deviance else best, null

    def _exclusion(self, asimov: Data, point: Floats, index: int) -> Exclusion:
        deviance = Deviance(self, asimov, *self._bounds).within(index, 0.0, math.inf)
        return Exclusion(deviance, Minimum(point, 0.0, True), index)

    def _deviance(self, counts: Any) -> Deviance:
        if counts is None:
            return Deviance(self, self._engine.asimov(self._engine.initial), *self._bounds)
        return Deviance(self, self._engine.data(as_counts(counts, self.channels)), *self._bounds)

    def _check_possible(self, deviance: Deviance, best: Minimum) -> Minimum:
        if math.isinf(best.deviance):
            means, counts = self._core.profiled(deviance.data, best.point)[0], deviance.data.counts
            at = int(np.argmax(~(means > 0) & ((counts > 0) | (means < 0))))
            raise ContractError(
                f"bin {at} has {counts[at]:g} counts but expects {means[at]:g}, and no parameter "
                "within its bounds can mend that: merge it with another bin"
            )
        return best

    def _index(self, parameter: Key) -> int:
        return index_of(parameter, self.names, len(self.names))

    def _point(self, values: Mapping[Key, float] | None) -> Floats:
        point = self.initial
        for key, value in by_parameter(values, "values").items():
            point[self._index(key)] = as_number(value, f"the value of {key!r}")
        return point

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self._templates)

    @property
    def _core(self) -> core.Likelihood:
        return self._engine.core

    @cached_property
    def _origin(self) -> Floats:
        return np.zeros(len(self.names))

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        pairs = [
            (one.initial,) * 2 if one.is_fixed else one.bounds for one in self._engine.parameters
        ]
        lower, upper = np.array(pairs, float).T.copy()
        return lower, upper

    @cached_property
    def _resolutions(self) -> Floats:
        linear = Linearised.of(self._engine)
        information = np.zeros(len(self.names))
        np.add.at(information, linear.parameters, (1 / linear.usable_variances) @ linear.slopes**2)
        information += self._engine.widths**-2
        return np.where(information > 0, information, 1.0) ** -0.5

    def _covariance(self, data: Data, point: Floats, is_free: Mask) -> Floats:
        """The expected information stands in for a curvature that is not positive, on a bound."""
        free, covariance = np.ix_(is_free, is_free), np.zeros((len(point), len(point)))
        curvature = self._core.curvature(data, point)[free]
        try:
            np.linalg.cholesky(curvature)
        except np.linalg.LinAlgError:
            linear = Linearised.of(self._engine, point)
            curvature = linear.only(linear.columns_of(np.flatnonzero(is_free))).information()
        covariance[free] = covariance_of(curvature)
        return covariance

    def __getstate__(self) -> dict[str, Any]:
        return {"_templates": self._templates}

    def _summary(self) -> dict[str, object]:
        return {
            "n_bins": self._templates.n_bins,
            "channels": tuple(self.channels),
            "names": self.names,
        }


def as_counts(counts: Any, channels: Mapping[str, int], name: str = "counts") -> Floats:
    """Check counts for all bins in order, or a dict of them by channel."""
    if not isinstance(counts, Mapping):
        return as_bin_amounts(counts, name, sum(channels.values()))
    if counts.keys() != channels.keys():
        raise ContractError(f"{name} must have the channels {listed(list(channels))}")
    parts = (
        as_bin_amounts(
            np.atleast_1d(counts[one]) if np.ndim(counts[one]) == 0 else counts[one],
            f"{name}[{one!r}]",
            size,
        )
        for one, size in channels.items()
    )
    return np.concatenate(list(parts))
