"""Retention against the number of bins."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorebin._scores.results.budget import BinBudgetScan
from scorebin.plotting._panels import AxesArgument, count_along_x, draw


def plot_bin_budget(scan: BinBudgetScan, *, ax: AxesArgument = None) -> Figure:
    """Draw the training and held-out retention, and the ceiling, against the number of bins."""
    if not isinstance(scan, BinBudgetScan):
        raise TypeError(f"plot_bin_budget needs a BinBudgetScan, not {type(scan).__name__}")

    def panel(ax: Axes) -> None:
        # A budget that keeps nothing would squeeze the others into a corner.
        shown = np.where(scan.train_retention > 0, 1, np.nan)
        ax.plot(scan.n_bins, scan.ceiling * shown, "k--", label="ceiling")
        ax.plot(scan.n_bins, scan.train_retention * shown, ".-", label="training")
        held_out = scan.held_out_retention * shown
        ax.errorbar(scan.n_bins, held_out, scan.held_out_error, fmt="o", label="held out")
        if scan.target is not None:
            ax.axhline(scan.target, color="grey", linewidth=1, label="target")
        if scan.smallest_budget is not None:
            ax.axvline(scan.smallest_budget, color="grey", linewidth=1, linestyle=":")
        count_along_x(ax, "bins")
        ax.set_ylabel("retention")
        ax.legend(loc="lower right")

    return draw([panel], ax)
