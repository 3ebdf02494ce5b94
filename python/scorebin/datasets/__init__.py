"""Seeded synthetic samples for examples, tests and benchmarks."""

from scorebin.datasets._mixture import MixtureProblem, MixtureSample, signal_background_shape
from scorebin.datasets._workloads import (
    ANALYSIS_NORMS,
    ANALYSIS_YIELDS,
    analysis,
    gaussian,
    heavy_tails,
    peak,
    templates,
)

__all__ = [
    "ANALYSIS_NORMS",
    "ANALYSIS_YIELDS",
    "MixtureProblem",
    "MixtureSample",
    "analysis",
    "gaussian",
    "heavy_tails",
    "peak",
    "signal_background_shape",
    "templates",
]
