"""Seeded synthetic samples for examples, tests and benchmarks."""

from scorebin.datasets._mixture import MixtureProblem, MixtureSample, signal_background_shape
from scorebin.datasets._workloads import (
    ANALYSIS_NORMS,
    ANALYSIS_YIELDS,
    analysis,
    eft,
    four_vectors,
    gaussian,
    heavy_tails,
    peak,
    templates,
    two_signals,
)

__all__ = [
    "ANALYSIS_NORMS",
    "ANALYSIS_YIELDS",
    "MixtureProblem",
    "MixtureSample",
    "analysis",
    "eft",
    "four_vectors",
    "gaussian",
    "heavy_tails",
    "peak",
    "signal_background_shape",
    "templates",
    "two_signals",
]
