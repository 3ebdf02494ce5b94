"""Run the core's benchmarks on a git revision and on the working tree, and flag regressions.

python benches/compare.py REVISION [FILTER]
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Two runs of the same code on a shared machine can differ by nearly this much.
TOLERATED = 1.10


def measure(source: Path, target: Path, pattern: str) -> dict[str, dict[str, float]]:
    """Return each benchmark's mean time in nanoseconds, with its confidence interval."""
    with tempfile.TemporaryDirectory() as results:
        environment = os.environ | {"CARGO_TARGET_DIR": str(target), "CRITERION_HOME": results}
        command = ["cargo", "bench", "--quiet", "--bench", "core", "--", "--noplot", pattern]
        subprocess.run(command, cwd=source, env=environment, check=True, stdout=sys.stderr)
        times = {}
        for path in sorted(Path(results).rglob("new/estimates.json")):
            name = json.loads(path.with_name("benchmark.json").read_text())["full_id"]
            mean = json.loads(path.read_text())["mean"]
            times[name] = {"mean": mean["point_estimate"], **mean["confidence_interval"]}
        return times


def has_regressed(before: dict[str, float], after: dict[str, float]) -> bool:
    return after["lower_bound"] > TOLERATED * before["upper_bound"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("filter", nargs="?", default=".", help="a regular expression for names")
    arguments = parser.parse_args()
    export = ["git", "archive", "--end-of-options", arguments.revision]
    archive = subprocess.run(export, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tempfile.TemporaryDirectory() as source, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(source, filter="data")
        # Cargo goes by modification times, and the archive has those of an old commit.
        (Path(source) / "src" / "lib.rs").touch()
        before = measure(Path(source), ROOT / "target" / "baseline", arguments.filter)
    after = measure(ROOT, ROOT / "target", arguments.filter)

    shared = [name for name in after if name in before]
    if not shared:
        sys.exit("No benchmark matches in both trees.")
    print(f"{'benchmark':44}{'before, ms':>12}{'after, ms':>12}{'change':>9}")
    for name in shared:
        old, new = before[name]["mean"] / 1e6, after[name]["mean"] / 1e6
        flag = "  REGRESSION" if has_regressed(before[name], after[name]) else ""
        print(f"{name:44}{old:12.3f}{new:12.3f}{new / old - 1:+9.1%}{flag}")
    return int(any(has_regressed(before[name], after[name]) for name in shared))


if __name__ == "__main__":
    sys.exit(main())
