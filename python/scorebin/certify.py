"""Checks that labels are locally stable, or the best of all."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from scorebin import _core
from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_bin_count, as_integer, as_number
from scorebin._base.value import Value
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion, NormalizedTrace, ProfiledDOptimality
from scorebin._scores.data.sample import as_sample
from scorebin._scores.fit.partition import refuse_empty_bins, refuse_trace
from scorebin._scores.measure.task import Task, checked_labels
from scorebin._scores.results.certificate import PartitionCertificate, StabilityReport
from scorebin.errors import ContractError

__all__ = ["CertificationConfig", "certify_partition", "exchange_stability_report"]

MAX_CERTIFIED_ROWS = 512


@shows_progress
def exchange_stability_report(
    scores: Any,
    labels: Any,
    *,
    weights: Any = None,
    criterion: Criterion | None = None,
    rank_rtol: float | None = None,
    gain_tolerance: float | None = None,
    execution: ExecutionConfig | None = None,
) -> StabilityReport:
    """Check, by one exact scan, whether moving any single row would improve some labels.

    Equal rows in one bin move together, as does a negative row with its neighbours in its bin.
    Gains up to ``gain_tolerance`` do not count; by default only rounding is discounted.
    """
    refuse_trace(criterion)
    tolerance = 0.0 if gain_tolerance is None else as_number(gain_tolerance, "gain_tolerance", 0)
    sample = as_sample(scores, weights)
    labels, n_bins = checked_labels(labels, None, sample, scores, "labels")
    task = Task.of(sample, criterion, n_bins, rank_rtol, execution)
    binned = task.binned(labels).checked()
    refuse_empty_bins(binned.counts, "labels")
    if binned.retention == 0 or binned.nuisance_basis.shape[1] < task.frame.n_nuisance:
        raise ContractError("the labels' information is singular, so moves have no finite gain")
    row, to, gain, tolerance = _core.best_move(task, labels, tolerance) or (
        (0, 0, -math.inf, tolerance)
    )
    return StabilityReport(
        stable=gain <= tolerance,
        best_gain=gain,
        best_move=None if gain <= tolerance else (row, to),
        objective=binned.objective,
        n_bins=n_bins,
        criterion=task.resolved.criterion,
        gain_tolerance=tolerance,
        retention=binned.retention,
    )


@dataclass(frozen=True, repr=False)
class CertificationConfig(Value):
    """The limits of a proof by branch and bound.

    Parameters
    ----------
    max_nodes
        The search stops with a ceiling in place of a proof after this many nodes.
    max_rows
        Refuse a table with more distinct rows than this; at most 512.
    gain_tolerance
        A partition must gain more than this many nats to count as better.
    """

    method: Literal["branch_and_bound"] = field(default="branch_and_bound", init=False, repr=False)
    max_nodes: int = 2_000_000
    max_rows: int = 64
    gain_tolerance: float = 1e-10

    def __post_init__(self) -> None:
        self._set(
            max_nodes=as_integer(self.max_nodes, "max_nodes", 1, 2**63 - 1),
            max_rows=as_integer(self.max_rows, "max_rows", 1, MAX_CERTIFIED_ROWS),
            gain_tolerance=as_number(self.gain_tolerance, "gain_tolerance", 0),
        )


_DEFAULT_CONFIG = CertificationConfig()


@shows_progress
def certify_partition(
    scores: Any,
    *,
    weights: Any = None,
    n_bins: int,
    incumbent: Any = None,
    criterion: Criterion | None = None,
    rank_rtol: float | None = None,
    config: CertificationConfig | None = None,
    execution: ExecutionConfig | None = None,
) -> PartitionCertificate:
    """Find the best of all plain-D partitions of a small table, by branch and bound.

    With signed weights, the proof covers the partitions that keep each negative row with the
    neighbours it was merged with, as `optimize_partition` does.

    Parameters
    ----------
    scores, weights, n_bins
        As in `optimize_partition`.
    incumbent
        The labels to beat, with a row in every bin; by default the exchange's.
    criterion
        `DOptimality`, with or without a prior.
    rank_rtol
        As in `information_report`.
    config
        The limits of the search.
    """
    n_bins = as_bin_count(n_bins)
    if not isinstance(config, CertificationConfig | None):
        raise TypeError(f"config must be a CertificationConfig, not {type(config).__name__}")
    if isinstance(criterion, ProfiledDOptimality | NormalizedTrace):
        raise ContractError(
            "certify_partition supports DOptimality only; to bound a profiled partition of any "
            "size, use efficient_score_bound(..., tighten=True)"
        )
    sample = as_sample(scores, weights)
    task = Task.of(sample, criterion, n_bins, rank_rtol, execution)
    if incumbent is not None:
        incumbent, _ = checked_labels(incumbent, n_bins, sample, scores, "incumbent")
        refuse_empty_bins(task.binned(incumbent).checked().counts, "incumbent")

    found = _core.certify(task, config or _DEFAULT_CONFIG, incumbent)
    labels = found["labels"] if incumbent is None or found["is_improved"] else incumbent.copy()
    binned, ceiling = task.binned(labels), found["ceiling"]
    objective = binned.objective
    bound = objective if ceiling is None else max(ceiling + task.frame.rounding, objective)
    return PartitionCertificate(
        status="optimal" if ceiling is None else "budget_exhausted",
        objective=objective,
        labels=labels,
        upper_bound=bound,
        gap=0.0 if ceiling is None else bound - objective,
        nodes_explored=found["nodes"],
        incumbent_was_optimal=ceiling is None and not found["is_improved"],
        retention=binned.retention,
    )
