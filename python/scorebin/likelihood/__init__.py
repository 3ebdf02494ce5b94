"""The extended Poisson fit of bin templates, with exact profile intervals."""

from scorebin.likelihood._fit import ONE_SIGMA, Fit, Interval, ProfileScan
from scorebin.likelihood._model import TemplateModel

__all__ = ["ONE_SIGMA", "Fit", "Interval", "ProfileScan", "TemplateModel"]
