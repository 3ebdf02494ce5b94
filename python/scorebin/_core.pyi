from collections.abc import Sequence
from typing import Any, Self, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats, Indices, Labels, Mask
from scorebin._scores.data.config import KMeansConfig, SoftVoronoiConfig
from scorebin._scores.fit.partition import SearchSettings
from scorebin._scores.measure.frame import Rows
from scorebin._scores.measure.task import Task
from scorebin.analysis._rules.scores import Features
from scorebin.certify import CertificationConfig
from scorebin.likelihood._engine import CoreSample, Data

__version__: str
VECTOR_BITS: int

def set_inline(is_inline: bool) -> bool: ...
def set_threads(n_threads: int | None) -> None: ...
def default_threads() -> int: ...
def pack(blocks: Sequence[NDArray[Any]], n_threads: int | None) -> Floats: ...
def first_non_finite(values: NDArray[Any]) -> int | None: ...
def distance_correlation(
    x: Floats, y: Floats, weights: Floats | None, by_x: bool, by_y: bool, n_threads: int | None
) -> tuple[float, Floats | None, Floats | None]: ...

@type_check_only
class FrameFields(TypedDict):
    matrix: Floats
    loadings: Floats
    n_nuisance: int
    prior_root: Floats
    total_weight: float
    has_negative_weights: bool

@type_check_only
class History(TypedDict):
    centres: list[Floats]
    bin_weights: list[list[float]]
    values: list[float]

@type_check_only
class Solved(TypedDict):
    labels: Labels
    metric: Floats
    history: History
    moves: int
    scans: int
    lloyd_steps_tried: int
    lloyd_steps_kept: int
    is_stable: bool
    best_gain: float
    ceiling: float | None

@type_check_only
class Bounded(TypedDict):
    labels: Labels
    value: float
    directions: list[list[float]]

@type_check_only
class Certified(TypedDict):
    labels: Labels
    is_improved: bool
    ceiling: float | None
    nodes: int

@type_check_only
class Annealed(TypedDict):
    history: History
    steps: list[int]
    temperatures: list[float]
    gradient_norms: list[float]

def frame(
    rows: Rows, interest: Sequence[int], prior: Floats | None, rank_rtol: float
) -> FrameFields: ...
def bin_totals(
    rows: Rows, labels: Labels, n_bins: int, scale: float
) -> tuple[NDArray[np.int64], Floats]: ...
def fingerprint(rows: Rows) -> int: ...
def count_distinct(rows: Rows, enough: int) -> int: ...
def predict(
    blocks: Sequence[NDArray[Any]],
    n_threads: int | None,
    matrix: Floats,
    centres: Floats,
    metric: Floats,
) -> Labels: ...
def optimize(task: Task, settings: SearchSettings, initial_labels: Labels | None) -> Solved: ...
def best_move(
    task: Task, labels: Labels, tolerance: float
) -> tuple[int, int, float, float] | None: ...
def geometry(
    task: Task, labels: Labels
) -> tuple[float, float, float, float, float, float, int, int, int]: ...
def ceiling(task: Task, tighten: bool) -> Bounded: ...
def certify(task: Task, config: CertificationConfig, incumbent: Labels | None) -> Certified: ...
def influence_moments(
    rows: Rows,
    labels: Labels,
    slopes: Floats,
    offsets: Sequence[float],
    unbinned_root: Floats,
    scale: float,
) -> tuple[float, float]: ...
def fit_k_means(task: Task, view: Floats | None, config: KMeansConfig) -> History: ...
def fit_intervals(task: Task) -> History: ...
def fit_soft(
    task: Task, view: Floats | None, seeding: KMeansConfig, config: SoftVoronoiConfig
) -> Annealed: ...
def candidate_rules(task: Task) -> list[tuple[float, tuple[Floats, Floats]]]: ...
def refit_rule(
    task: Task, blend: float, centres: Floats, metric: Floats, exact_noise: float | None
) -> tuple[Floats, Floats]: ...
def locate_cells(values: Floats, cuts: Floats) -> Labels: ...
def factorise(records: NDArray[np.uint8]) -> tuple[Labels, list[int]]: ...
def sum_columns(
    cells: Labels,
    n_cells: int,
    columns: Sequence[Floats | NDArray[np.float32]],
    factors: Floats | None,
) -> Floats: ...
def most_bins(allowed: Sequence[NDArray[np.bool_]]) -> int: ...
def smooth_yields(places: Floats, reference: Floats, yields: Floats, units: Floats) -> Floats: ...
def best_edges(
    views: Sequence[tuple[Floats, Floats, Floats, float]],
    allowed: Sequence[Mask],
    counts: Sequence[int],
    tolerance: float,
) -> tuple[list[int], float, float]: ...
def score_features(features: Features, columns: Sequence[Floats]) -> Floats: ...
def score_forms(
    features: Features, logits: Floats, forms: Floats, columns: Sequence[Floats]
) -> Floats: ...
def largest_form(
    features: Features, logits: Floats, forms: Floats, columns: Sequence[Floats]
) -> Labels: ...
def cross_entropy(
    features: Sequence[Floats], classes: Labels, weights: Floats, logits: Floats
) -> tuple[float, Floats]: ...
def train_network(
    inputs: Floats,
    classes: Labels,
    weights: Floats,
    targets: Floats,
    training: tuple[Sequence[int], int, int, float, int],
) -> list[list[float]]: ...

@final
class Structure:
    def __new__(
        cls,
        n_bins: int,
        samples: Sequence[CoreSample],
        widths: Floats,
        are_poisson: Mask,
        prior_root: Floats,
    ) -> Self: ...

@final
class Likelihood:
    def __new__(
        cls,
        structure: Structure,
        yields: Floats,
        ratios: Floats,
        variances: Floats,
        multipliers: Indices,
        locals: tuple[Indices, Floats, Mask],
    ) -> Self: ...
    def minimise(
        self, data: Data, start: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, float, bool]: ...
    def profiled(self, data: Data, point: Floats) -> tuple[Floats, Floats]: ...
    def curvature(self, data: Data, point: Floats) -> Floats: ...
    def expected(self, point: Floats) -> tuple[Floats, Floats]: ...
    def effects(self, point: Floats) -> Floats: ...
    def mixed_effects(self, point: Floats, mixtures: Floats) -> Floats: ...
