"""How much information a binning keeps, and how full its bins are."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scorebin._scores.measure.reports import InformationReport
from scorebin.plotting._panels import AxesArgument, bin_colours, count_along_x, draw
from scorebin.results import PartitionResult, QuantizerResult


def plot_information(
    report: InformationReport | PartitionResult | QuantizerResult, *, ax: AxesArgument = None
) -> Figure:
    """Plot the retention of each direction, the weight of each bin, and the retained matrix.

    Parameters
    ----------
    report
        An information report, or a result, whose training report is then shown.
    ax
        Up to three axes to draw on; by default a new figure.
    """
    if isinstance(report, PartitionResult | QuantizerResult):
        report = report.train_report
    if not isinstance(report, InformationReport):
        raise TypeError(f"report must be an InformationReport, not {type(report).__name__}")
    return draw([partial(panel, report) for panel in (spectrum, occupancy, _matrix)], ax)


def spectrum(report: InformationReport, ax: Axes, profiled: float | None = None) -> None:
    """Draw the retained eigenvalues, their geometric mean, and any profiled retention."""
    shares = np.sort(report.retained_eigenvalues)[::-1]
    mean = report.geometric_mean_retention
    ax.bar(np.arange(len(shares)), shares, color="0.6")
    ax.axhline(mean, color="black", linestyle="--", label=f"all parameters: {mean:.4f}")
    if profiled is not None:
        ax.axhline(profiled, color="tab:red", label=f"of interest, profiled: {profiled:.4f}")
    ax.set(title="Retention by direction", ylabel="share of the unbinned information")
    ax.set_ylim(0, 1.25 * shares.max(initial=1))
    count_along_x(ax, "direction")
    ax.legend(loc="upper right")


def occupancy(report: InformationReport, ax: Axes) -> None:
    """Draw each bin's share of the weight."""
    shares = report.bin_weights / report.bin_weights.sum()
    ax.bar(np.arange(len(shares)), shares, color=bin_colours(len(shares)))
    ax.set(title="Occupancy", ylabel="share of the weight")
    if shares.max() > 100 * shares[shares > 0].min():
        ax.set_yscale("log")  # The purest signal bin is often the emptiest.
    count_along_x(ax, "bin")


def _matrix(report: InformationReport, ax: Axes) -> None:
    image = ax.imshow(np.atleast_2d(report.retained_matrix), cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set(title="Binned information, whitened", ylabel="direction")
    count_along_x(ax, "direction")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.figure.colorbar(image, ax=ax)
