"""The types that scorebin's calls return."""

from scorebin.geometry import GeometryReport, ProfiledGeometryReport
from scorebin.reports import InformationReport, ProfiledInformationReport
from scorebin.results.bound import EfficientScoreBound
from scorebin.results.budget import BinBudgetScan
from scorebin.results.certificate import PartitionCertificate, StabilityReport
from scorebin.results.fit import HeldOutRetention, OptimizationTrace, QuantizerResult
from scorebin.results.partition import PartitionResult
from scorebin.results.uncertainty import RetentionUncertainty
from scorebin.transforms import FisherTransform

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
