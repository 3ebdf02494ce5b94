"""Bins that keep the most Fisher information."""

from scorebin._core import __version__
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
from scorebin.schema import ScoreSchema
from scorebin.sources import ScoreSample

__all__ = [
    "ContractError",
    "DExchangeConfig",
    "DOptimality",
    "ExecutionConfig",
    "KMeansConfig",
    "MahalanobisLloydConfig",
    "NormalizedTrace",
    "ProfiledDOptimality",
    "RefusalError",
    "ScalarDPConfig",
    "ScoreProvenance",
    "ScoreQuantError",
    "ScoreSample",
    "ScoreSchema",
    "SoftVoronoiConfig",
    "__version__",
]
