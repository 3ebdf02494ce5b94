"""Check a quoted uncertainty against variations that it was not derived from."""

from scorebin.audit._binning import BinningAudit, audit_binning
from scorebin.audit._classifier import ClassifierAudit, audit_classifier
from scorebin.audit._findings import Finding, Verdict
from scorebin.audit._plot import plot_roc
from scorebin.audit._sample import Sample

__all__ = [
    "BinningAudit",
    "ClassifierAudit",
    "Finding",
    "Sample",
    "Verdict",
    "audit_binning",
    "audit_classifier",
    "plot_roc",
]
