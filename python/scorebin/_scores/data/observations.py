"""Events before they have scores: a table of observables, or a quadrature grid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorebin._base.arrays import check_same_rows, named_columns, snapshot
from scorebin._base.input import MAX_ROWS, as_table, as_vector, as_weights, require
from scorebin._base.settings import as_callable, as_integer
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.errors import ContractError

MAX_QUADRATURE_ORDER = 4096


@dataclass(frozen=True, repr=False, init=False, eq=False)
class ObservationSample(Value):
    """A weighted table of observables, which a provider turns into scores.

    Parameters
    ----------
    observations
        An array of shape [N, D], a data frame or a dict of columns. Providers get it as an array,
        of float32 if all of it was, and else of float64.
    weights
        As in `ScoreSample`.

    Attributes
    ----------
    variables
        The column names of a frame, or None.
    """

    observations: NDArray[np.floating[Any]]
    weights: Floats
    variables: tuple[str, ...] | None = field(init=False)

    def __init__(self, observations: Any, weights: Any = None) -> None:
        check_same_rows({"observations": observations, "weights": weights})
        values, names, _ = as_table(observations, "observations")
        given = as_weights(weights, len(values))
        # A network trained in float32 takes nothing else.
        columns = (named_columns(observations, "observations") or {0: observations}).values()
        is_single = all("float32" in str(getattr(one, "dtype", "")).lower() for one in columns)
        self._set(
            observations=values.astype(np.float32 if is_single else np.float64),
            weights=np.ones(len(values)) if given is None else snapshot(given),
            variables=names,
        )

    def _summary(self) -> dict[str, object]:
        n_rows, n_columns = self.observations.shape
        return {"n_rows": n_rows, "n_columns": n_columns, "variables": self.variables}


@dataclass(frozen=True, repr=False)
class GaussLegendreConfig(Value):
    """A tensor grid of Gauss-Legendre nodes.

    Parameters
    ----------
    order
        The number of nodes along each axis, from 2 to 4,096.
    max_points
        Refuse a grid with more points than this.
    """

    order: int = 16
    max_points: int = 1_000_000

    def __post_init__(self) -> None:
        self._set(
            order=as_integer(self.order, "order", 2, MAX_QUADRATURE_ORDER),
            max_points=as_integer(self.max_points, "max_points", 1, MAX_ROWS),
        )


@dataclass(frozen=True, repr=False, init=False, eq=False)
class IntegrationSource(Value):
    """A density on a box, integrated by quadrature instead of being sampled.

    Parameters
    ----------
    bounds
        The lower and upper end of each axis, of shape [D, 2].
    density
        Maps points of shape [N, D] to N non-negative values.
    quadrature
        The grid; by default 16 nodes along each axis.
    """

    bounds: Floats
    density: Callable[[Floats], Any]
    quadrature: GaussLegendreConfig

    def __init__(
        self,
        bounds: Any,
        *,
        density: Callable[[Floats], Any],
        quadrature: GaussLegendreConfig | None = None,
    ) -> None:
        box = as_table(bounds, "bounds").values
        # A dict is read as columns, which would transpose a pair for each of two named axes.
        if isinstance(bounds, Mapping) or box.shape[1] != 2:
            raise ContractError("bounds must list a (lower, upper) pair for each axis: [[0, 1]]")
        require(box[:, 0] < box[:, 1], "each upper bound must be above its lower bound")
        if not isinstance(quadrature, GaussLegendreConfig | None):
            raise TypeError("quadrature must be a GaussLegendreConfig")
        self._set(
            bounds=snapshot(box),
            density=as_callable(density, "density"),
            quadrature=quadrature or GaussLegendreConfig(),
        )

    def materialize(self) -> ObservationSample:
        """Return the grid's points, each weighted by its density and its share of the volume."""
        from scipy.special import roots_legendre

        order, n_axes = self.quadrature.order, len(self.bounds)
        if order**n_axes > self.quadrature.max_points:
            raise ContractError(
                f"the grid would have {order}**{n_axes} points, more than "
                f"max_points={self.quadrature.max_points:,}: lower the order, or use a sample"
            )
        nodes, shares = roots_legendre(order)
        half_widths = np.diff(self.bounds) / 2
        axes = self.bounds.mean(axis=1, keepdims=True) + half_widths * nodes
        points = np.stack(np.meshgrid(*axes, indexing="ij", copy=False), axis=-1).reshape(
            -1, n_axes
        )
        volumes = reduce(np.multiply.outer, half_widths * shares).ravel()
        density = as_vector(self.density(points.copy()), "the density", len(points))
        require(density >= 0, "the density must not be negative")
        return ObservationSample(points, volumes * density)
