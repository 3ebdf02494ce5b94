"""Bins of one variable, given by their edges."""

from typing import Any

import numpy as np

from scorebin import _core
from scorebin._base.arrays import real_array
from scorebin._base.settings import as_bin_count
from scorebin._base.types import Floats, Labels
from scorebin.errors import ContractError


def as_inner_edges(values: Any, name: str) -> Floats:
    """Check bin edges, whose ends may be infinite, and return those between bins."""
    edges = real_array(values, name)[0].astype(np.float64)
    if edges.ndim != 1 or len(edges) < 2 or not np.all(edges[1:] > edges[:-1]):
        raise ContractError(f"{name} must be a list of at least two strictly increasing edges")
    as_bin_count(len(edges) - 1)
    return edges[1:-1]


def bin_of(values: Floats, inner_edges: Floats) -> Labels:
    """A bin holds its lower edge; values outside the edges join the outer bins."""
    return _core.locate_cells(values, inner_edges)
