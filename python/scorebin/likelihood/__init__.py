"""Binned fits, with profile intervals, limits and significances."""

from scorebin.likelihood._fit import Fit, Interval, ProfileScan
from scorebin.likelihood._likelihood import Likelihood
from scorebin.likelihood._limits import UpperLimit
from scorebin.likelihood._linear import TemplateModel
from scorebin.likelihood._nuisances import LikelihoodFit

__all__ = [
    "Fit",
    "Interval",
    "Likelihood",
    "LikelihoodFit",
    "ProfileScan",
    "TemplateModel",
    "UpperLimit",
]
