"""The templates of each channel, and their variations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from scorebin._base.types import Floats
from scorebin.analysis._binning import Binning
from scorebin.analysis._evaluation import Evaluation
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._rules.base import bin_ranges
from scorebin.analysis.plotting._axes import drawn_edges, label_axis, plain
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Linearised
from scorebin.likelihood._templates import Templates
from scorebin.plotting._panels import draw

# Petroff's colours, which the colour-blind can tell apart (arXiv:2107.02270).
_COLOURS = ["#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70"]
_BAND: dict[str, Any] = {"fill": False, "hatch": "/////", "linewidth": 0, "edgecolor": "0.25"}
_COLUMNS = 3


class _Stack(NamedTuple):
    backgrounds: dict[str, Floats]
    """The smallest first."""
    errors: Floats
    signals: dict[str, Floats]
    observed: Floats | None
    prediction: Floats
    """With the signal, unless that is one of several hypotheses."""

    @classmethod
    def of(cls, result: Evaluation, observed: Floats | None) -> "_Stack":
        templates, yields = result._templates, result.yields
        engine = Engine(templates, as_stated=True, is_additive=True)
        point = engine.initial.copy()
        point[: len(templates.interests)] = 0
        fit = Linearised.of(engine, point)
        priors = np.divide(1, fit.precisions, out=0 * fit.precisions, where=fit.precisions > 0)
        shares = (yields / np.maximum(result.background, 1e-300)[:, None]).max(axis=0)
        order = [
            at for at in np.argsort(shares) if not templates.is_signal[at] and yields[:, at].any()
        ]
        small = order[: len(order) - len(_COLOURS) + 1] if len(order) > len(_COLOURS) else []
        backgrounds = {f"{len(small)} others": yields[:, small].sum(axis=1)} if small else {}
        backgrounds |= {result.processes[at]: yields[:, at] for at in order[len(small) :]}
        signals = {
            name
            if len(templates.interests) > 1 or templates.parameters[at].is_coupling
            else "signal": fit.slopes[:, at]
            for at, name in enumerate(templates.interests)
        }
        return cls(
            backgrounds,
            np.sqrt(fit.simulation + fit.slopes**2 @ priors),
            signals,
            observed,
            result.background + result.signal * (not templates.family),
        )

    def background(self, bins: slice) -> Floats:
        return np.asarray(np.sum(list(self.backgrounds.values()), axis=0)[bins])

    def draw(self, ax: Axes, bins: slice, edges: Floats) -> dict[str, Any]:
        """Return the legend's handles."""
        layers, total = [own[bins] for own in self.backgrounds.values()], self.background(bins)
        style: dict[str, Any] = {"bins": edges, "ax": ax, "flow": "none", "yerr": False}
        filled = mplhep.histplot(
            layers, stack=True, histtype="fill", color=_COLOURS[: len(layers)][::-1], **style
        )
        handles: dict[str, Any] = {}
        for at, (name, own) in enumerate(self.signals.items()):
            handles[name] = ax.stairs(own[bins], edges, baseline=None, **_line(at))
        if self.observed is not None:
            handles["data"] = _points(ax, edges, self.observed[bins], 1.0)
        colours = _COLOURS[: len(filled)]
        handles |= {
            name: Patch(color=c)
            for name, c in zip(reversed(self.backgrounds), colours, strict=True)
        }
        handles["error"] = ax.stairs(
            total + self.errors[bins], edges, baseline=total - self.errors[bins], **_BAND
        )
        # Every process shows where it is largest, and the total everywhere.
        peaks = np.array(
            [own.max() for own in (*layers, *(one[bins] for one in self.signals.values()))]
        )
        shown = np.concatenate(
            [
                peaks,
                total,
                np.max(list(self.signals.values()), axis=0)[bins].clip(peaks.max() / 1e5),
            ]
        )
        top = max(shown.max(), 1e-300)
        ax.set(
            yscale="log",
            ylabel="events",
            ylim=(max(shown[shown > 0].min(initial=top) / 3, 1e-8 * top), 3 * top),
        )
        return handles

    def draw_ratio(self, ax: Axes, bins: slice, edges: Floats) -> None:
        total = self.background(bins) if self.observed is None else self.prediction[bins]
        total = np.where(total > 0, total, np.nan)
        if self.observed is None:
            for at, own in enumerate(self.signals.values()):
                ax.stairs(own[bins] / total, edges, baseline=None, **_line(at))
        else:
            errors = self.errors[bins] / total
            ax.stairs(1 + errors, edges, baseline=1 - errors, **_BAND)
            _points(ax, edges, self.observed[bins], total)
        ax.set_ylabel("S / B" if self.observed is None else "data / pred.")


