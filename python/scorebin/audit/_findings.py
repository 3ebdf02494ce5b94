"""From the replicas of a shift and of an uncertainty to a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from scorebin._base.types import Floats
from scorebin._base.value import Value, aligned

MIN_EVENTS = 10
"""Below this effective count a bootstrap cannot see its own error."""

MAX_FAILED_SHARE = 0.01
"""Of the replicas, for a verdict."""

_ROUNDING = 1e-9


class Verdict(StrEnum):
    """Whether the apparent uncertainty is at least as large as a held-out shift."""

    COVERS = "covers"
    UNDER_COVERS = "under-covers"
    TOO_FEW_EVENTS = "too few events to tell"


@dataclass(frozen=True, repr=False)
class Finding(Value):
    """One held-out variation against the apparent uncertainty.

    Attributes
    ----------
    variation
        The held-out sample's name.
    efficiency
        The signal efficiency of a classifier's working point; None for a binning.
    shift, apparent
        For a classifier, relative changes of the rejection. For a binning, the bias of the signal
        strength, and the distance from the estimate to its interval's end on the side of the truth.
    ratio
        ``abs(shift) / apparent``. Above 1 the uncertainty does not cover the shift.
    shift_error, apparent_error, ratio_error
        Half the width of the central 68% of the bootstrap replicas.
    verdict
        Decided only where ``abs(shift) - apparent`` differs from zero at the confidence level.
    """

    variation: str
    efficiency: float | None
    shift: float
    shift_error: float
    apparent: float
    apparent_error: float
    ratio: float
    ratio_error: float
    verdict: Verdict

    @classmethod
    def of(
        cls,
        variation: str,
        efficiency: float | None,
        shift: Floats,
        apparent: Floats,
        n_effective: float,
        confidence_level: float,
    ) -> "Finding":
        """Judge observed values (entry 0) by their replicas, which are NaN where they failed."""
        with np.errstate(divide="ignore", invalid="ignore"):
            margin = np.abs(shift) - apparent
            ratio = np.where(shift == 0, 0.0, np.abs(shift) / apparent)
        verdict = _verdict(margin, confidence_level)
        if n_effective < MIN_EVENTS:
            verdict = Verdict.TOO_FEW_EVENTS
        return cls(
            variation,
            efficiency,
            *_measured(shift),
            *_measured(apparent),
            *_measured(ratio),
            verdict,
        )


def _measured(values: Floats) -> tuple[float, float]:
    return float(values[0]), error(values)


def _verdict(margin: Floats, confidence_level: float) -> Verdict:
    is_finite = np.isfinite(margin)
    if not is_finite[0] or np.mean(~is_finite) > MAX_FAILED_SHARE:
        return Verdict.TOO_FEW_EVENTS
    # Noise inflates sizes and envelopes. Distances from the observed value count that bias too.
    reach = np.quantile(np.abs(margin[is_finite][1:] - margin[0]), confidence_level)
    if margin[0] + reach <= _ROUNDING:
        return Verdict.COVERS
    return Verdict.UNDER_COVERS if margin[0] > reach else Verdict.TOO_FEW_EVENTS


def error(values: Floats) -> float:
    """The bootstrap error of entry 0. Quantiles survive the heavy tails of a ratio."""
    replicas = values[1:][~np.isnan(values[1:])]
    if not replicas.size:
        return math.inf
    low, high = map(float, np.quantile(replicas, [0.1587, 0.8413], method="nearest"))
    return (high - low) / 2 if math.isfinite(high) else math.inf


def worst(findings: Iterable[Finding]) -> Verdict:
    """An audit covers only if every finding does."""
    order = [Verdict.UNDER_COVERS, Verdict.TOO_FEW_EVENTS, Verdict.COVERS]
    return min((finding.verdict for finding in findings), key=order.index)


def table(findings: Iterable[Finding], shift_title: str) -> str:
    """The findings as aligned text."""
    rows = [("held out", shift_title, "apparent", "ratio", "verdict")]
    rows += [
        (
            each.variation + ("" if each.efficiency is None else f" at {100 * each.efficiency:g}%"),
            f"{each.shift:+.3g} ± {each.shift_error:.2g}",
            f"{each.apparent:.3g} ± {each.apparent_error:.2g}",
            f"{each.ratio:.2f} ± {each.ratio_error:.2f}",
            each.verdict,
        )
        for each in findings
    ]
    return "\n".join(aligned(rows))
