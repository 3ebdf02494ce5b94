"""Large analyses, in calls that the last release has too.

`python -m benches.large_analyses CASE` prints seconds, added bytes, the input's bytes and sigma.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benches.peers.timing import extra_memory
from scorebin import analysis as sa
from scorebin import datasets
from tests.analysis.models import XS, many_variations, many_variations_model, model_of

Job = tuple[Callable[[], Any], int]
"""A call, and the size of its input."""


def size_of(*tables: dict[str, Any]) -> int:
    """A column that tables share counts once."""
    return sum({id(one): one.nbytes for table in tables for one in table.values()}.values())


def channels() -> Job:
    """100,000 events, 50 channels, 997 variations, 128 bins"""
    events = many_variations(100_000, 997) | {"channel": np.arange(100_000) % 50}
    model = partial(many_variations_model, events, 997, "channel")
    return lambda: sa.optimize_binning(model(), "bdt", 128), size_of(events)


def samples() -> Job:
    """100,000 events, three observables, 300 varied samples, 8 bins"""
    events = datasets.analysis(100_000)
    shifted = [events | {"x0": events["x0"] + 1e-4 * at} for at in range(1, 301)]
    varied = [sa.SampleVariation(f"v{at}", one, processes="top") for at, one in enumerate(shifted)]
    return lambda: sa.optimize_binning(model_of(events, varied), XS, 8), size_of(events, *shifted)


def workspace() -> Job:
    """a workspace of 20 channels of 40 bins, with 1,000 modifiers, into 60 bins"""
    events = many_variations(100_000, 1000) | {"channel": np.arange(100_000) % 20}
    model = many_variations_model(events, 1000, "channel")
    spec = sa.equal_width(model, "bdt", 40).to_pyhf(model)
    return partial(sa.rebin, spec, 60), len(json.dumps(spec))


def observables() -> Job:
    """10,000,000 events, three observables, "auto" bins"""
    events = datasets.analysis(10_000_000)
    return lambda: sa.optimize_binning(model_of(events), XS), size_of(events)


CASES = {case.__name__: case for case in (channels, samples, workspace, observables)}


def measure(name: str) -> None:
    (job, size), found, start = CASES[name](), [], time.perf_counter()
    added = extra_memory(lambda: found.append(job()))
    print(time.perf_counter() - start, added, size, found[0].sigma)


if __name__ == "__main__":
    measure(sys.argv[1])
