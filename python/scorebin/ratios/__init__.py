"""Scores from density ratios, such as those that a calibrated classifier estimates."""

from scorebin._scores.data.provenance import RatioProvenance
from scorebin.ratios._maps import (
    IntensityParameterization,
    MixtureParameterization,
    RatioClosureReport,
    ratio_closure_report,
    ratios_from_posteriors,
)
from scorebin.ratios._providers import CentralLogRatioScore, DensityRatioScore

__all__ = [
    "CentralLogRatioScore",
    "DensityRatioScore",
    "IntensityParameterization",
    "MixtureParameterization",
    "RatioClosureReport",
    "RatioProvenance",
    "ratio_closure_report",
    "ratios_from_posteriors",
]
