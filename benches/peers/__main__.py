"""Time some topics, and rewrite the manual's table and figure from the latest run of every topic.

python -m benches.peers [TOPIC ...]
"""

import argparse
import dataclasses
import importlib
import json
from pathlib import Path

from benches.peers.page import Run, describe_machine, table_line, write_page
from benches.peers.timing import Row

TOPICS = (
    "partition",
    "kernels",
    "clustering",
    "certify",
    "analysis",
    "released",
    "likelihood",
    "categories",
    "decorrelation",
    "scaling",
)
ROOT = Path(__file__).parents[2]
RUNS = ROOT / "build" / "peers"


def measure(topic: str) -> None:
    rows = []
    for row in importlib.import_module(f"benches.peers.{topic}").rows():
        print(table_line(row), flush=True)
        rows.append(dataclasses.asdict(row))
    RUNS.mkdir(parents=True, exist_ok=True)
    (RUNS / f"{topic}.json").write_text(json.dumps({"rows": rows, **describe_machine()}))


def load(topic: str) -> Run:
    saved = json.loads((RUNS / f"{topic}.json").read_text())
    return Run([Row(**row) for row in saved["rows"]], saved["hardware"], saved["versions"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    topics = parser.parse_args().topics
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"unknown topics: {', '.join(sorted(unknown))}")
    for topic in topics:
        measure(topic)
    if missing := [topic for topic in TOPICS if not (RUNS / f"{topic}.json").exists()]:
        print(f"The manual is rewritten once these have run too: {' '.join(missing)}")
    else:
        write_page([load(topic) for topic in TOPICS], ROOT / "docs")


if __name__ == "__main__":
    main()
