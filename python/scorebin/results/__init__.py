"""The types that scorebin's calls return."""

from scorebin.geometry import GeometryReport, ProfiledGeometryReport
from scorebin.reports import InformationReport, ProfiledInformationReport
from scorebin.results.bound import EfficientScoreBound
from scorebin.results.fit import HeldOutRetention, OptimizationTrace, QuantizerResult
from scorebin.results.partition import PartitionResult, StabilityReport
from scorebin.transforms import FisherTransform

__all__ = [
    "EfficientScoreBound",
    "FisherTransform",
    "GeometryReport",
    "HeldOutRetention",
    "InformationReport",
    "OptimizationTrace",
    "PartitionResult",
    "ProfiledGeometryReport",
    "ProfiledInformationReport",
    "QuantizerResult",
    "StabilityReport",
]
