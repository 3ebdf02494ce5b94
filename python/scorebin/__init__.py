"""Bins that keep the most Fisher information."""

from scorebin import certify, information, ratios, results
from scorebin._core import __version__
from scorebin.bound import efficient_score_bound
from scorebin.budget import scan_bin_budget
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
from scorebin.fitting import fit_quantizer
from scorebin.information import (
    binned_fisher_information,
    fisher_information,
    information_report,
    profiled_information_report,
)
from scorebin.observations import GaussLegendreConfig, IntegrationSource, ObservationSample
from scorebin.partition import optimize_partition
from scorebin.provenance import ScoreProvenance
from scorebin.providers import ScoreFunction, ScoreProvider
from scorebin.quantizer import Quantizer
from scorebin.schema import ScoreSchema
from scorebin.sources import ScoreSample
from scorebin.uncertainty import retention_uncertainty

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
    "Quantizer",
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
    "binned_fisher_information",
    "certify",
    "efficient_score_bound",
    "fisher_information",
    "fit_quantizer",
    "information",
    "information_report",
    "optimize_partition",
    "profiled_information_report",
    "ratios",
    "results",
    "retention_uncertainty",
    "scan_bin_budget",
    "scores_from_components",
]
