"""Check a quoted uncertainty against variations that it was not derived from."""

from scorebin.audit._binning import BinningAudit, audit_binning
from scorebin.audit._classifier import ClassifierAudit, audit_classifier
from scorebin.audit._findings import Finding, Verdict
from scorebin.audit._plot import plot_roc, plot_sculpting
from scorebin.audit._sample import Sample
from scorebin.audit._sculpting import Sculpting, sculpting

__all__ = [
    "BinningAudit",
    "ClassifierAudit",
    "Finding",
    "Sample",
    "Sculpting",
    "Verdict",
    "audit_binning",
    "audit_classifier",
    "plot_roc",
    "plot_sculpting",
    "sculpting",
]
