"""The fit of one injected sample, as observed and in every bootstrap replica."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.types import Floats
from scorebin.errors import ContractError
from scorebin.likelihood import Fit, TemplateModel

_MOST_STEPS = 12
_LAST_STEP = 1e-10
_BATCH_NUMBERS = 1 << 19
# Past this inflation of the signal strength's variance, normal equations lose too many digits.
_WORST_CONDITION = 1e6


class Injection(NamedTuple):
    """A linear model and its Asimov counts. Each table has a row for each replica.

    The first row is as observed, and the first coefficient is the bias of the signal strength.
    """

    slopes: dict[str, Floats]
    widths: Floats
    """The constraint on each coefficient; infinite for a free one."""
    expected: Floats
    counts: Floats
    variances: Floats

    def impossible(self) -> NDArray[np.bool_]:
        """Mark the bins that no fit can use: negative ones, and those whose template is empty."""
        is_needed = self.counts != 0
        for slope in self.slopes.values():
            is_needed |= slope != 0
        is_negative = np.minimum(self.expected, self.counts) < 0
        return np.asarray(is_negative | ((self.expected == 0) & is_needed))

    def in_bins(self, kept: NDArray[np.bool_]) -> "Injection":
        slopes = {name: slope[:, kept] for name, slope in self.slopes.items()}
        tables = self.expected[:, kept], self.counts[:, kept], self.variances[kept]
        return Injection(slopes, self.widths, *tables)

    def fit(self, replica: int = 0) -> Fit:
        return TemplateModel(
            np.column_stack([slope[replica] for slope in self.slopes.values()]),
            np.zeros(len(self.slopes)),
            expected=self.expected[replica],
            names=list(self.slopes),
            constraints={at: width for at, width in enumerate(self.widths) if width < math.inf},
            variances=self.variances,
        ).fit(self.counts[replica])

    def replicas(self, observed: Fit) -> tuple[Floats, Floats]:
        """Return the bias and the interval's reach towards the truth; NaN where a fit failed."""
        results = np.full((len(self.counts), 2), np.nan)
        interval = observed.interval(0)
        if interval.converged:
            results[0] = observed.estimates[0], observed.errors[0]
            possible = np.flatnonzero(~self.impossible().any(axis=1))[1:]
            size = max(_BATCH_NUMBERS // (len(self.variances) * len(self.slopes)), 1)
            for batch in np.split(possible, range(size, len(possible), size)):
                results[batch] = self._fit_together(batch, observed.estimates)
            for replica in possible[np.isnan(results[possible, 0])]:
                results[replica] = self._fit_alone(replica)
        end = interval.lower if interval.estimate > 0 else interval.upper
        # A replica's interval is the observed one, scaled by the change of the Fisher error.
        return results[:, 0], abs(end - interval.estimate) * results[:, 1] / observed.errors[0]

    def _fit_alone(self, replica: int) -> tuple[float, float]:
        try:
            fit = self.fit(replica)
        except ContractError:
            return math.nan, math.nan
        return (fit.estimates[0], fit.errors[0]) if fit.converged else (math.nan, math.nan)

    @np.errstate(all="ignore")
    def _fit_together(self, replicas: NDArray[np.intp], start: Floats) -> Floats:
        """`_fit_alone` by plain Newton steps on many replicas at once, or NaN where those fail.

        The deviance is convex, so a stationary point with positive yields is the minimum.
        """
        slopes = np.stack([slope[replicas] for slope in self.slopes.values()], axis=1)
        # A bin that a replica left empty has no slopes, so any equal yields do for it.
        is_empty = self.expected[replicas] == 0
        expected, counts = self.expected[replicas] + is_empty, self.counts[replicas] + is_empty
        variances, precisions = self.variances, self.widths**-2

        def information(curvature: Floats) -> Floats:
            matrix = (slopes * curvature[:, None]) @ slopes.swapaxes(1, 2) + np.diag(precisions)
            # One singular matrix would stop the solution of all.
            return np.asarray(matrix + np.eye(len(start)) * (1e-13 * matrix + 1e-300))

        shifts = np.tile(start, (len(replicas), 1))
        bins = expected.ravel(), np.tile(variances, len(replicas)), counts.ravel()
        for _ in range(_MOST_STEPS):
            _, *terms = _core.deviance_terms(*bins, (shifts[:, None] @ slopes).ravel())
            slope, curvature = (term.reshape(counts.shape) for term in terms)
            gradient = slopes @ slope[..., None] + (precisions * shifts)[..., None]
            step = np.linalg.solve(information(curvature), gradient)
            shifts -= step[..., 0]
            sizes = (step * gradient).sum(axis=(1, 2))
            if not (sizes > _LAST_STEP).any():
                break
        yields = expected + (shifts[:, None] @ slopes)[:, 0]
        matrix = information(1 / (yields + variances))
        variance = np.linalg.solve(matrix, np.eye(len(start))[0])[:, 0]
        is_found = (np.abs(sizes) <= _LAST_STEP) & (yields > 0).all(axis=1)
        is_found &= variance * matrix[:, 0, 0] < _WORST_CONDITION
        return np.where(is_found, [shifts[:, 0], np.sqrt(variance)], np.nan).T
