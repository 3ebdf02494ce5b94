"""The tables on which speed and quality are measured.

Score tables come as ``(scores, weights)`` in float64, with the interest in column 0.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats
from scorebin.datasets._mixture import mixture_sample

Table = tuple[Floats, Floats]


def peak(n_rows: int, seed: int = 0) -> Table:
    """A narrow peak over two exponential backgrounds: 3 columns on a curve."""
    sample = mixture_sample(np.random.default_rng(seed).uniform(size=n_rows), (1.0, 4.0))
    return sample.scores, sample.weights


def gaussian(n_rows: int, n_columns: int, seed: int = 0) -> Table:
    """Correlated Gaussian scores with unit weights: a flat landscape, slow to converge."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(n_columns) + 0.3 * rng.normal(size=(n_columns, n_columns))
    return rng.normal(size=(n_rows, n_columns)) @ mixing, np.ones(n_rows)


def templates(n_rows: int, n_columns: int, seed: int = 0) -> Table:
    """Yields of overlapping processes in 4 observables, with uneven simulation weights."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(n_columns, 4))
    yields = np.r_[0.05, rng.uniform(0.5, 1.5, n_columns - 1)]
    source = rng.choice(n_columns, size=n_rows, p=yields / yields.sum())
    x = centres[source] + rng.normal(size=(n_rows, 4))
    shapes = np.exp(x @ centres.T - 0.5 * (centres**2).sum(axis=1))
    return shapes / (shapes @ yields)[:, None], rng.lognormal(sigma=0.5, size=n_rows)


def heavy_tails(n_rows: int, n_columns: int, seed: int = 0) -> Table:
    """Student-t scores (3 degrees of freedom) with weights spread over four decades."""
    rng = np.random.default_rng(seed)
    return rng.standard_t(3, size=(n_rows, n_columns)), 10 ** rng.uniform(-2, 2, n_rows)


ANALYSIS_YIELDS = {"signal": 400.0, "top": 40_000.0, "diboson": 8_000.0, "fakes": 3_000.0}
ANALYSIS_NORMS = {"top": 0.10, "diboson": 0.20, "fakes": 0.30}


def analysis(n_rows: int, seed: int = 0) -> dict[str, NDArray[Any]]:
    """Columns of a simulated search in which systematic uncertainties matter.

    Four processes with equal row counts; one row in ten has a negative ``weight``. ``bdt`` is
    the ideal signal-against-background classifier of ``x0, x1, x2``. ``ANALYSIS_NORMS`` holds
    the relative normalisation constraints, and ``scale_*`` and ``tune_*`` are the weights under
    two shape variations of one standard deviation. Seeds give independent samples of one model.
    """
    rng = np.random.default_rng(seed)
    centres = np.array([[1.6, 0.6, 0.4], [0.0, 0.0, 0.0], [0.7, 1.0, 0.0], [0.5, 0.0, 1.1]])
    yields = np.array(list(ANALYSIS_YIELDS.values()))
    source = np.arange(n_rows) % 4
    x = centres[source] + rng.normal(size=(n_rows, 3))
    shapes = np.exp(x @ centres.T - 0.5 * (centres**2).sum(axis=1))
    background = shapes[:, 1:] @ yields[1:] / yields[1:].sum()
    sign = np.where(rng.uniform(size=n_rows) < 0.1, -1.0, 1.0)
    weight = sign / 0.8 * yields[source] * 4 / n_rows
    scale = 0.04 * x[:, 0] * (source == 1)
    tune = 0.08 * x[:, 1] * (source == 2)
    return {
        "process": np.array(list(ANALYSIS_YIELDS))[source],
        "weight": weight,
        "bdt": shapes[:, 0] / (shapes[:, 0] + background),
        **{f"x{axis}": x[:, axis] for axis in range(3)},
        "scale_up": weight * (1 + scale),
        "scale_down": weight * (1 - scale),
        "tune_up": weight * (1 + tune),
        "tune_down": weight * (1 - tune),
    }
