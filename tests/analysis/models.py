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


def many_variations(n_rows, n_variations, seed=0):
    """Shuffled events with signed weights, and variations that each bend one process's shape."""
    rng = np.random.default_rng(seed)
    process = rng.integers(10, size=n_rows)
    bdt = rng.beta(np.where(process == 0, 4, 1 + process / 10), np.where(process == 0, 1.5, 4))
    sign = np.where(rng.uniform(size=n_rows) < 0.1, -1, 1)
    weight = sign * np.where(process == 0, 2e3, 5e4) / n_rows
    names = np.array(["signal", *(f"background{at}" for at in range(1, 10))])
    events = {"process": names[process], "bdt": bdt, "weight": weight}
    for at in range(n_variations):
        wave = np.cos(rng.uniform(0, 6) * bdt + rng.uniform(0, 6))
        change = weight * 0.05 * wave * (process == at % 10)
        events[f"up{at}"], events[f"down{at}"] = weight + change, weight - change
    return events


def many_variations_model(events, n_variations, channel=None):
    shapes = [sa.WeightVariation(f"v{at}", f"up{at}", f"down{at}") for at in range(n_variations)]
    roles = {"process": "process", "weight": "weight", "channel": channel}
    return sa.Model(events, **roles, signal="signal", systematics=shapes)


def two_signals_model(events):
    return model_of(events, [], signal={"mu1": "s1", "mu2": "s2"})


LINEAR = {"even": "lin_even", "odd": "lin_odd"}
QUADRATIC = {("even", "even"): "quad_even", ("odd", "odd"): "quad_odd", ("even", "odd"): "cross"}


def eft_model(events, couplings=None):
    norms = [sa.Normalization("diboson", "diboson", 0.05), sa.Normalization("top", "top", 0.1)]
    return model_of(
        events, norms, signal=None, couplings=couplings or sa.Couplings(LINEAR, QUADRATIC)
    )
