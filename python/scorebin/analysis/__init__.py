"""From simulated events to the bins, templates and workspace of a signal-strength fit."""

from scorebin.analysis._baselines import equal_width, from_edges, quantiles, transfo_d
from scorebin.analysis._binned import BinnedModel
from scorebin.analysis._binning import Binning, CandidateScore
from scorebin.analysis._compare import Comparison, ComparisonRow, compare
from scorebin.analysis._evaluation import Evaluation
from scorebin.analysis._limits import BinLimits
from scorebin.analysis._model import Model
from scorebin.analysis._optimize import BinScan, optimize_binning, rebin, scan_bins
from scorebin.analysis._rules import EdgeRule, ScoreRule
from scorebin.analysis._systematics import Normalization, SampleVariation, WeightVariation

__all__ = [
    "BinLimits",
    "BinScan",
    "BinnedModel",
    "Binning",
    "CandidateScore",
    "Comparison",
    "ComparisonRow",
    "EdgeRule",
    "Evaluation",
    "Model",
    "Normalization",
    "SampleVariation",
    "ScoreRule",
    "WeightVariation",
    "compare",
    "equal_width",
    "from_edges",
    "optimize_binning",
    "quantiles",
    "rebin",
    "scan_bins",
    "transfo_d",
]
