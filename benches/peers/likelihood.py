"""Fits and limits against nextstat and pyhf, on one thread, through their Python calls.

The folder `$PEER_DATA`, if any, holds workspaces as `*.json`, and a folder of datacards for each
further model. All get a card as the workspace that scorebin writes of it.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import nextstat
import numpy as np
import pyhf

import scorebin as sq
from benches.peers.timing import Row, timed
from scorebin import analysis as sa
from tests.analysis.test_workspaces import generated

SCAN_POINTS = 20
peer_time = partial(timed, budget=0.3, patience=0.5)


def workspaces(folder: Path | None) -> Iterator[tuple[str, dict[str, Any]]]:
    spec = generated(0, (7, 5))
    spec["measurements"][0]["config"]["parameters"].pop()
    yield "generated, 12 bins", spec
    for path in sorted(folder.glob("*.json")) if folder else ():
        yield path.stem, json.loads(path.read_text())
    for own in sorted(folder.glob("*/")) if folder else ():
        model = sa.BinnedModel.from_datacard(sorted(own.glob("*.txt")), mass=200)
        if len(model.parameters) < 100:
            yield f"{own.name}, converted", sa.from_edges(model, "x", model.edges).to_pyhf(model)


def compare(name: str, spec: dict[str, Any]) -> Iterator[Row]:
    ours, theirs = sa.BinnedModel.from_pyhf(spec).likelihood(), nextstat.from_pyhf(json.dumps(spec))
    fit, _ = timed(lambda: ours.fit(ours.observed).errors, 0.2)
    yield Row(
        "fit and errors", name, fit, "nextstat", peer_time(partial(nextstat.fit, theirs))[0], 5
    )
    limit, found = timed(partial(ours.upper_limit, ours.observed), 0.2)
    with suppress(ValueError):  # nextstat cannot bracket every limit.
        seconds, other = peer_time(partial(nextstat.upper_limit, theirs, method="root"))
        np.testing.assert_allclose(other[0], found.observed, rtol=1e-4)
        yield Row("upper_limit", name, limit, "nextstat", seconds, 30)
    workspace = pyhf.Workspace(spec)
    if (pdf := workspace.model()).config.npars < 120:
        test = partial(pyhf.infer.hypotest, return_expected_set=True, test_stat="qtilde")
        seconds, _ = peer_time(partial(test, found.observed, workspace.data(pdf), pdf), patience=0)
        yield Row("upper_limit", name, limit, "pyhf", SCAN_POINTS * seconds, 1000)


def rows() -> Iterator[Row]:
    sq.set_threads(1)
    nextstat.set_threads(1)
    for name, spec in workspaces(Path(folder) if (folder := os.environ.get("PEER_DATA")) else None):
        yield from compare(name, spec)
    sq.set_threads(None)
