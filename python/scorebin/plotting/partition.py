"""Events coloured by their bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.settings import as_integer
from scorebin._base.types import Floats, Labels
from scorebin._scores.data.criteria import ProfiledDOptimality, column_index
from scorebin._scores.data.sample import ScoreSample, as_sample
from scorebin._scores.measure.frame import Rows
from scorebin._scores.rule.quantizer import Quantizer
from scorebin.errors import ContractError
from scorebin.plotting._panels import AxesArgument, Panel, bin_colours, draw
from scorebin.results import PartitionResult, QuantizerResult

Binning = PartitionResult | QuantizerResult | Quantizer
Columns = int | str | Sequence[int | str] | None

# More points than this only cover one another.
_MAX_POINTS = 20_000
_HISTOGRAM_BARS = 120


@dataclass(frozen=True)
class Labelled:
    """Rows with the labels that a binning gives them."""

    binning: Binning
    sample: ScoreSample
    labels: Labels

    def means(self) -> Floats:
        """Return the mean score of each bin that has weight."""
        rows, scale = Rows.of(self.sample, None), 1 / self.sample.weights.sum()
        _, moments = _core.bin_totals(rows, self.labels, self.binning.n_bins, scale)
        moments = moments[moments[:, -2] > 0]
        return moments[:, :-2] / moments[:, -2:-1]


def plot_partition(
    result: Binning,
    scores: Any = None,
    weights: Any = None,
    *,
    columns: Columns = None,
    ax: AxesArgument = None,
) -> Figure:
    """Plot events coloured by bin: a histogram along one direction, or a scatter along two.

    By default the axes are the fitted coordinates. Of more than two, the plane in which the bins'
    means spread most is shown. Under a profiled criterion the x axis is the efficient score.

    Parameters
    ----------
    result
        A partition, a fitted rule or a loaded rule.
    scores, weights
        The events. A partition takes only the rows that it labels, which are the default.
    columns
        One or two score columns, by index or name, to show instead.
    ax
        The axes to draw on; by default a new figure.
    """
    return draw([partition_panel(label_rows(result, scores, weights), columns)], ax)


def label_rows(result: Binning, scores: Any, weights: Any) -> Labelled:
    """Check the events of a plot, and label them."""
    if isinstance(result, QuantizerResult | Quantizer):
        if scores is None:
            raise ContractError("a rule does not keep its training rows: pass the scores to show")
        sample = as_sample(scores, weights, schema=result.schema)
        return Labelled(result, sample, result.predict_scores(sample.scores))
    if not isinstance(result, PartitionResult):
        raise TypeError(f"result must be a partition or a rule, not {type(result).__name__}")
    if scores is None and weights is None:
        return Labelled(result, result._task.sample, result.labels)
    sample = as_sample(
        result.training_scores if scores is None else scores, weights, schema=result.schema
    )
    if not np.array_equal(sample.scores, result.training_scores):
        raise ContractError("a partition labels only its own rows: omit scores, or plot a rule")
    return Labelled(result, sample, result.labels)


def partition_panel(events: Labelled, columns: Columns) -> Panel:
    """Return the panel of `plot_partition`."""
    means = events.means()
    if columns is None and means.shape[1] == 1:
        columns = 0
    projection, names = (
        _fitted_view(events, means) if columns is None else _raw_view(events, columns)
    )
    if len(names) == 1:
        return partial(_histogram, events, projection[:, 0], names[0])
    return partial(_scatter, events, means, projection, names)


def _column_name(sample: ScoreSample, column: int) -> str:
    return f"column {column}" if sample.schema is None else sample.schema.parameters[column]


def _raw_view(
    events: Labelled, columns: int | str | Sequence[int | str]
) -> tuple[Floats, list[str]]:
    sample = events.sample
    n_columns = sample.scores.shape[1]
    wanted = np.atleast_1d(np.array(columns, dtype=object))
    if len(wanted) not in (1, 2):
        raise ContractError(f"columns must be one or two score columns, not {len(wanted)}")
    chosen = [
        as_integer(column_index(column, sample.schema), "columns", 0, n_columns - 1)
        for column in wanted
    ]
    return np.eye(n_columns)[:, chosen], [f"score of {_column_name(sample, at)}" for at in chosen]


def _fitted_view(events: Labelled, means: Floats) -> tuple[Floats, list[str]]:
    transform, criterion = events.binning.transform, events.binning.criterion
    matrix = transform.matrix
    if not transform.whiten and isinstance(criterion, ProfiledDOptimality):
        matrix = matrix / np.sqrt(transform.retained_eigenvalues)
    # Whitened units follow the total weight, which may be anything.
    sample, matrix = events.sample, matrix / (np.abs(means @ matrix).max() or 1)
    spread = (means - means.mean(axis=0)) @ matrix
    if isinstance(criterion, ProfiledDOptimality):
        column = column_index(criterion.interest[0], sample.schema)
        axis = matrix[column] / np.linalg.norm(matrix[column])
        efficient = matrix @ axis / (matrix[column] @ axis)
        name = f"efficient score of {_column_name(sample, column)}"
        if transform.rank == 1:
            return efficient[:, None], [name]
        others = np.linalg.svd(axis[None])[2][1:].T
        across = matrix @ others @ _widest(spread @ others)[:, 0]
        return np.column_stack([efficient, across]), [name, "widest other direction"]
    if transform.rank <= 2:
        return transform.matrix, [f"fitted coordinate {at + 1}" for at in range(transform.rank)]
    plane = transform.matrix @ _widest(spread)[:, :2]
    return plane, ["widest direction", "second widest direction"]


def _widest(points: Floats) -> Floats:
    """Return the principal axes as columns, the widest first."""
    return np.linalg.eigh(points.T @ points)[1][:, ::-1]


def _histogram(events: Labelled, direction: Floats, name: str, ax: Axes) -> None:
    edges, heights = _shares_by_bar(events, direction)
    bins, bars = np.nonzero(heights)
    left, right, top = edges[bars], edges[bars + 1], heights.cumsum(axis=0)[bins, bars]
    bottom = top - heights[bins, bars]
    corners = np.array([[left, bottom], [left, top], [right, top], [right, bottom]])
    # An artist for each bin would take seconds to lay out.
    boxes = PolyCollection(
        list(corners.transpose(2, 0, 1)),
        facecolors=bin_colours(len(heights))[bins],
        linewidths=0,
        antialiased=False,
    )
    boxes.sticky_edges.y[:] = [0]
    ax.add_collection(boxes)
    ax.autoscale_view()
    ax.set(title=f"{events.binning.n_bins} bins", ylabel="share of the weight")
    ax.set_xlabel(name, parse_math=False)


def _shares_by_bar(events: Labelled, direction: Floats) -> tuple[Floats, Floats]:
    """Return the edges of the bars, and each bin's share of the weight in each bar."""
    weights, n_bins = events.sample.weights, events.binning.n_bins
    positions, has_weight = events.sample.scores @ direction, weights != 0
    low = positions.min(where=has_weight, initial=np.inf)
    high = positions.max(where=has_weight, initial=-np.inf)
    edges = np.histogram_bin_edges([low, high], _HISTOGRAM_BARS)
    positions -= edges[0]
    positions /= edges[1] - edges[0]
    cells = positions.clip(0, _HISTOGRAM_BARS - 1, out=positions).astype(np.intp)
    cells += events.labels * _HISTOGRAM_BARS
    sums = np.bincount(cells, weights, n_bins * _HISTOGRAM_BARS)
    return edges, sums.reshape(n_bins, -1) / sums.sum()


