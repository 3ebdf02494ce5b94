"""The decorrelation calls that need no PyTorch. They take one column."""

from collections.abc import Callable

import numpy as np

from scorebin.decorrelation import distance_correlation, planing_weights

SHAPES = ("1e3x1x2", "1e5x1x8", "1e5x1x256", "1e6x1x100", "1e7x1x100")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    random = np.random.default_rng(43)
    labels, weights = random.integers(2, size=n_rows), random.lognormal(0, 0.5, n_rows)
    mass = random.gamma(3 + labels)
    output = (mass + random.normal(size=n_rows)).astype(np.float32)
    tied, edges = np.sort(mass.round(1)), np.quantile(mass, np.linspace(0, 0.99, n_bins + 1))
    return {
        "distance_correlation": lambda: distance_correlation(output, mass, weights),
        "the same, against labels": lambda: distance_correlation(output, labels),
        "the same, sorted ties": lambda: distance_correlation(tied, output),
        "planing_weights": lambda: planing_weights(mass, labels, weights, bins=n_bins),
        "the same, unweighted": lambda: planing_weights(mass, labels, bins=n_bins),
        "the same, given edges": lambda: planing_weights(output, labels[::-1], bins=edges),
    }
