"""The tables that calls are timed on: those that targets were stated on, and others."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from scorebin import datasets

Table = tuple[Any, Any]


class Case(NamedTuple):
    name: str
    make: Callable[[], Table]
    n_bins: int

    def __str__(self) -> str:
        return f"{self.name}, {self.n_bins} bins"


def workload(make: Callable[..., Table], *arguments: int, n_bins: int, seed: int = 0) -> Case:
    shown = ", ".join(f"{argument:_}" for argument in arguments) + (f", {seed=}" if seed else "")
    return Case(f"{make.__name__}({shown})", lambda: make(*arguments, seed=seed), n_bins)


def ring(n_rows: int, n_columns: int, seed: int) -> Table:
    """A noisy ring, with skewed further columns."""
    rng = np.random.default_rng(seed)
    angle = rng.vonmises(0, 0.5, n_rows)
    scores = rng.gamma(2, 0.1, size=(n_rows, n_columns))
    scores[:, :2] += np.column_stack([np.cos(angle), np.sin(angle)])
    return scores, rng.exponential(size=n_rows)


def counts(n_rows: int, n_columns: int, seed: int) -> Table:
    """Poisson counts: most rows are duplicates."""
    rng = np.random.default_rng(seed)
    return rng.poisson(np.arange(2, 2 + n_columns), (n_rows, n_columns)) - 2.0, np.ones(n_rows)


def sorted_float32(n_rows: int, n_columns: int, seed: int) -> Table:
    """`templates`, sorted by the first score and rounded to float32."""
    scores, weights = datasets.templates(n_rows, n_columns, seed)
    order = np.argsort(scores[:, 0])
    return scores[order].astype(np.float32), weights[order]


def rounded(n_rows: int, n_columns: int, seed: int) -> Table:
    """Correlated, bounded scores saved with two decimals, and weights over three decades."""
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet(np.linspace(0.7, 3, n_columns + 1), n_rows)[:, :-1] - 0.15
    return scores.round(2), 10 ** rng.uniform(-3, 0, n_rows)


def spiral(n_rows: int, n_columns: int, seed: int) -> Table:
    """A widening helix in Laplace noise."""
    rng = np.random.default_rng(seed)
    turn = rng.beta(2, 3, (n_rows, 1))
    scores = turn * np.cos(9 * turn + np.arange(n_columns))
    return scores + rng.laplace(0, 0.05, scores.shape), np.ones(n_rows)


SMALL = [workload(datasets.peak, 4_000, n_bins=4), workload(ring, 4_000, 3, n_bins=8, seed=21)]
STATED = [
    workload(datasets.peak, 100_000, n_bins=8),
    workload(datasets.gaussian, 100_000, 3, n_bins=8),
    workload(datasets.templates, 100_000, 6, n_bins=16),
    workload(datasets.heavy_tails, 100_000, 4, n_bins=12),
]
OTHERS = [
    workload(ring, 100_000, 3, n_bins=10, seed=21),
    workload(counts, 100_000, 4, n_bins=12, seed=22),
    workload(sorted_float32, 100_000, 5, n_bins=24, seed=23),
    workload(rounded, 100_000, 4, n_bins=9, seed=28),
    workload(spiral, 200_000, 5, n_bins=14, seed=29),
]
LARGE = [
    workload(datasets.templates, 1_000_000, 4, n_bins=16),
    workload(datasets.gaussian, 1_000_000, 3, n_bins=8),
]
WIDE = [
    workload(datasets.gaussian, 1_000, 3, n_bins=8, seed=24),
    workload(ring, 100_000, 2, n_bins=256, seed=25),
    workload(datasets.templates, 100_000, 20, n_bins=64, seed=26),
    workload(datasets.gaussian, 100_000, 50, n_bins=64, seed=27),
]