def _scatter(
    events: Labelled, means: Floats, projection: Floats, names: list[str], ax: Axes
) -> None:
    sizes = np.abs(events.sample.weights)
    shown = _thinned(events.labels, np.flatnonzero(sizes))
    areas = np.clip(20_000 / len(shown), 2, 20) * np.clip(
        sizes[shown] / sizes[shown].mean(), 0.3, 4
    )
    colours = bin_colours(events.binning.n_bins)[events.labels[shown]]
    x, y = (events.sample.scores[shown] @ projection).T
    ax.scatter(x, y, s=areas, c=colours, alpha=0.6, linewidths=0, rasterized=True)
    x, y = (means @ projection).T
    ax.scatter(x, y, marker="x", color="black", label="bin means")
    ax.set_title(f"{events.binning.n_bins} bins")
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    ax.legend(loc="upper right")


def _thinned(labels: Labels, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Draw about `_MAX_POINTS` rows at random, keeping enough of a rare bin for it to show."""
    counts = np.bincount(labels[rows])
    floor = _MAX_POINTS / (10 * len(counts))
    kept = np.maximum(_MAX_POINTS / len(rows), floor / np.maximum(counts, 1))
    random = np.random.default_rng(0)
    return random.permutation(rows[random.random(len(rows)) < kept[labels[rows]]])
