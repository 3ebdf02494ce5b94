"""The types that scorebin's calls return."""

from scorebin._scores.compat.geometry import GeometryReport, ProfiledGeometryReport
from scorebin._scores.measure.reports import InformationReport, ProfiledInformationReport
from scorebin._scores.measure.transforms import FisherTransform
from scorebin._scores.measure.uncertainty import RetentionUncertainty
from scorebin._scores.results.bound import EfficientScoreBound
from scorebin._scores.results.budget import BinBudgetScan
from scorebin._scores.results.certificate import PartitionCertificate, StabilityReport
from scorebin._scores.results.fit import HeldOutRetention, OptimizationTrace, QuantizerResult
from scorebin._scores.results.partition import PartitionResult

__all__ = [
    "BinBudgetScan",
    "EfficientScoreBound",
    "FisherTransform",
    "GeometryReport",
    "HeldOutRetention",
    "InformationReport",
    "OptimizationTrace",
    "PartitionCertificate",
    "PartitionResult",
    "ProfiledGeometryReport",
    "ProfiledInformationReport",
    "QuantizerResult",
    "RetentionUncertainty",
    "StabilityReport",
]
