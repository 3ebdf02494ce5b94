"""How far the labels of a partition are from a nearest-mean rule."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin._binned import Binned
from scorebin._task import Task
from scorebin._types import Floats, Labels
from scorebin._value import Value

_CHUNK_ENTRIES = 1 << 17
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
        Counted over distinct rows of positive weight that are not alone in their bin.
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


class _Moves(NamedTuple):
    """Some rows, a column for each destination; weights are shares of the total."""

    offsets: Floats
    source: Labels
    weight: Floats
    own_weight: Floats
    is_allowed: NDArray[np.bool_]

    def distances(self, metric: Floats) -> tuple[Floats, Floats]:
        """Return the squared distances from the rows' own means, and from every mean."""
        flat = self.offsets.reshape(-1, len(metric))
        every = np.einsum("ij,ij->i", flat @ metric, flat).reshape(len(self.offsets), -1)
        return np.take_along_axis(every, self.source[:, None], axis=1), every


def _distinct_rows(task: Task, labels: Labels) -> tuple[Floats, Floats]:
    """Return the distinct rows, each with its label as a last column, and their summed weights."""
    labelled, weights = np.column_stack([task.rows.scores, labels]), task.sample.weights
    # Comparing whole rows is slow, and only those that tie in the first column need it.
    values, counts = np.unique(labelled[:, 0], return_counts=True)
    is_tied = np.isin(labelled[:, 0], values[counts > 1])
    merged, places = np.unique(labelled[is_tied], axis=0, return_inverse=True)
    summed = np.bincount(places.ravel(), weights[is_tied])
    return np.concatenate([labelled[~is_tied], merged]), np.concatenate([weights[~is_tied], summed])


def _moves(task: Task, binned: Binned, labels: Labels) -> Iterator[_Moves]:
    atoms, weights = _distinct_rows(task, labels)
    atoms, weights = atoms[weights > 0], weights[weights > 0, None] / task.frame.total_weight
    sources = atoms[:, -1].astype(np.int32)
    can_leave = np.bincount(sources)[sources] > 1
    means = binned.means @ task.frame.matrix
    size = max(1, _CHUNK_ENTRIES // means.size)
    for start in range(0, len(atoms), size):
        chunk = slice(start, start + size)
        source, own_weight = sources[chunk], binned.shares[sources[chunk], None]
        is_allowed = can_leave[chunk, None] & (own_weight > weights[chunk])
        yield _Moves(
            offsets=(atoms[chunk, :-1] @ task.frame.matrix)[:, None] - means,
            source=source,
            weight=weights[chunk],
            own_weight=own_weight,
            is_allowed=is_allowed & (source[:, None] != np.arange(task.n_bins)),
        )


def measure_geometry(
    task: Task, binned: Binned, labels: Labels, metric: Floats, tolerance: float
) -> GeometryReport:
    """Compare every row with every bin; ``metric`` is in the frame's coordinates."""
    means, shares = binned.means @ task.frame.matrix, binned.shares
    separations = np.array([(((means - mean) @ metric) * (means - mean)).sum(1) for mean in means])
    excess = separations - 1 / shares - 1 / shares[:, None]
    is_pair = ~np.eye(task.n_bins, dtype=bool)
    worst, guaranteed, largest, n_violating, n_evaluated = -math.inf, 0.0, 0.0, 0, 0
    for moves in _moves(task, binned, labels):
        own, every = moves.distances(metric)
        worst = (own - every).max(initial=worst, where=is_pair[moves.source])
        row, to = np.nonzero(moves.is_allowed & (own >= every))
        weight, own_weight = moves.weight[row, 0], moves.own_weight[row, 0]
        alpha = weight * own_weight / (own_weight - weight)
        beta = weight * shares[to] / (shares[to] + weight)
        leaving, joining, apart = own[row, 0], every[row, to], separations[moves.source[row], to]
        coupling = leaving * joining - ((leaving + joining - apart) / 2) ** 2
        change = alpha * leaving - beta * joining - alpha * beta * coupling
        guaranteed = np.log1p(alpha * beta * apart**2 / 4).max(initial=guaranteed)
        largest = np.log1p(change).max(initial=largest)
        n_violating += len(row)
        n_evaluated += int(moves.is_allowed.sum())
    total = task.frame.total_weight
    return GeometryReport(
        maximum_voronoi_violation=float(worst) / total,
        guaranteed_violation_gain=float(guaranteed),
        maximum_violation_gain=float(largest),
        maximum_separation_residual=float(excess.max(initial=-math.inf, where=is_pair)) / total,
        violating_moves=n_violating,
        evaluated_moves=n_evaluated,
        voronoi_consistent=bool(largest <= max(tolerance, task.frame.rounding)),
        separation_certified=bool((excess <= _ROUNDING * separations).all()),
        gain_tolerance=tolerance,
    )


def measure_profiled_geometry(
    task: Task, binned: Binned, labels: Labels, metric: Floats
) -> ProfiledGeometryReport:
    """Compare every row with every bin; ``metric`` is in the frame's coordinates."""
    inverse = np.linalg.pinv(binned.root.T @ binned.root, hermitian=True).astype(np.float64)
    worst, loosest, residual, n_violating, n_evaluated = 0.0, 0.0, -math.inf, 0, 0
    for moves in _moves(task, binned, labels):
        own, every = moves.distances(metric)
        violations = (own - every)[moves.is_allowed]
        leverage = moves.weight * moves.distances(inverse)[0]
        bounds = (leverage * (1 / moves.own_weight + 1 / binned.shares))[moves.is_allowed]
        worst, loosest = violations.max(initial=worst), bounds.max(initial=loosest)
        residual = (np.maximum(violations, 0) - bounds).max(initial=residual)
        n_violating += int((violations > 0).sum())
        n_evaluated += len(violations)
    total = task.frame.total_weight
    matrix = task.frame.matrix / math.sqrt(total)
    return ProfiledGeometryReport(
        metric=matrix @ metric @ matrix.T,
        maximum_positive_violation=float(worst) / total,
        maximum_theoretical_bound=float(loosest) / total,
        maximum_bound_residual=float(residual) / total,
        violating_moves=n_violating,
        evaluated_moves=n_evaluated,
        bound_certified=bool(residual <= _ROUNDING),
    )
