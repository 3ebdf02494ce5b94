"""Models for the analysis tests, and their sigma computed the slow and obvious way."""

import numpy as np

from scorebin import analysis as sa
from scorebin import datasets

NORMS = [sa.Normalization(f"{name}_norm", name, s) for name, s in datasets.ANALYSIS_NORMS.items()]
SHAPES = [sa.WeightVariation(name, f"{name}_up", f"{name}_down") for name in ("scale", "tune")]
XS = ["x0", "x1", "x2"]


def model_of(events, systematics=(*NORMS, *SHAPES), **options):
    options = {"process": "process", "weight": "weight", "signal": "signal", **options}
    return sa.Model(events, systematics=systematics, **options)


def with_regions(events):
    region = np.where(events["x2"] > 1, "high", np.where(events["x2"] < -1, "control", "low"))
    return {**events, "region": region}


def rows(events, kept):
    return {name: column[kept] for name, column in events.items()}


def direct_sigma(events, bins):
    weight, process = events["weight"], events["process"]
    changes = [weight * (process == name) for name in ("signal", *datasets.ANALYSIS_NORMS)]
    changes += [(events[f"{name}_up"] - events[f"{name}_down"]) / 2 for name in ("scale", "tune")]
    slopes = np.array([np.bincount(bins, change) for change in changes])
    prior = np.diag([0, *(sigma**-2 for sigma in datasets.ANALYSIS_NORMS.values()), 1, 1])
    information = slopes / np.bincount(bins, weight + weight**2) @ slopes.T + prior
    return np.linalg.inv(information)[0, 0] ** 0.5
