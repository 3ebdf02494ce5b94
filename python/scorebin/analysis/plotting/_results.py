"""What the fit makes of some bins."""

import re
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scorebin._base.settings import as_integer
from scorebin.analysis._binning import Binning
from scorebin.analysis._optimize import BinScan
from scorebin.analysis.plotting._axes import plain
from scorebin.errors import ContractError
from scorebin.plotting._panels import count_along_x, draw


def plot_bin_scan(scan: BinScan, *, ax: Axes | None = None) -> Figure:
    """Draw the held-out and training sigma against the number of bins."""

    def panel(ax: Axes) -> None:
        if scan.binnings[0].held_out:
            errors = np.where(np.isfinite(scan.sigma_error), scan.sigma_error, np.nan)
            sigmas = np.where(np.isfinite(scan.sigma), scan.sigma, np.nan)
            ax.errorbar(scan.n_bins, sigmas, errors, marker="o", capsize=2, label="held out")
        ax.plot(scan.n_bins, scan.training_sigma, "--", color="0.4", label="training")
        enough = scan.n_bins[[b.n_bins for b in scan.binnings].index(scan.smallest().n_bins)]
        ax.axvline(enough, color="tab:green", linestyle=":", label=f"{enough} bins are enough")
        least = scan.training_sigma.min()
        ax.set_ylim(0.93 * least, min(ax.get_ylim()[1], 2.5 * least))
        ax.set_ylabel(r"$\sigma(\mu)$")
        count_along_x(ax, "bins")
        ax.legend()

    return draw([panel], ax)


def plot_impacts(
    binning: Binning, model: Any = None, *, limit: int = 15, ax: Axes | None = None
) -> Figure:
    """Rank the ``limit`` nuisances by how far their fitted errors move the first strength.

    The black bars are those errors, in units of the prior ones.
    """
    result = binning.evaluate(model)
    impacts = dict(list(result.impacts.items())[: as_integer(limit, "limit", 1, 1000)])
    constraints, (name, sigma) = result.constraints, next(iter(result.sigmas.items()))

    def panel(ax: Axes) -> None:
        places, shifts = np.arange(len(impacts)), np.array(list(impacts.values()))
        ax.barh(places, shifts, 0.7, color="tab:blue", label="nuisance up")
        ax.barh(places, -shifts, 0.7, color="lightblue", label="nuisance down")
        ax.set_yticks(places, map(plain, impacts), fontsize="small")
        ax.set_ylim(len(impacts) - 0.4, -1.2 - 0.05 * len(impacts))
        ax.set_xlabel(f"shift of {plain(name)}, whose error is {sigma:.3g}")
        ax.legend(ncols=2, loc="upper center", fontsize="small", frameon=False)
        errors, twin = [constraints.get(one, np.nan) for one in impacts], ax.twiny()
        twin.errorbar(0 * places, places, xerr=errors, fmt="ko", markersize=3, capsize=2)
        twin.set(xlim=(-1.25, 1.25), xlabel="fitted error over prior error")

    longest = max(map(len, impacts), default=0)
    size = 5 + 0.07 * longest, 1.8 + 0.25 * len(impacts)
    return draw([panel], ax or plt.subplots(figsize=size, layout="constrained")[1])


def plot_correlations(binning: Binning, model: Any = None, *, ax: Axes | None = None) -> Figure:
    """Draw the correlations of several strengths or couplings."""
    result = binning.evaluate(model)
    correlations, names = result.correlations, list(map(plain, result.sigmas))

    def panel(ax: Axes) -> None:
        ax.figure.colorbar(
            ax.imshow(correlations, "RdBu_r", vmin=-1.2, vmax=1.2), ax=ax, ticks=[-1, 0, 1]
        )
        ax.set_xticks(range(len(names)), names, rotation=30, ha="right")
        ax.set_yticks(range(len(names)), names)
        for (row, column), value in np.ndenumerate(correlations):
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize="small")

    return draw([panel], ax)


def plot_limits(
    binning: Binning, model: Any = None, *, xlabel: str = "mass", ax: Axes | None = None
) -> Figure:
    """Draw the expected limit of each hypothesis with its bands, against the number in its name."""
    source = binning._source(model)
    if not (names := source.hypotheses):
        raise ContractError("a plot of limits needs a model with hypotheses")
    numbers = [re.findall(r"\d+(?:\.\d+)?", name) for name in names]
    is_numbered = all(len(own) == 1 for own in numbers)
    places = np.array([float(own[0]) for own in numbers] if is_numbered else range(len(names)))
    fits = (binning.evaluate(source.hypothesis(name)).likelihood() for name in names)
    bands = np.array([one.upper_limit().expected for one in fits])[np.argsort(places)].T

    def panel(ax: Axes) -> None:
        along = np.sort(places)
        ax.fill_between(along, bands[0], bands[4], color="#f5bb54", label="95% expected")
        ax.fill_between(along, bands[1], bands[3], color="#607641", label="68% expected")
        ax.plot(along, bands[2], "k--o", markersize=3, label="median expected")
        ax.set(yscale="log", xlabel=plain(xlabel), ylabel="95% CL limit on the strength", xmargin=0)
        if not is_numbered:
            ax.set_xticks(places, map(plain, names), rotation=30, ha="right")
        ax.legend(frameon=False, reverse=True)

    return draw([panel], ax)


def plot_profile_scan(
    binnings: Binning | Mapping[str, Binning], model: Any = None, *, ax: Axes | None = None
) -> Figure:
    """Draw the Asimov profile likelihood of the signal strength, for one binning or several."""
    named = binnings if isinstance(binnings, Mapping) else {binnings.method: binnings}
    fits = {name: binning.evaluate(model).likelihood().fit() for name, binning in named.items()}

    def panel(ax: Axes) -> None:
        lines, labels = [], []
        for name, fit in fits.items():
            scan, interval = fit.scan(0), fit.interval(0)
            lines += ax.plot(scan.values, scan.deviance)
            labels.append(f"{plain(name)}: [{interval.lower:.2f}, {interval.upper:.2f}]")
        for level in (1, 4):
            ax.axhline(level, color="0.7", linewidth=0.8, zorder=0)
        ax.set(xlabel=r"$\mu$", ylabel=r"$-2\,\Delta \ln L$", ylim=(0, 6))
        ax.legend(lines, labels, loc="upper center", fontsize="small", framealpha=1)

    return draw([panel], ax)
