"""The regions of the bins in the plane of two observables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter

from scorebin.analysis._binning import Binning
from scorebin.analysis._model.binned import BinnedModel
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._model.events import Model
from scorebin.analysis._rules.base import bin_ranges
from scorebin.analysis._tables.rows import EventRows
from scorebin.analysis.plotting._axes import titled
from scorebin.errors import ContractError
from scorebin.plotting._panels import draw

_EVENTS, _PIXELS = 60_000, 240


def plot_bin_map(
    binning: Binning,
    model: Any,
    x: str,
    y: str,
    *,
    channel: str | None = None,
    units: Mapping[str, str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the bins of a channel, by default the first, as regions in the plane of two columns.

    If the rule reads further columns, a place shows the commonest bin of the events near it.
    """
    source = binning._source(model)
    name = next(iter(binning.rules)) if channel is None else channel
    check_known([name], [c for c in binning.rules if c in source.channels], "the plot", "channel")
    rule, first, columns = binning.rules[name], bin_ranges(binning.rules)[name].start, (x, y)
    if isinstance(source, Model):
        columns = (*columns, *rule.columns)  # type: ignore[assignment]
        values = source._samples.points({name: columns}, _EVENTS)[name].columns
        ends = [np.quantile(own, [1e-3, 1 - 1e-3]) for own in values[:2]]
    elif isinstance(source, BinnedModel) and {
        a.name for a in source._axes[name] if not a.is_discrete
    } == {x, y}:
        marks = {axis.name: np.asarray(axis.marks) for axis in source._axes[name]}
        ends = [marks[column][[0, -1]] for column in columns]
    else:
        raise ContractError("a map of the bins needs events, or histograms with these two axes")
    edges = [np.linspace(low, high if high > low else low + 1, _PIXELS + 1) for low, high in ends]
    across, up = np.meshgrid(*((own[1:] + own[:-1]) / 2 for own in edges), indexing="ij")
    if set(rule.columns) <= {x, y}:
        labels = rule._label(EventRows({x: across.ravel(), y: up.ravel()}), None)
        bins = labels.reshape(across.shape).astype(float)
    else:
        labels = rule._label(EventRows(dict(zip(columns, values, strict=True))), None)
        counts = np.histogramdd(
            np.column_stack([labels, *values[:2]]), [np.arange(rule.n_bins + 1), *edges]
        )[0]
        votes = gaussian_filter(counts, (0, 5, 5))
        bins = np.where(votes.sum(axis=0) > 0.01, votes.argmax(axis=0), np.nan)

    def panel(ax: Axes) -> None:
        norm = BoundaryNorm(np.arange(rule.n_bins + 1) + first - 0.5, rule.n_bins)
        colours = colormaps["viridis"].resampled(rule.n_bins)
        mesh = ax.pcolormesh(*edges, (bins + first).T, cmap=colours, norm=norm, rasterized=True)
        for at in np.unique(bins[~np.isnan(bins)])[1:]:
            inside = np.ma.masked_where(np.isnan(bins), bins == at)
            ax.contour(across, up, inside, [0.5], colors="white", linewidths=0.8)
        bar = ax.figure.colorbar(
            mesh, ax=ax, label="bin", ticks=MaxNLocator(integer=True, min_n_ticks=1)
        )
        bar.minorticks_off()
        ax.set(xlabel=titled(x, units), ylabel=titled(y, units))

    return draw([panel], ax)
