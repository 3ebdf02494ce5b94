"""How many bins are enough."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from scorebin import _core
from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_bin_count, as_number
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion, NormalizedTrace
from scorebin._scores.data.providers import ScoreProvider, materialize
from scorebin._scores.fit.quantizer import fit_quantizer
from scorebin._scores.fit.selection import cross_validate_plain
from scorebin._scores.measure.task import Task
from scorebin._scores.results.budget import BinBudgetScan
from scorebin.errors import ContractError, RefusalError


@shows_progress
def scan_bin_budget(
    source: Any,
    *,
    n_bins: Iterable[int] = (2, 3, 4, 6, 8, 12, 16, 24, 32),
    target: float | None = None,
    criterion: Criterion | None = None,
    provider: ScoreProvider | None = None,
    validation: Any = None,
    execution: ExecutionConfig | None = None,
) -> BinBudgetScan:
    """Fit the default rule for several numbers of bins, and compare what each keeps.

    Parameters
    ----------
    source, criterion, provider
        As in `fit_quantizer`.
    n_bins
        The budgets. One too small to measure every parameter has a retention of zero.
    target
        A held-out retention to reach, between 0 and 1.
    validation
        The held-out rows. Without them the held-out retention is cross-validated.
    """
    if not np.iterable(n_bins):
        raise TypeError("n_bins must list the budgets to try, such as range(4, 17)")
    budgets = sorted({as_bin_count(budget) for budget in n_bins})
    if not budgets:
        raise ContractError("n_bins must list at least one budget")
    if target is not None:
        target = as_number(target, "target", above=0, maximum=1)
    if isinstance(criterion, NormalizedTrace):
        raise ContractError("scan_bin_budget is for DOptimality and ProfiledDOptimality")
    sample, _ = materialize(source, provider)
    if validation is not None:
        validation, _ = materialize(validation, provider, training=source)
    task = Task.of(sample, criterion, execution=execution)

    # The largest budget goes first, so that one beyond the rows is refused at once.
    rows = [
        _measure(task._replace(n_bins=budget), validation, execution)
        for budget in counted(budgets[::-1])
    ]
    train, held_out, errors, ceiling = np.transpose(rows[::-1])
    return BinBudgetScan(np.array(budgets), train, held_out, errors, ceiling, target)


def _measure(
    task: Task, validation: Any, execution: ExecutionConfig | None
) -> tuple[float, float, float, float]:
    log_ceiling = task.frame.rounded_up(_core.ceiling(task, tighten=True)["value"])
    ceiling = math.exp(log_ceiling / task.frame.n_counted)
    try:
        fit = fit_quantizer(
            task.sample,
            validation=validation,
            n_bins=task.n_bins,
            criterion=task.resolved.criterion,
            diagnostics="final",
            execution=execution,
        )
    except RefusalError:
        return 0.0, 0.0, 0.0, ceiling
    held_out = fit.held_out
    if held_out is None and not task.frame.interest:
        held_out = cross_validate_plain(task)
    if held_out is None:
        return fit.retention, math.nan, math.nan, ceiling
    return fit.retention, held_out.retention, held_out.standard_error, ceiling
