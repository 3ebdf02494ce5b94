"""Optimised edges, from the raw events, against NumPy histogramming the same columns once."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benches.peers.timing import Row, timed
from scorebin import analysis as sa
from tests.analysis.models import many_variations, many_variations_model

N_VARIATIONS = 100
WEIGHTS = ["weight", *(f"{side}{at}" for at in range(N_VARIATIONS) for side in ("up", "down"))]


def optimise(events: dict[str, Any], objective: Any) -> sa.Binning:
    model = many_variations_model(events, N_VARIATIONS)
    return sa.optimize_binning(model, "bdt", 8, objective=objective)


def histogram(events: dict[str, Any]) -> list[Any]:
    return [np.histogram(events["bdt"], 256, (0, 1), weights=events[name]) for name in WEIGHTS]


def rows() -> Iterator[Row]:
    events = many_variations(1_000_000, N_VARIATIONS)
    peer_seconds, _ = timed(partial(histogram, events))
    for objective in (None, "sigma", "limit", "discovery", "volume"):
        seconds, _ = timed(partial(optimise, events, objective))
        case = f"1,000,000 events, 100 variations, 8 bins, {objective=}"
        yield Row("Model and optimize_binning", case, seconds, "np.histogram", peer_seconds, 1)
