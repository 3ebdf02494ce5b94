"""A fitted rule, with its history and its reports."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin._scores.data.config import ExecutionConfig, QuantizerConfig
from scorebin._scores.data.criteria import Criterion, NormalizedTrace
from scorebin._scores.data.provenance import ScoreProvenance
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.reports import (
    InformationReport,
    ProfiledInformationReport,
    profiled_report_on,
    report_on,
)
from scorebin._scores.measure.transforms import FisherTransform
from scorebin._scores.rule.quantizer import Quantizer

ObjectiveLabel = Literal["whitened_sse", "logdet_retained", "profiled_logdet"]


@dataclass(frozen=True, repr=False, eq=False)
class OptimizationTrace(Value):
    """Snapshots of a fit, one along the first axis of each array.

    Attributes
    ----------
    objective, objective_label
        A squared error that falls, a relative log determinant, or an absolute profiled one.
    train_hard_retention, validation_hard_retention
        The retention of the snapshot's rule; NaN where ``diagnostics`` did not ask for it.
    soft_retention, temperatures, gradient_norms
        Of a soft fit.
    """

    steps: NDArray[np.int64]
    centers: Floats
    objective: Floats
    bin_weights: Floats
    train_hard_retention: Floats
    objective_label: ObjectiveLabel
    validation_hard_retention: Floats | None = None
    soft_retention: Floats | None = None
    temperatures: Floats | None = None
    gradient_norms: Floats | None = None

    def _summary(self) -> dict[str, object]:
        return {"n_snapshots": len(self.steps), self.objective_label: self.objective[-1]}


@dataclass(frozen=True, repr=False)
class HeldOutRetention(Value):
    """The retention on rows that took no part in the fit.

    Attributes
    ----------
    retention, standard_error
        The estimate, and its error from the finite number of those rows.
    method
        ``"validation"`` measures the returned rule on the caller's sample.
        ``"cross_validation"`` measures rules fitted the same way on half of the rows.
    candidates
        For each blend that the default profiled fit tried, its held-out retention. A blend of one
        is plain D, and zero is thresholds on one tilted score.
    blend
        The one that was chosen.
    """

    retention: float
    standard_error: float
    method: Literal["validation", "cross_validation"]
    candidates: dict[float, float] | None = None
    blend: float | None = None

    def _summary(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("retention", "standard_error", "method")}


@dataclass(frozen=True, repr=False, eq=False)
class QuantizerResult(Value):
    """A fitted rule. It keeps sums over the training rows, but not the rows.

    Attributes
    ----------
    quantizer
        The rule; ``quantizer.save`` writes it.
    config
        None for the default profiled fit.
    labels
        The rule's bins for the training rows.
    hardening_gap
        The last soft retention less the hard one; zero for the exchange, else None.
    held_out
        Present if there was a validation sample or the default profiled fit ran.
    """

    quantizer: Quantizer
    config: QuantizerConfig | None
    trace: OptimizationTrace
    labels: Labels
    hardening_gap: float | None
    source_kind: str
    held_out: HeldOutRetention | None
    _train: Binned
    _validation: Binned | None

    _derived = (
        "retention",
        "centers",
        "metric",
        "transform",
        "criterion",
        "execution",
        "train_report",
        "validation_report",
        "provenance",
        "information_kind",
        "schema",
        "train_profiled_report",
        "validation_profiled_report",
    )

    @property
    def retention(self) -> float:
        """The share of the criterion's information that the rule keeps on the training rows."""
        return retention_under(self.criterion, self._train)

    @cached_property
    def train_report(self) -> InformationReport:
        """What the rule keeps about all parameters on the training rows."""
        return report_on(self._train)

    @cached_property
    def validation_report(self) -> InformationReport | None:
        """The same on the validation rows, where a bin without positive weight keeps nothing."""
        return None if self._validation is None else report_on(self._validation)

    @cached_property
    def train_profiled_report(self) -> ProfiledInformationReport | None:
        """What a profiled rule keeps about its parameters of interest on the training rows."""
        return self._profiled_report(self._train)

    @cached_property
    def validation_profiled_report(self) -> ProfiledInformationReport | None:
        """The same on the validation rows."""
        return self._profiled_report(self._validation)

    def _profiled_report(self, binned: Binned | None) -> ProfiledInformationReport | None:
        if binned is None or not binned.frame.interest:
            return None
        return profiled_report_on(binned, self.schema)

    def report(self) -> InformationReport:
        """Return `train_report`."""
        return self.train_report

    def predict_scores(self, scores: Any, *, execution: ExecutionConfig | None = None) -> Labels:
        """As in `Quantizer`."""
        return self.quantizer.predict_scores(scores, execution=execution)

    def evaluate_scores(
        self, scores: Any, weights: Any = None, *, execution: ExecutionConfig | None = None
    ) -> InformationReport:
        """As in `Quantizer`."""
        rank_rtol = None if self.config is None else self.config.rank_rtol
        return self.quantizer.evaluate_scores(
            scores, weights, rank_rtol=rank_rtol, execution=execution
        )

    @property
    def centers(self) -> Floats:
        """As in `Quantizer`."""
        return self.quantizer.centers

    @property
    def metric(self) -> Floats | None:
        """As in `Quantizer`."""
        return self.quantizer.metric

    @property
    def transform(self) -> FisherTransform:
        """As in `Quantizer`."""
        return self.quantizer.transform

    @property
    def schema(self) -> ScoreSchema | None:
        """As in `Quantizer`."""
        return self.quantizer.schema

    @property
    def provenance(self) -> ScoreProvenance:
        """As in `Quantizer`."""
        return self.quantizer.provenance

    @property
    def criterion(self) -> Criterion:
        """As in `Quantizer`."""
        return self.quantizer.criterion

    @property
    def execution(self) -> ExecutionConfig:
        """As in `Quantizer`."""
        return self.quantizer.execution

    @property
    def n_bins(self) -> int:
        """As in `Quantizer`."""
        return self.quantizer.n_bins

    @property
    def rank(self) -> int:
        """As in `Quantizer`."""
        return self.quantizer.rank

    @property
    def information_kind(self) -> str:
        """As in `Quantizer`."""
        return self.quantizer.information_kind

    def _summary(self) -> dict[str, object]:
        summary: dict[str, object] = {"retention": self.retention}
        if self.held_out is not None:
            summary["held_out"] = self.held_out
        return summary | {"n_bins": self.n_bins, "rank": self.rank, "criterion": self.criterion}


def retention_under(criterion: Criterion, binned: Binned) -> float:
    """Return the mean of the retained eigenvalues that the criterion maximises."""
    if isinstance(criterion, NormalizedTrace):
        return float((binned.root**2).sum()) / binned.frame.rank
    return binned.retention
