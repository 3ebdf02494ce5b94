"""Plots of an analysis. They need the ``plot`` extra.

Each function returns its figure, and draws on ``ax`` if given one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scorebin._base.extras import needs_extra
from scorebin._base.settings import as_integer
from scorebin._base.types import Floats
from scorebin.analysis._binning import Binning
from scorebin.analysis._evaluation import Evaluation
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._model.events import Model
from scorebin.analysis._optimize import BinScan
from scorebin.analysis._rules.base import bin_ranges, edge_texts
from scorebin.analysis._tables.rows import EventRows
from scorebin.errors import ContractError
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Linearised
from scorebin.plotting._panels import bin_colours, count_along_x, draw

with needs_extra("plot"):
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.colors import BoundaryNorm
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

__all__ = [
    "plot_bin_map",
    "plot_bin_scan",
    "plot_impacts",
    "plot_profile_scan",
    "plot_templates",
]

_MAP_EVENTS = 30_000


def plot_templates(binning: Binning, model: Any = None, *, ax: Axes | None = None) -> Figure:
    """Stack the backgrounds, with their simulation and prior errors, under a line for the signal.

    Bins are drawn with equal widths. Floating yields add nothing to the band.
    """
    result, ranges = binning.evaluate(model), bin_ranges(binning.rules)
    edges, is_signal = np.arange(binning.n_bins + 1), result._templates.is_signal
    backgrounds = [at for at in np.argsort(result.yields.sum(axis=0)) if not is_signal[at]]
    errors = _background_errors(result)

    def panel(ax: Axes) -> None:
        stack, handles = np.zeros(binning.n_bins), []
        for at, colour in zip(backgrounds, bin_colours(len(backgrounds)), strict=True):
            top = stack + result.yields[:, at]
            handles.append(
                ax.stairs(top, edges, baseline=stack, fill=True, color=colour, alpha=0.8)
            )
            stack = top
        band: dict[str, Any] = {
            "fill": False,
            "hatch": "/////",
            "linewidth": 0,
            "edgecolor": "0.15",
        }
        handles.append(ax.stairs(stack + errors, edges, baseline=stack - errors, **band))
        handles.append(ax.stairs(result.signal, edges, baseline=None, color="black", linewidth=2))
        names = [*(_text(result.processes[at]) for at in backgrounds), "error", "signal"]
        ax.legend(
            handles[::-1], names[::-1], fontsize="small", ncols=3, loc="upper center", frameon=False
        )
        shown = np.concatenate([stack, result.signal])
        ax.set(yscale="log", ylabel="events", xlim=(0, binning.n_bins))
        least = max(shown[shown > 0].min() / 2, shown.max() * 1e-7)
        ax.set_ylim(least, shown.max() * (shown.max() / least) ** (0.15 + 0.03 * len(names)))
        _label_bins(ax, binning, ranges)

    return draw([panel], ax)


def _background_errors(result: Evaluation) -> Floats:
    engine = Engine(result._templates, as_stated=True, is_additive=True)
    point = engine.initial.copy()
    point[: len(engine.templates.interests)] = 0
    fit = Linearised.of(engine, point)
    priors = np.divide(1, fit.precisions, out=0 * fit.precisions, where=fit.precisions > 0)
    return np.asarray(np.sqrt(fit.simulation + fit.slopes**2 @ priors))


def _label_bins(ax: Axes, binning: Binning, ranges: Mapping[str, slice]) -> None:
    rule, *others = binning.rules.values()
    if others:
        ax.set_xticks(
            [(bins.start + bins.stop) / 2 for bins in ranges.values()], map(_text, ranges)
        )
        ax.tick_params(axis="x", length=0)
        for bins in list(ranges.values())[1:]:
            ax.axvline(bins.start, ymax=0.78, color="black", linewidth=0.8)
    elif axis := rule._axis:
        ticks = np.arange(0, rule.n_bins + 1, 1 + rule.n_bins // 17)
        ax.set_xticks(ticks, edge_texts(axis.edges[ticks]), rotation=45)
        ax.set_xlabel(_text(axis.column))
    else:
        ticks = np.arange(0, rule.n_bins, 1 + rule.n_bins // 17)
        ax.set_xticks(ticks + 0.5, map(str, ticks))
        ax.set_xlabel("bin, by signal over background")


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
    """Rank the ``limit`` nuisances by how far their fitted errors move the signal strength."""
    result = binning.evaluate(model)
    impacts = dict(list(result.impacts.items())[: as_integer(limit, "limit", 1, 1000)])

    def panel(ax: Axes) -> None:
        places, shifts = np.arange(len(impacts)), np.array(list(impacts.values()))
        ax.barh(places, shifts, 0.6, color="tab:blue", label="nuisance up")
        ax.barh(places, -shifts, 0.6, color="lightblue", label="nuisance down")
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_yticks(places, map(_text, impacts))
        ax.set_ylim(len(impacts) - 0.4, -1.0 - 0.05 * len(impacts))
        ax.set_xlabel(rf"shift of $\mu$, whose $\sigma$ is {result.sigma:.3g}")
        ax.legend(ncols=2, loc="upper center", fontsize="small", frameon=False)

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
            labels.append(f"{_text(name)}: [{interval.lower:.2f}, {interval.upper:.2f}]")
        for level in (1, 4):
            ax.axhline(level, color="0.7", linewidth=0.8, zorder=0)
        ax.set(xlabel=r"$\mu$", ylabel=r"$-2\,\Delta \ln L$", ylim=(0, 6))
        ax.legend(lines, labels, loc="upper center", fontsize="small", framealpha=1)

    return draw([panel], ax)


def plot_bin_map(
    binning: Binning,
    model: Model,
    x: str,
    y: str,
    *,
    channel: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Colour a subsample of a model's events by their bins, in the plane of two columns.

    ``channel`` is by default the first.
    """
    if not isinstance(model, Model):
        raise ContractError("a map of the bins needs a Model of events")
    name = next(iter(binning.rules)) if channel is None else channel
    check_known([name], [c for c in binning.rules if c in model.channels], "the plot", "channel")
    rule, bins = binning.rules[name], bin_ranges(binning.rules)[name]
    points = model._points({name: (x, y, *rule.columns)}, _MAP_EVENTS)[name]
    across, up, *_ = points.columns
    labels = bins.start + rule._label(
        EventRows(dict(zip((x, y, *rule.columns), points.columns, strict=True))), None
    )
    # Events often come process by process, and the last would hide the others.
    order = np.random.default_rng(0).permutation(len(labels))

    def panel(ax: Axes) -> None:
        norm = BoundaryNorm(np.arange(bins.start, bins.stop + 1) - 0.5, rule.n_bins)
        colours = colormaps["turbo"].resampled(rule.n_bins)
        dots = ax.scatter(
            across[order],
            up[order],
            3,
            labels[order],
            cmap=colours,
            norm=norm,
            linewidths=0,
            rasterized=True,
        )
        bar = ax.figure.colorbar(
            dots, ax=ax, label="bin", ticks=MaxNLocator(integer=True, min_n_ticks=1)
        )
        bar.minorticks_off()
        ax.set(xlabel=_text(x), ylabel=_text(y))

    return draw([panel], ax)


def _text(name: object) -> str:
    """A user's name as plain text, which matplotlib must not read as mathematics."""
    return str(name).replace("$", r"\$")
