"""Optimised edges, from the raw events, against NumPy histogramming the same columns once."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benches.peers.timing import Row, timed
from scorebin import analysis as sa

N_PROCESSES = 10
N_VARIATIONS = 100
WEIGHTS = ["weight", *(f"{side}{at}" for at in range(N_VARIATIONS) for side in ("up", "down"))]


def simulate(n_rows: int, n_variations: int, seed: int = 0) -> dict[str, Any]:
    """Shuffled events with signed weights, and variations that each bend one process's shape."""
    rng = np.random.default_rng(seed)
    process = rng.integers(N_PROCESSES, size=n_rows)
    bdt = rng.beta(np.where(process == 0, 4, 1 + process / 10), np.where(process == 0, 1.5, 4))
    sign = np.where(rng.uniform(size=n_rows) < 0.1, -1, 1)
    weight = sign * np.where(process == 0, 2e3, 5e4) / n_rows
    names = np.array(["signal", *(f"background{at}" for at in range(1, N_PROCESSES))])
    events = {"process": names[process], "bdt": bdt, "weight": weight}
    for at in range(n_variations):
        wave = np.cos(rng.uniform(0, 6) * bdt + rng.uniform(0, 6))
        change = weight * 0.05 * wave * (process == at % N_PROCESSES)
        events[f"up{at}"], events[f"down{at}"] = weight + change, weight - change
    return events


def model_of(events: dict[str, Any], n_variations: int, channel: str | None = None) -> sa.Model:
    shapes = [sa.WeightVariation(f"v{at}", f"up{at}", f"down{at}") for at in range(n_variations)]
    roles = {"process": "process", "weight": "weight", "channel": channel}
    return sa.Model(events, **roles, signal="signal", systematics=shapes)


def optimise(events: dict[str, Any]) -> sa.Binning:
    return sa.optimize_binning(model_of(events, N_VARIATIONS), "bdt", 8)


def histogram(events: dict[str, Any]) -> list[Any]:
    return [np.histogram(events["bdt"], 256, (0, 1), weights=events[name]) for name in WEIGHTS]


def bincount(events: dict[str, Any]) -> list[Any]:
    """NumPy's fastest way: find the cells once. Like `histogram`, it ignores the processes."""
    cells = (events["bdt"] * 256).astype(np.intp)
    return [np.bincount(cells, events[name]) for name in WEIGHTS]


def rows() -> Iterator[Row]:
    events = simulate(1_000_000, N_VARIATIONS)
    seconds, _ = timed(partial(optimise, events), budget=2)
    case = "1,000,000 events, 10 processes, 100 two-sided variations, 8 bins"
    for name, peer in (("np.histogram", histogram), ("np.bincount", bincount)):
        peer_seconds, _ = timed(partial(peer, events))
        yield Row(
            "Model and optimize_binning", case, seconds, f"{name} of each column", peer_seconds, 0.5
        )
