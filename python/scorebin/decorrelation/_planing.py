"""Planing: reweighting the background until a variable no longer tells it from the signal."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scorebin._base.arrays import check_same_rows
from scorebin._base.edges import bin_of
from scorebin._base.input import as_vector, as_weights
from scorebin._base.types import Floats
from scorebin.decorrelation._groups import as_bins, equal_weight_edges, signal_mask
from scorebin.errors import ContractError


def planing_weights(
    nuisance: ArrayLike,
    labels: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    bins: int | ArrayLike = 100,
) -> Floats:
    """Training weights that give the background the signal's distribution of a nuisance.

    Each background weight is multiplied by the ratio of the two normalised histograms in its bin.
    The signal's weights and each class's total stay as they are.

    Parameters
    ----------
    nuisance
        The variable to plane away, one value for each event.
    labels
        1 for signal, 0 for background.
    weights
        Event weights. Negative ones enter the histograms as they are and keep their sign.
    bins
        The bin edges, or the largest number of bins. A number puts edges at the quantiles of both
        classes, and merges bins until each holds some of both.

    Returns
    -------
    numpy.ndarray
        The weight of each event, to be used in place of ``weights``.
    """
    check_same_rows({"nuisance": nuisance, "labels": labels, "weights": weights})
    values = as_vector(nuisance, "nuisance")
    given = as_weights(weights, len(values))
    event_weights = np.ones(len(values)) if given is None else given
    is_signal = signal_mask(labels, event_weights)
    edges = as_bins(bins)
    if isinstance(edges, int):
        edges = _shared_edges(values, event_weights, is_signal, edges)
    n_bins = len(edges) + 1
    index = bin_of(values, edges)
    sums = np.bincount(index + n_bins * is_signal, event_weights, 2 * n_bins).reshape(2, n_bins)
    background, signal = sums / sums.sum(axis=1, keepdims=True)
    impossible = np.flatnonzero((signal < 0) | (background < 0) | (signal > 0) & (background == 0))
    if impossible.size:
        raise ContractError(
            f"bin {impossible[0]} has a negative net weight, or signal without background, so no "
            "reweighting can match the classes there: widen it, or give bins as a number"
        )
    ratio = np.divide(signal, background, out=np.zeros(n_bins), where=background > 0)
    return np.where(is_signal, event_weights, event_weights * ratio[index])


def _shared_edges(
    values: Floats, weights: Floats, is_signal: NDArray[np.bool_], n_bins: int
) -> Floats:
    """Both classes' quantiles, thinned until each class has a positive weight in every bin."""
    classes = [(values.compress(rows), weights.compress(rows)) for rows in (is_signal, ~is_signal)]
    signal, background = classes
    edges = np.union1d(
        equal_weight_edges(*signal, n_bins // 2 + 1),
        equal_weight_edges(*background, (n_bins + 1) // 2),
    )
    for own_values, own_weights in classes:
        lower_edges = np.r_[-np.inf, edges]
        sums = np.bincount(bin_of(own_values, edges), own_weights, len(lower_edges))
        edges = equal_weight_edges(lower_edges, np.asarray(sums, np.float64), len(lower_edges))
    return edges
