"""The course of a search."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorebin._base.types import Floats
from scorebin.plotting._panels import AxesArgument, Panel, bin_colours, count_along_x, draw
from scorebin.results import OptimizationTrace, PartitionResult, QuantizerResult

_OBJECTIVES = {
    "whitened_sse": "squared error within bins",
    "logdet_retained": "log determinant, relative to unbinned",
    "profiled_logdet": "profiled log determinant",
}


def plot_optimization(
    trace: OptimizationTrace | QuantizerResult | PartitionResult, *, ax: AxesArgument = None
) -> Figure:
    """Plot the objective, the retention and the bins' weights at each recorded step.

    Parameters
    ----------
    trace
        A rule's trace, or a result. A partition records its objective only.
    ax
        Up to three axes to draw on (one for a partition); by default a new figure.
    """
    return draw(history_panels(trace), ax)


def history_panels(trace: OptimizationTrace | QuantizerResult | PartitionResult) -> list[Panel]:
    """Return a panel for each thing that a search recorded, the objective first."""
    if isinstance(trace, PartitionResult):
        kind = "profiled_logdet" if trace._is_profiled else "logdet_retained"
        values = trace.objective_history
        return [partial(_objective, np.arange(len(values), dtype=float), values, kind)]
    if isinstance(trace, QuantizerResult):
        trace = trace.trace
    if not isinstance(trace, OptimizationTrace):
        raise TypeError(f"trace must be an OptimizationTrace, not {type(trace).__name__}")
    steps = np.asarray(trace.steps, dtype=float)
    return [
        partial(_objective, steps, trace.objective, trace.objective_label),
        partial(_retention, trace),
        partial(_weights, trace),
    ]


def _objective(steps: Floats, values: Floats, kind: str, ax: Axes) -> None:
    ax.plot(steps, values, marker=".", color="black")
    ax.set(title="Objective", ylabel=_OBJECTIVES[kind])
    count_along_x(ax, "step")


def _retention(trace: OptimizationTrace, ax: Axes) -> None:
    for label, values, marker in (
        ("training", trace.train_hard_retention, "o"),
        ("validation", trace.validation_hard_retention, "s"),
        ("soft bins", trace.soft_retention, ""),
    ):
        if values is not None and (is_scored := np.isfinite(values)).any():
            ax.plot(trace.steps[is_scored], values[is_scored], marker=marker, label=label)
            ax.legend()
    ax.set(title="Retention", ylabel="share of the unbinned information")
    count_along_x(ax, "step")


def _weights(trace: OptimizationTrace, ax: Axes) -> None:
    shares = trace.bin_weights / trace.bin_weights.sum(axis=1, keepdims=True)
    for history, colour in zip(shares.T, bin_colours(shares.shape[1]), strict=True):
        ax.plot(trace.steps, history, marker=".", color=colour)
    ax.set(title="Occupancy", ylabel="share of the weight")
    count_along_x(ax, "step")
