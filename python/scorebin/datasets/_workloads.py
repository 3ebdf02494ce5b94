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


_TWO_SIGNAL_YIELDS = {"s1": 50.0, "s2": 10.0, "b1": 1e4, "b2": 8e3, "b3": 5e3, "b4": 2e3, "b5": 1e3}


def two_signals(n_rows: int, seed: int = 0) -> dict[str, NDArray[Any]]:
    """Two signals over five backgrounds, seen through a miscalibrated three-class classifier.

    The centres and yields are those of the benchmark in gato-hep. ``p1, p2, pb`` sum to 1.
    """
    rng = np.random.default_rng(seed)
    centres = np.array(
        [
            [1.5, -1, -1],
            [-1, 1.5, -1],
            [-0.5, -0.5, 1],
            [0.5, -0.5, 0.8],
            [0.5, 0.5, -0.6],
            [-0.5, 1, -0.4],
            [-0.5, 0.5, -0.2],
        ]
    )
    yields = np.array(list(_TWO_SIGNAL_YIELDS.values()))
    mixture = yields[2:] / yields[2:].sum()
    source = rng.choice(7, size=n_rows, p=np.r_[1 / 8, 1 / 8, 0.75 * mixture])
    covariance = 0.8 * np.eye(3) + 0.2
    x = centres[source] + rng.multivariate_normal(np.zeros(3), covariance, n_rows)
    x *= rng.normal(1, 0.3, x.shape)
    pulled = centres @ np.linalg.inv(covariance)
    shapes = np.exp(x @ pulled.T - 0.5 * (pulled * centres).sum(axis=1))
    outputs = np.c_[shapes[:, :2], shapes[:, 2:] @ mixture]
    outputs /= outputs.sum(axis=1, keepdims=True)
    return {
        "process": np.array(list(_TWO_SIGNAL_YIELDS))[source],
        "weight": (yields / np.bincount(source))[source],
        **dict(zip(["p1", "p2", "pb"], outputs.T, strict=True)),
    }


def four_vectors(n_rows: int, seed: int = 0) -> dict[str, NDArray[Any]]:
    """The processes and variations of `analysis`, as a parent that decays to two jets.

    The raw columns are ``pt, eta, phi`` of jets ``a`` and ``b``. The parent's ``mass``, ``pt``,
    ``rapidity`` and ``angle`` follow from them, and hold all the information.
    """
    rng = np.random.default_rng(seed)
    source = np.arange(n_rows) % 4
    typical_mass, width, typical_pt, spread, flatness = np.array(
        [
            [125, 80, 140, 91],
            [0.1, 0.6, 0.4, 0.1],
            [150, 90, 110, 130],
            [0.8, 1.2, 0.9, 1],
            [1, 0.6, 1.2, 0.8],
        ]
    )[:, source]
    z_mass, z_pt, z_rapidity = rng.normal(size=(3, n_rows))
    mass, pt, rapidity = (
        typical_mass * np.exp(width * z_mass),
        typical_pt * np.exp(0.45 * z_pt),
        spread * z_rapidity,
    )
    cosine = 0.95 * (2 * rng.beta(flatness, flatness) - 1)
    azimuth, twist = rng.uniform(-np.pi, np.pi, (2, n_rows))
    momentum = np.stack(
        [pt * np.cos(azimuth), pt * np.sin(azimuth), np.hypot(mass, pt) * np.sinh(rapidity)]
    )
    energy, sine = np.hypot(mass, pt) * np.cosh(rapidity), np.sqrt(1 - cosine**2)
    at_rest = mass / 2 * np.stack([sine * np.cos(twist), sine * np.sin(twist), cosine])
    jets: dict[str, Floats] = {}
    for jet, own in (("a", at_rest), ("b", -at_rest)):
        p = own + momentum * ((momentum * own).sum(axis=0) / (mass * (energy + mass)) + 0.5)
        transverse = np.hypot(p[0], p[1])
        jets |= {
            f"pt_{jet}": transverse,
            f"eta_{jet}": np.arcsinh(p[2] / transverse),
            f"phi_{jet}": np.arctan2(p[1], p[0]),
        }
    sign = np.where(rng.uniform(size=n_rows) < 0.1, -1.0, 1.0)
    weight = sign / 0.8 * np.array(list(ANALYSIS_YIELDS.values()))[source] * 4 / n_rows
    scale, tune = 0.04 * z_mass * (source == 1), 0.08 * z_pt * (source == 2)
    return {
        "process": np.array(list(ANALYSIS_YIELDS))[source],
        "weight": weight,
        **jets,
        "mass": mass,
        "pt": pt,
        "rapidity": np.abs(rapidity),
        "angle": np.abs(cosine),
        "scale_up": weight * (1 + scale),
        "scale_down": weight * (1 - scale),
        "tune_up": weight * (1 + tune),
        "tune_down": weight * (1 - tune),
    }


def eft(n_rows: int, seed: int = 0) -> dict[str, NDArray[Any]]:
    """One process whose weight is quadratic in two couplings, over a background.

    At couplings ``(even, odd)`` an event weighs ``weight + even * lin_even + odd * lin_odd +
    even**2 * quad_even + odd**2 * quad_odd + even * odd * cross``. The linear terms change sign,
    and ``lin_odd`` sums to zero. The observables ``energy`` and ``phi`` are smeared.
    """
    rng = np.random.default_rng(seed)
    is_diboson = np.arange(n_rows) % 2 == 0
    energy = 100 + rng.gamma(2.0, np.where(is_diboson, 90.0, 60.0))
    phi = rng.uniform(-np.pi, np.pi, n_rows)
    weight = np.where(is_diboson, 20_000.0, 30_000.0) * 2 / n_rows
    growth = 0.1 * (energy / 300) ** 2 * is_diboson
    even, odd = growth * (np.cos(2 * phi) - 0.2), growth * np.sin(2 * phi)
    return {
        "process": np.where(is_diboson, "diboson", "top"),
        "weight": weight,
        "energy": energy * rng.lognormal(0, 0.1, n_rows),
        "phi": np.angle(np.exp(1j * (phi + rng.normal(0, 0.2, n_rows)))),
        "lin_even": 2 * weight * even,
        "lin_odd": 2 * weight * odd,
        "quad_even": weight * (even**2 + growth**2),
        "quad_odd": weight * (odd**2 + growth**2),
        "cross": 2 * weight * even * odd,
    }
