"""One figure that sums a result up."""

from functools import partial
from typing import Any

from matplotlib.figure import Figure

from scorebin._scores.measure.reports import report_on
from scorebin._scores.measure.task import Task
from scorebin._scores.rule.quantizer import Quantizer
from scorebin.plotting._panels import AxesArgument, Panel, draw
from scorebin.plotting.information import occupancy, spectrum
from scorebin.plotting.optimization import history_panels
from scorebin.plotting.partition import Binning, Columns, label_rows, partition_panel
from scorebin.results import PartitionResult


def plot_summary(
    result: Binning,
    scores: Any = None,
    weights: Any = None,
    *,
    columns: Columns = None,
    ax: AxesArgument = None,
) -> Figure:
    """Plot the partition, the retention by direction, the bins' weights and the objective.

    Parameters
    ----------
    result, scores, weights, columns
        As in `plot_partition`. For a rule, the retention and the weights are those of ``scores``.
    ax
        Up to four axes to draw on (three for a bare rule, which has no history).
    """
    events = label_rows(result, scores, weights)
    if isinstance(result, PartitionResult):
        binned = result._binned
    else:
        # A direction that the fit dropped as rounding must not count as lost.
        rank_rtol = result.transform.rank_rtol if result.transform.dropped_directions else None
        task = Task.of(events.sample, result.criterion, result.n_bins, rank_rtol)
        binned = task.binned(events.labels).checked()
    report = report_on(binned)
    panels: list[Panel] = [
        partition_panel(events, columns),
        partial(spectrum, report, profiled=binned.retention if binned.frame.interest else None),
        partial(occupancy, report),
    ]
    if not isinstance(result, Quantizer):
        panels.append(history_panels(result)[0])
    return draw(panels, ax)
