"""Grouping events: by class, and into bins of a nuisance."""

import numbers

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scorebin._base.edges import as_inner_edges
from scorebin._base.input import as_vector
from scorebin._base.settings import as_bin_count
from scorebin._base.types import Floats
from scorebin.errors import ContractError


def as_binary(values: ArrayLike, name: str, length: int | None, meaning: str) -> NDArray[np.bool_]:
    """Check a vector of zeros and ones."""
    vector = as_vector(values, name, length)
    wrong = np.flatnonzero((vector != 0) & (vector != 1))
    if wrong.size:
        raise ContractError(f"{name} must be {meaning}, but row {wrong[0]} is {vector[wrong[0]]:g}")
    return np.asarray(vector == 1)


def signal_mask(labels: ArrayLike, weights: Floats) -> NDArray[np.bool_]:
    """Check class labels, and that each class has a positive net weight."""
    is_signal = as_binary(labels, "labels", len(weights), "1 for signal or 0 for background")
    for name, rows in (("signal", is_signal), ("background", ~is_signal)):
        if weights.compress(rows).sum() <= 0:
            raise ContractError(f"the {name} has no events, or no positive net weight")
    return is_signal


def as_bins(bins: int | ArrayLike) -> int | Floats:
    """Check a number of bins or their edges. Of the edges, return the inner ones."""
    is_count = isinstance(bins, numbers.Number)
    return as_bin_count(bins) if is_count else as_inner_edges(bins, "bins")


def equal_weight_edges(values: Floats, weights: Floats, n_bins: int) -> Floats:
    """The inner edges of at most ``n_bins`` bins of similar weight.

    Equal values share a bin, and every bin has a positive net weight even if some are negative.
    """
    order = np.argsort(values)
    ordered = values[order]
    cumulative = np.cumsum(weights[order])
    total = cumulative[-1]
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    below = cumulative[starts - 1] / total
    # Cutting only where the cumulative weight sets a record keeps every bin positive.
    rounding = 1e-12
    record = np.maximum.accumulate(np.r_[0.0, below])[:-1]
    usable = (below > record + rounding) & (below < 1 - rounding)
    starts, below = starts[usable], below[usable]
    if len(starts) >= n_bins:
        targets = np.arange(1, n_bins) / n_bins - rounding
        starts = starts[np.unique(np.searchsorted((below[1:] + below[:-1]) / 2, targets))]
    return np.asarray(ordered[starts])
