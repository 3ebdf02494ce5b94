"""The fit of one injected sample, as observed and in every bootstrap replica."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats
from scorebin.likelihood import Fit, TemplateModel
from scorebin.likelihood._engine import Data
from scorebin.likelihood._information import triangle_of
from scorebin.likelihood._linear import linear_core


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
            for replica in possible:
                results[replica] = self._refit(replica, observed.estimates)
        end = interval.lower if interval.estimate > 0 else interval.upper
        # A replica's interval is the observed one, scaled by the change of the Fisher error.
        return results[:, 0], abs(end - interval.estimate) * results[:, 1] / observed.errors[0]

    def _refit(self, replica: int, start: Floats) -> tuple[float, float]:
        """What `fit` gives for the bias and its error, without a model's checks."""
        used = self.expected[replica] > 0
        slopes = np.column_stack([slope[replica, used] for slope in self.slopes.values()])
        expected, variances = self.expected[replica, used], self.variances[used]
        prior_root, unbounded = np.diag(1 / self.widths), np.full(len(start), np.inf)
        data = Data(self.counts[replica, used], np.zeros(len(start)), np.zeros(len(expected)))
        core = linear_core(slopes, expected, variances, prior_root)
        point, deviance, converged = core.minimise(data, start, -unbounded, unbounded)
        spread = np.maximum(expected + slopes @ point + variances, 1e-12 * expected)
        design = np.vstack([slopes / np.sqrt(spread)[:, None], prior_root])
        # With the bias last, the last pivot is the root of its profiled information.
        root = abs(float(triangle_of(design[:, ::-1])[-1, -1]))
        is_found = (
            converged and math.isfinite(deviance) and root > 1e-10 * np.linalg.norm(design[:, 0])
        )
        return (point[0], 1 / root) if is_found else (math.nan, math.nan)
