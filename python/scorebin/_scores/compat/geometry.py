"""How far the labels of a partition are from a nearest-mean rule."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.task import Task

_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class GeometryReport(Value):
    """Whether plain-D labels are nearest-mean in the metric ``inv(I)``.

    A move is *violating* if its destination's mean is no farther from the row than its own.

    Attributes
    ----------
    maximum_voronoi_violation
        The most by which a row's own squared distance exceeds that to another bin.
    guaranteed_violation_gain, maximum_violation_gain
        Over violating moves, the largest lower bound ``log(1 + alpha beta q**2 / 4)`` on the gain,
        where ``q`` separates the two means, and the largest exact gain. Zero if there is none.
    maximum_separation_residual, separation_certified
        The largest ``q - 1 / W_a - 1 / W_b``, which only rounding can make positive.
    violating_moves, evaluated_moves
        Counted over distinct rows with weight that are not alone in their bin. A negative row
        moves together with its neighbours in its bin.
    voronoi_consistent
        Whether no violating move gains more than ``gain_tolerance``.
    """

    maximum_voronoi_violation: float
    guaranteed_violation_gain: float
    maximum_violation_gain: float
    maximum_separation_residual: float
    violating_moves: int
    evaluated_moves: int
    voronoi_consistent: bool
    separation_certified: bool
    gain_tolerance: float


@dataclass(frozen=True, repr=False, eq=False)
class ProfiledGeometryReport(Value):
    """How far profiled labels are from nearest-mean in their efficient metric.

    Attributes
    ----------
    metric
        ``inv(I)`` less the padded inverse of its nuisance block, on the scores' own columns.
    maximum_positive_violation
        The most by which a row's own squared distance exceeds that to another bin, or zero.
    maximum_theoretical_bound
        The largest violation that stability allows, ``w q (1 / W_a + 1 / W_b)``, where ``q`` is
        the row's squared distance from its mean in ``inv(I)``.
    maximum_bound_residual, bound_certified
        The most by which a violation exceeds its bound, and whether none does.
    violating_moves, evaluated_moves
        As in `GeometryReport`.
    """

    metric: Floats
    maximum_positive_violation: float
    maximum_theoretical_bound: float
    maximum_bound_residual: float
    violating_moves: int
    evaluated_moves: int
    bound_certified: bool


class _Measured(NamedTuple):
    """The core's `Geometry`, with weights as shares of the total."""

    violation: float
    move_violation: float
    gain: float
    guaranteed_gain: float
    allowance: float
    excess: float
    n_moves: int
    n_violating: int
    n_tied: int


def measure_geometry(
    task: Task, binned: Binned, labels: Labels, tolerance: float
) -> GeometryReport:
    """Compare every row with every bin."""
    found, total = _Measured(*_core.geometry(task, labels)), task.frame.total_weight
    centres, shares = binned.means @ binned.metric_root, binned.shares
    separations = np.array([((centres - centre) ** 2).sum(axis=1) for centre in centres])
    excess = separations - 1 / shares - 1 / shares[:, None]
    is_pair = ~np.eye(task.n_bins, dtype=bool)
    return GeometryReport(
        maximum_voronoi_violation=found.violation / total,
        guaranteed_violation_gain=found.guaranteed_gain,
        maximum_violation_gain=found.gain,
        maximum_separation_residual=float(excess.max(initial=-math.inf, where=is_pair)) / total,
        violating_moves=found.n_violating,
        evaluated_moves=found.n_moves,
        voronoi_consistent=found.gain <= max(tolerance, task.frame.rounding),
        separation_certified=bool((excess <= _ROUNDING * separations).all()),
        gain_tolerance=tolerance,
    )


def measure_profiled_geometry(task: Task, binned: Binned, labels: Labels) -> ProfiledGeometryReport:
    """Compare every row with every bin."""
    found, total = _Measured(*_core.geometry(task, labels)), task.frame.total_weight
    with np.errstate(over="ignore", invalid="ignore"):  # As the information may, in extreme units.
        root = binned.metric_root / math.sqrt(total)
        metric = root @ root.T
    return ProfiledGeometryReport(
        metric=metric,
        maximum_positive_violation=found.move_violation / total,
        maximum_theoretical_bound=found.allowance / total,
        maximum_bound_residual=found.excess / total,
        violating_moves=found.n_violating - found.n_tied,
        evaluated_moves=found.n_moves,
        bound_certified=found.excess <= _ROUNDING,
    )
