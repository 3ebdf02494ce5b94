"""The time and the peak memory of large analyses, each in a process of its own.

python -m benches.large_analyses [CASE ...]
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scorebin import analysis as sa
from scorebin import datasets
from tests.analysis.models import XS, many_variations, many_variations_model, model_of

Job = Callable[[], Any]


def variations() -> Job:
    """A million events, 100 variations."""
    events = many_variations(1_000_000, 100)
    return lambda: sa.optimize_binning(many_variations_model(events, 100), "bdt", 8)


def channels() -> Job:
    """100,000 events, 50 channels, 997 variations."""
    events = many_variations(100_000, 997) | {"channel": np.arange(100_000) % 50}
    return lambda: sa.optimize_binning(many_variations_model(events, 997, "channel"), "bdt", 128)


def samples() -> Job:
    """100,000 events, three observables, 300 varied samples."""
    events = datasets.analysis(100_000)
    shifted = (events | {"x0": events["x0"] + 1e-4 * at} for at in range(1, 301))
    varied = [sa.SampleVariation(f"v{at}", one, processes="top") for at, one in enumerate(shifted)]
    return lambda: sa.optimize_binning(model_of(events, varied), XS, 8)


def workspace() -> Job:
    """`rebin` of 20 channels of 40 bins, with 1,000 modifiers."""
    events = many_variations(100_000, 1000) | {"channel": np.arange(100_000) % 20}
    model = many_variations_model(events, 1000, "channel")
    return partial(sa.rebin, sa.equal_width(model, "bdt", 40).to_pyhf(model), 60)


def observables() -> Job:
    """Ten million events, three observables, `n_bins="auto"`."""
    events = datasets.analysis(10_000_000)
    return lambda: sa.optimize_binning(model_of(events), XS)


CASES = {case.__name__: case for case in (variations, channels, samples, workspace, observables)}


def measure(name: str) -> None:
    job = CASES[name]()
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    job()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"| {CASES[name].__doc__} | {seconds:.3g} s | {(peak - before) / 1e3:.0f} MB |", flush=True
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        (process := multiprocessing.Process(target=measure, args=[name])).start()
        process.join()
