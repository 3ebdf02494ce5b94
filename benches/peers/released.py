"""Large analyses against the last release, which is installed in the folder `$PEER_RELEASE`."""

import os
import subprocess
import sys
from collections.abc import Iterator

from benches.large_analyses import CASES
from benches.peers.timing import Row


def measured(name: str, **settings: str) -> list[float]:
    """Each run is a first call, in a process of its own."""
    command = [sys.executable, "-m", "benches.large_analyses", name]
    printed = subprocess.check_output(command, env=os.environ | settings)
    return list(map(float, printed.split()))


def rows() -> Iterator[Row]:
    for name, case in CASES.items():
        seconds, added, size, _ = measured(name)
        before = measured(name, PYTHONPATH=os.environ["PEER_RELEASE"])[0]
        call, title = (
            "rebin" if name == "workspace" else "Model and optimize_binning",
            str(case.__doc__),
        )
        yield Row(
            call, title, seconds, "scorebin 0.1.0", before, 5 if name == "observables" else 10
        )
        yield Row(call, title, added, "twice its input and 200 MB", 2 * size + 2e8, 1, unit="B")
