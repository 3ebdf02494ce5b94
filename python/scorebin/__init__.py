"""Bins that keep the most Fisher information."""

from scorebin import certify, information, ratios, results
from scorebin._base.threads import get_threads, set_threads, vector_bits
from scorebin._core import __version__
from scorebin._scores.data.components import LinearComponentScore, scores_from_components
from scorebin._scores.data.config import (
    DExchangeConfig,
    ExecutionConfig,
    KMeansConfig,
    MahalanobisLloydConfig,
    ScalarDPConfig,
    SoftVoronoiConfig,
)
from scorebin._scores.data.criteria import DOptimality, NormalizedTrace, ProfiledDOptimality
from scorebin._scores.data.observations import (
    GaussLegendreConfig,
    IntegrationSource,
    ObservationSample,
)
from scorebin._scores.data.provenance import ScoreProvenance
from scorebin._scores.data.providers import ScoreFunction, ScoreProvider
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.fit.bound import efficient_score_bound
from scorebin._scores.fit.budget import scan_bin_budget
from scorebin._scores.fit.partition import optimize_partition
from scorebin._scores.fit.quantizer import fit_quantizer
from scorebin._scores.measure.uncertainty import retention_uncertainty
from scorebin._scores.rule.quantizer import Quantizer
from scorebin.errors import ContractError, RefusalError, ScoreQuantError
from scorebin.information import (
    binned_fisher_information,
    fisher_information,
    information_report,
    profiled_information_report,
)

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
    "get_threads",
    "information",
    "information_report",
    "optimize_partition",
    "profiled_information_report",
    "ratios",
    "results",
    "retention_uncertainty",
    "scan_bin_budget",
    "scores_from_components",
    "set_threads",
    "vector_bits",
]
