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


def optimise(events: dict[str, Any]) -> sa.Binning:
    return sa.optimize_binning(many_variations_model(events, N_VARIATIONS), "bdt", 8)


def histogram(events: dict[str, Any]) -> list[Any]:
    return [np.histogram(events["bdt"], 256, (0, 1), weights=events[name]) for name in WEIGHTS]


def bincount(events: dict[str, Any]) -> list[Any]:
    """NumPy's fastest way: find the cells once. Like `histogram`, it ignores the processes."""
    cells = (events["bdt"] * 256).astype(np.intp)
    return [np.bincount(cells, events[name]) for name in WEIGHTS]


def rows() -> Iterator[Row]:
    events = many_variations(1_000_000, N_VARIATIONS)
    seconds, _ = timed(partial(optimise, events), budget=2)
    case = "1,000,000 events, 10 processes, 100 two-sided variations, 8 bins"
    for name, peer in (("np.histogram", histogram), ("np.bincount", bincount)):
        peer_seconds, _ = timed(partial(peer, events))
        yield Row(
            "Model and optimize_binning", case, seconds, f"{name} of each column", peer_seconds, 0.5
        )