def _line(at: int) -> dict[str, Any]:
    colour = ("black", "magenta", "darkgreen", "navy")[at % 4]
    return {"color": colour, "linewidth": 1.8, "linestyle": ("-", "--", ":")[at // 4 % 3]}


def _points(ax: Axes, edges: Floats, counts: Floats, scale: Floats | float) -> Any:
    middles = (edges[1:] + edges[:-1]) / 2
    return ax.errorbar(middles, counts / scale, np.sqrt(counts) / scale, fmt="ko", markersize=4)


def plot_templates(
    binning: Binning,
    model: Any = None,
    *,
    observed: Any = None,
    units: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Stack each channel's backgrounds under a line for each signal, above the ratio of the two.

    The band holds the simulation's error and the constrained nuisances, before any fit.

    Parameters
    ----------
    binning, model
        As in `Binning.evaluate`.
    observed
        Data as in `Binning.to_pyhf`, or True for the model's own. The ratio then is theirs.
    units
        The units of observables, such as ``{"mass": "GeV"}``.
    ax
        One axes for all channels, side by side and without the ratio.
    """
    result, ranges = binning.evaluate(model), bin_ranges(binning.rules)
    counts = None
    if observed is True:
        counts = result.likelihood().observed
    elif observed is not None and observed is not False:
        counts = binning._with_data(binning._source(model), observed).observed
    stack = _Stack.of(result, counts)
    if ax is not None:
        return draw([lambda ax: _side_by_side(ax, stack, binning, units)], ax)
    n_columns = min(len(ranges), _COLUMNS)
    n_rows = -(-len(ranges) // n_columns)
    figure = plt.figure(figsize=(4.6 * n_columns + 2, 4.4 * n_rows), layout="constrained")
    grid = figure.add_gridspec(2 * n_rows, n_columns, height_ratios=[3, 1] * n_rows)
    for at, (name, rule) in enumerate(binning.rules.items()):
        upper = figure.add_subplot(grid[at // n_columns * 2, at % n_columns])
        lower = figure.add_subplot(grid[at // n_columns * 2 + 1, at % n_columns], sharex=upper)
        handles = stack.draw(upper, ranges[name], drawn_edges(rule))
        stack.draw_ratio(lower, ranges[name], drawn_edges(rule))
        upper.tick_params(labelbottom=False)
        upper.set_title(plain(name) * (len(ranges) > 1), fontsize="medium")
        label_axis(lower, rule, units)
    figure.legend(handles.values(), map(plain, handles), loc="outside right upper", frameon=False)
    return figure


def _side_by_side(
    ax: Axes, stack: _Stack, binning: Binning, units: Mapping[str, str] | None
) -> None:
    (rule, *others), ranges = binning.rules.values(), bin_ranges(binning.rules)
    handles = stack.draw(
        ax, slice(None), np.arange(binning.n_bins + 1.0) if others else drawn_edges(rule)
    )
    low, high = ax.get_ylim()
    ax.set_ylim(low, high * (high / low) ** (0.04 * len(handles)))
    ax.legend(
        handles.values(),
        map(plain, handles),
        fontsize="small",
        ncols=3,
        loc="upper center",
        frameon=False,
    )
    if not others:
        return label_axis(ax, rule, units)
    ax.set_xlim(0, binning.n_bins)
    ax.set_xticks(
        [(own.start + own.stop) / 2 for own in ranges.values()],
        map(plain, ranges),
        rotation=20,
        ha="right",
    )
    ax.vlines([own.start for own in ranges.values()], low, high, color="black", linewidth=0.8)
    return None


def plot_variation(binning: Binning, model: Any, name: str, *, ax: Axes | None = None) -> Figure:
    """Draw a variation's relative change of each bin: raw as points, and as it is fitted."""
    source = binning._source(model)
    check_known([name], source.parameters, "the plot", "parameter")
    versions = [
        one._tally(binning.rules).templates for one in (source._with_smoothing(False), source)
    ]
    return draw([lambda ax: draw_variation(ax, versions, name)], ax)


def draw_variation(ax: Axes, versions: list[Templates], name: str) -> None:
    """``versions`` are the raw templates and those of the fit."""
    edges = np.arange(versions[0].n_bins + 1.0)
    for templates, is_raw in zip(versions, (True, False), strict=True):
        changes, totals = np.zeros((2, templates.n_bins)), templates.yields.sum(axis=1)
        for channel, bins in templates.ranges():
            ax.axvline(bins.start, color="0.8", linewidth=0.8)
            for sample in channel.samples:
                for at, *sides in sample.sides():
                    changes[:, bins] += (np.array(sides) - sample.yields) * (
                        templates.parameters[at].name == name
                    )
        for side, colour, own in zip(
            ("down", "up"),
            _COLOURS[::2],
            100 * changes / np.where(totals > 0, totals, np.nan),
            strict=False,
        ):
            if is_raw:
                ax.plot(edges[1:] - 0.5, own, "o", color=colour, markersize=4, label=f"{side}, raw")
            else:
                ax.stairs(
                    own, edges, baseline=None, color=colour, linewidth=1.6, label=f"{side}, fitted"
                )
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(title=plain(name), xlabel="bin", ylabel="change of the total [%]", xlim=edges[[0, -1]])
    ax.legend(fontsize="small", ncols=2)
