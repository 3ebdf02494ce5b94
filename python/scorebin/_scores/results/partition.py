"""The labels of one table, and what is known about them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin._scores.compat.geometry import (
    GeometryReport,
    ProfiledGeometryReport,
    measure_geometry,
    measure_profiled_geometry,
)
from scorebin._scores.data.config import ExecutionConfig, PartitionConfig, as_execution
from scorebin._scores.data.criteria import Criterion
from scorebin._scores.data.provenance import ScoreProvenance, information_kind
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.reports import (
    InformationReport,
    ProfiledInformationReport,
    profiled_report_on,
    report_on,
)
from scorebin._scores.measure.survival import expected_retention
from scorebin._scores.measure.task import Task
from scorebin._scores.measure.transforms import FisherTransform
from scorebin._scores.rule.quantizer import Quantizer, rule_from_frame
from scorebin.errors import RefusalError


@dataclass(frozen=True, repr=False, eq=False)
class PartitionResult(Value):
    """Labels for the rows of one table. To label other rows, see `compile_quantizer`.

    Reports and certificates are worked out when they are first read.

    Attributes
    ----------
    labels
        Each row's bin.
    objective
        Under plain D, the log determinant relative to the unbinned one. Under profiled D, the
        absolute log determinant of the profiled information.
    exchange_stable, best_remaining_gain
        Whether a last exact scan of all rows and bins found no move that gains, and the best gain
        that it found. Equal rows move together, as does a negative row with its neighbours.
    accepted_moves
        Relocations of rows since the winning start was seeded, on samples too. It is
        zero under ``guard="reject"``, which makes batch steps only.
    scans, objective_history
        The number of full scans, and the objective at each.
    lloyd_iterations, accepted_lloyd_steps
        The batch steps that `MahalanobisLloydConfig` tried and kept.
    """

    labels: Labels
    objective: float
    criterion: Criterion
    config: PartitionConfig
    execution: ExecutionConfig
    accepted_moves: int
    scans: int
    lloyd_iterations: int
    accepted_lloyd_steps: int
    exchange_stable: bool
    best_remaining_gain: float
    objective_history: Floats
    _own_labels: NDArray[np.uint16]
    _task: Task
    _binned: Binned
    _centres: Floats
    _metric: Floats
    _ceiling: float | None

    _derived = (
        "retention",
        "cell_weights",
        "cell_score_sums",
        "cell_score_means",
        "information_full",
        "information_partitioned",
        "transform",
        "transformed_centers",
        "metric",
        "train_report",
        "provenance",
        "information_kind",
        "schema",
        "geometry",
        "profiled_report",
        "profiled_geometry",
    )

    @property
    def retention(self) -> float:
        """The share of the criterion's information that the bins keep."""
        return self._binned.retention

    @cached_property
    def certified_gap(self) -> float:
        """No partition's objective is higher than this one's by more than this many nats.

        It is tight for one parameter of interest, and loose for several or for plain D.
        """
        task, ceiling = self._task, self._ceiling
        if ceiling is None:
            ceiling = _core.ceiling(task, tighten=True)["value"]
        return max(task.frame.rounded_up(ceiling) - self._binned.log_retention, 0.0)

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return self._task.n_bins

    @property
    def rank(self) -> int:
        """The number of independent score columns."""
        return self._task.frame.rank

    @property
    def training_scores(self) -> Floats:
        """A read-only copy of the scores."""
        return self._task.sample.scores

    @property
    def positive_weight_mask(self) -> NDArray[np.bool_]:
        """The rows of positive weight."""
        return self._task.sample.weights > 0

    @property
    def provenance(self) -> ScoreProvenance:
        """Where the scores came from."""
        return self._task.sample.provenance

    @property
    def schema(self) -> ScoreSchema | None:
        """The names of the parameters."""
        return self._task.sample.schema

    @property
    def information_kind(self) -> str:
        """As in `Quantizer`."""
        return information_kind(self.provenance)

    @property
    def cell_weights(self) -> Floats:
        """The weight of each bin."""
        return self._binned.weights

    @property
    def cell_score_means(self) -> Floats:
        """The mean score of each bin."""
        return self._binned.means

    @property
    def cell_score_sums(self) -> Floats:
        """The weighted sum of scores in each bin."""
        return self.cell_score_means * self.cell_weights[:, None]

    @property
    def information_full(self) -> Floats:
        """The unbinned information, prior included."""
        return self.train_report.fisher_unbinned

    @property
    def information_partitioned(self) -> Floats:
        """The binned information, prior included."""
        return self.train_report.fisher_binned

    @property
    def transform(self) -> FisherTransform:
        """The whitening of the scores."""
        return self._rule.transform

    @property
    def transformed_centers(self) -> Floats | None:
        """The whitened bin means; None if profiled."""
        return None if self._is_profiled else self._rule.centers

    @property
    def metric(self) -> Floats | None:
        """The inverse of the whitened binned information; None if profiled."""
        return None if self._is_profiled else self._rule.metric

    @property
    def _labels(self) -> Labels:
        return self._own_labels.astype(np.int32)

    @cached_property
    def train_report(self) -> InformationReport:
        """What the bins keep about all parameters."""
        return report_on(self._binned)

    @cached_property
    def profiled_report(self) -> ProfiledInformationReport | None:
        """What the bins keep about the parameters of interest, here and on new rows."""
        if not self._is_profiled:
            return None
        expected = expected_retention(self._task, self._binned, self._labels)
        return replace(profiled_report_on(self._binned, self.schema), expected_retention=expected)

    @cached_property
    def geometry(self) -> GeometryReport | None:
        """Whether the labels are nearest-mean; None if profiled."""
        if self._is_profiled:
            return None
        tolerance = self.config.gain_tolerance or 0.0
        return measure_geometry(self._task, self._binned, self._labels, tolerance)

    @cached_property
    def profiled_geometry(self) -> ProfiledGeometryReport | None:
        """How far the labels are from nearest-mean; None unless profiled."""
        if not self._is_profiled:
            return None
        return measure_profiled_geometry(self._task, self._binned, self._labels)

    def report(self) -> InformationReport:
        """Return `train_report`."""
        return self.train_report

    def compile_quantizer(self, *, execution: ExecutionConfig | None = None) -> Quantizer:
        """Return the nearest-mean rule that reproduces these labels.

        Raises
        ------
        RefusalError
            If the partition is profiled or not stable, since no such rule need exist then, or if
            the rule would label some row with weight otherwise.
        """
        if self._is_profiled:
            raise RefusalError(
                "a profiled partition has no canonical inductive compilation: even its optimum "
                "need not be nearest-mean. Fit a rule with "
                "fit_quantizer(..., criterion=ProfiledDOptimality(...))",
                "CE-DS-GLOBAL-GEOMETRY-001",
            )
        if not self.exchange_stable:
            raise RefusalError(
                "only an exchange-stable partition compiles, and a move here still gains "
                f"{self.best_remaining_gain:.3g}: run the exchange with max_iter=None",
                "CE-D-VORONOI-CONVERSE-001",
            )
        has_weight = self._task.sample.weights != 0
        predicted = self._rule._predict(self._task.rows)[has_weight]
        n_misplaced = np.count_nonzero(predicted != self._own_labels[has_weight])
        # A tolerance that the user chose leaves rows a hair past a boundary on purpose. It cannot
        # excuse a bin that is lost, as one of two with equal means is.
        frame = self._task.frame
        is_tolerated = (
            (self.config.gain_tolerance or 0.0) > frame.rounding
            and not frame.has_negative_weights
            and np.bincount(predicted, minlength=self.n_bins).all()
        )
        if n_misplaced and not is_tolerated:
            raise RefusalError(
                f"the nearest-mean rule puts {n_misplaced} rows in another bin: use "
                "fit_quantizer, which reports on the rule's own labels",
                "CE-D-UNMERGED-DUPLICATES-001",
            )
        return (
            self._rule
            if execution is None
            else replace(self._rule, execution=as_execution(execution))
        )

    @property
    def _is_profiled(self) -> bool:
        return bool(self._task.frame.interest)

    @cached_property
    def _rule(self) -> Quantizer:
        return rule_from_frame(self._task, self._centres, self._metric, self.execution)

    def _summary(self) -> dict[str, object]:
        summary: dict[str, object] = {"retention": self.retention}
        if self.profiled_report is not None:
            summary["expected_on_new_rows"] = self.profiled_report.expected_retention
        if self._ceiling is not None:
            summary["certified_gap"] = self.certified_gap
        return summary | {
            "n_bins": self.n_bins,
            "n_rows": len(self._own_labels),
            "rank": self.rank,
            "exchange_stable": self.exchange_stable,
            "criterion": self.criterion,
        }
