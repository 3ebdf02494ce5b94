"""From simulated events to the bins, templates and workspace of a signal-strength fit."""

from scorebin.analysis._baselines import equal_width, from_edges, quantiles, transfo_d
from scorebin.analysis._binning import Binning, CandidateScore
from scorebin.analysis._closure import Closure, closure
from scorebin.analysis._compare import Comparison, ComparisonRow, compare
from scorebin.analysis._evaluation import Evaluation
from scorebin.analysis._formats.cuts import Cuts
from scorebin.analysis._inspection import Inspection, inspect
from scorebin.analysis._model.binned import BinnedModel
from scorebin.analysis._model.couplings import Couplings
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.systematics import (
    ColumnVariation,
    Envelope,
    Normalization,
    Replicas,
    SampleVariation,
    WeightVariation,
)
from scorebin.analysis._optimize import BinScan, optimize_binning, rebin, scan_bins
from scorebin.analysis._rules import EdgeRule, LookupRule, ScoreRule, TreeRule
from scorebin.analysis._search.limits import BinLimits

__all__ = [
    "BinLimits",
    "BinScan",
    "BinnedModel",
    "Binning",
    "CandidateScore",
    "Closure",
    "ColumnVariation",
    "Comparison",
    "ComparisonRow",
    "Couplings",
    "Cuts",
    "EdgeRule",
    "Envelope",
    "Evaluation",
    "Inspection",
    "LookupRule",
    "Model",
    "Normalization",
    "Replicas",
    "SampleVariation",
    "ScoreRule",
    "TreeRule",
    "WeightVariation",
    "closure",
    "compare",
    "equal_width",
    "from_edges",
    "inspect",
    "optimize_binning",
    "quantiles",
    "rebin",
    "scan_bins",
    "transfo_d",
]
