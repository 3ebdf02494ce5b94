"""A rule that puts any score in a bin."""

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np

from scorebin import _core
from scorebin._base.input import hold_table
from scorebin._base.lazy import is_lazy
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin._scores.data.config import ExecutionConfig, as_execution
from scorebin._scores.data.criteria import Criterion, DOptimality, resolve_criterion
from scorebin._scores.data.provenance import ScoreProvenance, information_kind
from scorebin._scores.data.sample import ScoreSample, as_sample
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.frame import Rows
from scorebin._scores.measure.reports import InformationReport, report_on
from scorebin._scores.measure.task import Task
from scorebin._scores.measure.transforms import FisherTransform, PrincipalAxes
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class Quantizer(Value):
    """A nearest-centre rule.

    With ``z = scores @ transform.matrix``, a row goes to the bin ``k`` with the least
    ``(z - centers[k]) @ metric @ (z - centers[k])``, the lowest on a tie.

    Attributes
    ----------
    transform
        Takes scores to the rule's coordinates.
    centers
        Of shape [K, R].
    metric
        Positive semi-definite, of shape [R, R]; None is the identity.
    schema
        The names by which the columns of a data frame are picked.
    provenance, criterion, execution
        Those of the fit.
    """

    transform: FisherTransform
    centers: Floats
    metric: Floats | None = None
    schema: ScoreSchema | None = None
    provenance: ScoreProvenance = field(default_factory=ScoreProvenance)
    criterion: Criterion = field(default_factory=DOptimality)
    execution: ExecutionConfig = field(default_factory=ExecutionConfig)

    format_version: ClassVar[int] = 1
    _derived = ("format_version", "n_bins", "rank", "input_dim")

    def __post_init__(self) -> None:
        if self.schema is not None:
            self._set(transform=replace(self.transform, _columns=self.schema.parameters))

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return len(self.centers)

    @property
    def rank(self) -> int:
        """The number of coordinates."""
        return self.transform.rank

    @property
    def input_dim(self) -> int:
        """The number of score columns."""
        return self.transform.input_dim

    @property
    def information_kind(self) -> str:
        """``"exact_fisher"`` if the scores were exact, else ``"supplied_score_surrogate"``."""
        return information_kind(self.provenance)

    def predict_scores(self, scores: Any, *, execution: ExecutionConfig | None = None) -> Labels:
        """Return the bin of each row. The columns of a data frame are matched by name.

        A Dask array gives a lazy array, and a Dask frame a lazy Series.
        """
        if is_lazy(scores):
            from scorebin._scores.lazy.reports import predict

            check = self.transform._require_width
            return cast(Labels, predict(scores, self.schema, check, self.predict_scores))
        # A selection can leave a batch without rows.
        if tuple(getattr(scores, "shape", ()))[:1] == (0,):
            return np.empty(0, np.int32)
        execution = as_execution(execution or self.execution)
        if isinstance(scores, ScoreSample):
            return self._predict(Rows.of(as_sample(scores, schema=self.schema), execution))
        table = hold_table(scores, "scores", self.schema.parameters if self.schema else None)
        try:
            return self._label(table.blocks, execution.n_threads)
        except ContractError:
            table.finite()  # The core stops at a NaN or an infinity; this says where it is.
            raise

    def evaluate_scores(
        self,
        scores: Any,
        weights: Any = None,
        *,
        rank_rtol: float | None = None,
        execution: ExecutionConfig | None = None,
    ) -> InformationReport:
        """Report what the rule keeps of a sample's information, with the criterion's prior."""
        plain = DOptimality(resolve_criterion(self.criterion, self.input_dim, self.schema).prior)
        if is_lazy(scores):
            from scorebin._scores.lazy.reports import sum_by_rule

            rule = self.predict_scores, self.schema, self.n_bins
            return report_on(sum_by_rule(*rule, scores, weights, plain, rank_rtol).checked())
        sample = as_sample(scores, weights, schema=self.schema)
        self.transform._require_width(sample._shape[1])
        task = Task.of(sample, plain, self.n_bins, rank_rtol, execution or self.execution)
        return report_on(self._bin(task).checked())

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the rule to a file, replacing any old one in a single step, and return its path.

        The file is JSON, unless the path ends in ``.sqz``, which asks for scorequant's format.

        Raises
        ------
        RefusalError
            If a ``.sqz`` file cannot hold the rule, because its criterion has a prior.
        """
        from scorebin._scores.rule.storage import save_rule

        return save_rule(vars(self), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Quantizer":
        """Read a rule that scorebin or scorequant saved.

        Raises
        ------
        ContractError
            If the file is damaged, too large, or of an unknown version.
        """
        from scorebin._scores.rule.storage import load_rule

        return cls(**load_rule(path))

    def _bin(self, task: Task) -> Binned:
        return task.binned(self._predict(task.rows))

    def _predict(self, rows: Rows) -> Labels:
        return self._label(rows.blocks, rows.n_threads)

    def _label(self, blocks: list[Floats], n_threads: int | None) -> Labels:
        self.transform._require_width(sum(block.shape[1] for block in blocks))
        # Whitened units follow the total weight; a power of two keeps their squares in range.
        scale = math.ldexp(1.0, -math.frexp(np.abs(self.centers).max())[1])
        metric = np.eye(self.rank) if self.metric is None else self.metric
        matrix, centres = self.transform.matrix * scale, self.centers * scale
        return _core.predict(blocks, n_threads, matrix, centres, metric)

    def _summary(self) -> dict[str, object]:
        return {
            "n_bins": self.n_bins,
            "rank": self.rank,
            "parameters": self.schema.parameters if self.schema else self.input_dim,
            "criterion": self.criterion,
        }


def rule_from_frame(
    task: Task,
    centres: Floats,
    metric: Floats | None,
    execution: ExecutionConfig,
    whiten: bool = True,
) -> Quantizer:
    """Return the rule whose centres and metric are given in the coordinates of the task's frame."""
    axes = PrincipalAxes(task.frame)
    if metric is not None:
        metric = axes.rotation.T @ metric @ axes.rotation
        metric = (metric + metric.T) / 2
    return Quantizer(
        transform=axes.transform(whiten),
        centers=centres @ axes.from_frame(whiten),
        metric=metric,
        schema=task.sample.schema,
        provenance=task.sample.provenance,
        criterion=task.resolved.criterion,
        execution=execution,
    )


def rule_from_exchange(task: Task, solved: "_core.Solved", execution: ExecutionConfig) -> Quantizer:
    """Return the nearest-mean rule of the bins that an exchange ended on."""
    return rule_from_frame(task, solved["history"]["centres"][-1], solved["metric"], execution)
