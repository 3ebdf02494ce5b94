"""Bins that keep the most Fisher information."""

from scorebin import ratios
from scorebin._core import __version__
from scorebin.components import LinearComponentScore, scores_from_components
from scorebin.config import (
    DExchangeConfig,
    ExecutionConfig,
    KMeansConfig,
    MahalanobisLloydConfig,
    ScalarDPConfig,
    SoftVoronoiConfig,
)
from scorebin.criteria import DOptimality, NormalizedTrace, ProfiledDOptimality
from scorebin.errors import ContractError, RefusalError, ScoreQuantError
from scorebin.provenance import ScoreProvenance
from scorebin.providers import ScoreFunction, ScoreProvider
from scorebin.schema import ScoreSchema
from scorebin.sources import GaussLegendreConfig, IntegrationSource, ObservationSample, ScoreSample

__all__ = [
    "ContractError",
    "DExchangeConfig",
    "DOptimality",
    "ExecutionConfig",
    "GaussLegendreConfig",
    "IntegrationSource",
    "KMeansConfig",
    "LinearComponentScore",
    "MahalanobisLloydConfig",
    "NormalizedTrace",
    "ObservationSample",
    "ProfiledDOptimality",
    "RefusalError",
    "ScalarDPConfig",
    "ScoreFunction",
    "ScoreProvenance",
    "ScoreProvider",
    "ScoreQuantError",
    "ScoreSample",
    "ScoreSchema",
    "SoftVoronoiConfig",
    "__version__",
    "ratios",
    "scores_from_components",
]
