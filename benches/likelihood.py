"""Fits and limits against nextstat and pyhf, on one thread, through their Python calls.

python -m benches.likelihood [--data FOLDER]

The folder holds workspaces as `*.json`, and a folder of datacards for each further model. The
peers get a card as the workspace that scorebin writes of it, and so does scorebin.
"""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nextstat
import numpy as np
import pyhf

import scorebin as sq
from benches.peers.timing import timed
from scorebin import analysis as sa
from tests.analysis.test_workspaces import generated

SCAN_POINTS = 20


def workspaces(folder: Path | None) -> Iterator[tuple[str, dict[str, Any]]]:
    spec = generated(0, (7, 5))
    spec["measurements"][0]["config"]["parameters"].pop()
    yield "generated, 12 bins", spec
    for path in sorted(folder.glob("*.json")) if folder else ():
        yield path.stem, json.loads(path.read_text())
    for name, model in cards(folder):
        if len(model.parameters) < 100:
            yield f"{name}, converted", sa.from_edges(model, "x", model.edges).to_pyhf(model)


def cards(folder: Path | None) -> Iterator[tuple[str, sa.BinnedModel]]:
    for own in sorted(folder.glob("*/")) if folder else ():
        yield own.name, sa.BinnedModel.from_datacard(sorted(own.glob("*.txt")), mass=200)


def peer_time(call: Callable[[], Any], patience: float = 0.5) -> tuple[float, Any]:
    """A call that is slow is timed once. One that fails takes NaN."""
    try:
        start, result = time.perf_counter(), call()
    except ValueError:
        return math.nan, None
    return (
        timed(call, 0.3) if (first := time.perf_counter() - start) < patience else (first, result)
    )


def compare(name: str, spec: dict[str, Any]) -> None:
    ours, theirs = sa.BinnedModel.from_pyhf(spec).likelihood(), nextstat.from_pyhf(json.dumps(spec))
    fit, _ = timed(lambda: ours.fit(ours.observed).errors, 0.2)
    limit, found = timed(partial(ours.upper_limit, ours.observed), 0.2)
    peer_fit, _ = peer_time(partial(nextstat.fit, theirs))
    peer_limit, other = peer_time(partial(nextstat.upper_limit, theirs, method="root"))
    workspace, scan = pyhf.Workspace(spec), math.nan
    if (pdf := workspace.model()).config.npars < 120:
        start = time.perf_counter()
        pyhf.infer.hypotest(
            found.observed, workspace.data(pdf), pdf, return_expected_set=True, test_stat="qtilde"
        )
        scan = SCAN_POINTS * (time.perf_counter() - start)
    apart = abs(other[0] / found.observed - 1) if other else math.nan
    figures = 1e3 * fit, peer_fit / fit, 1e3 * limit, peer_limit / limit, 100 * apart, scan / limit
    cells = ("" if np.isnan(one) else f"{float(f'{one:.3g}'):,g}" for one in figures)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path)
    folder = parser.parse_args().data
    sq.set_threads(1)
    nextstat.set_threads(1)
    print(
        f"{sq.vector_bits()}-bit vectors, nextstat {nextstat.__version__}, pyhf "
        f"{pyhf.__version__}\n"
    )
    print(
        "| Model | Fit, ms | nextstat / ours | Limit, ms | nextstat / ours | Apart, % | pyhf / "
        "ours |"
    )
    print("| --- " * 7 + "|")
    for name, spec in workspaces(folder):
        compare(name, spec)
    for name, model in cards(folder):
        likelihood = model.likelihood()
        seconds, _ = timed(partial(likelihood.upper_limit, likelihood.observed), 0.2)
        print(f"The cards of {name} give their limit in {1e3 * seconds:.3g} ms.")


if __name__ == "__main__":
    main()
