"""The table and the figure of the manual's page on performance."""

import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from benches.peers.timing import Row
from scorebin import vector_bits

PEERS = {
    "scorequant": "scorequant",
    "jax": "jax",
    "sklearn": "scikit-learn",
    "ckmeans": "ckmeans",
    "dcor": "dcor",
    "torch": "torch",
    "numpy": "numpy",
    "nextstat": "nextstat",
    "pyhf": "pyhf",
    "gatohep": "gato-hep",
}
HEADING = """\
| call | table | scorebin | against | it takes | ratio | target | objective | its objective |
| --- | --- | --: | --- | --: | --: | --: | --: | --: |"""
# An objective below the peer's by more than its margin, if any, is a miss whatever the time.
QUALITY_MARGINS = {"scorequant": 1e-4}


class Run(NamedTuple):
    rows: list[Row]
    hardware: str
    versions: dict[str, str]


def describe_machine() -> dict[str, Any]:
    processor = platform.processor()
    if sys.platform == "linux":
        names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        processor = names[0] if names else platform.machine()
    return {
        "hardware": f"{os.cpu_count()} cores of an {processor}, {platform.system()}, "
        f"with {vector_bits()}-bit vectors",
        "versions": {
            name: version(name) for module, name in PEERS.items() if module in sys.modules
        },
    }


def is_met(row: Row) -> bool:
    margin = QUALITY_MARGINS.get(row.peer, 0.0)
    is_worse = row.quality is not None and row.quality < row.peer_quality - margin
    return row.ratio >= row.target and not is_worse


def three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def amount(value: float, unit: str) -> str:
    if unit == "B":
        return f"{three_digits(value / 1e6)} MB"
    return f"{three_digits(value)} s" if value >= 1 else f"{three_digits(value * 1e3)} ms"


def table_line(row: Row) -> str:
    # A target of at most one is a limit on our cost, and reads better as a multiple.
    is_limit = row.target <= 1
    ratio = three_digits(1 / row.ratio) + " x" if is_limit else three_digits(row.ratio)
    cells = [
        row.call,
        row.case,
        amount(row.seconds, row.unit),
        row.peer,
        amount(row.peer_seconds, row.unit),
        ratio if is_met(row) else f"**{ratio}, missed**",
        f"at most {three_digits(1 / row.target)} x" if is_limit else three_digits(row.target),
        *("" if value is None else f"{value:.6f}" for value in (row.quality, row.peer_quality)),
    ]
    return f"| {' | '.join(cells)} |"


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.target >= 2]
    figure = Figure(figsize=(10, 1 + 0.19 * len(rows)), layout="constrained")
    ax = figure.subplots()
    for colour, peer in enumerate(dict.fromkeys(row.peer for row in rows)):
        places = [place for place, row in enumerate(rows) if row.peer == peer]
        ax.barh(places, [rows[place].ratio for place in places], color=f"C{colour}", label=peer)
    ax.plot([row.target for row in rows], range(len(rows)), "k|", markersize=9, label="target")
    ax.set_yticks(range(len(rows)), [f"{row.call}: {row.case}" for row in rows], fontsize=7)
    ax.set(xscale="log", xlim=(1, None), ylim=(len(rows), -1), xlabel="times faster than the peer")
    ax.legend(loc="center right", fontsize=8)
    figure.savefig(path, dpi=110)


def write_page(runs: list[Run], docs: Path) -> None:
    rows = [row for run in runs for row in run.rows]
    versions: dict[str, set[str]] = {}
    for name, number in (pair for run in runs for pair in run.versions.items()):
        versions.setdefault(name, set()).add(number)
    used = ", ".join(f"{name} {' or '.join(sorted(versions[name]))}" for name in sorted(versions))
    hardware = "; ".join(dict.fromkeys(run.hardware for run in runs))
    measured = [f"Measured on {hardware}, with {used}.", "", HEADING]
    start, end = "<!-- measured -->", "<!-- /measured -->"
    page = docs / "performance.md"
    before, rest = page.read_text("utf-8").split(start)
    lines = [before + start, *measured, *map(table_line, rows), end + rest.split(end)[1]]
    page.write_text("\n".join(lines), "utf-8")
    draw(rows, docs / "images" / "performance.png")
