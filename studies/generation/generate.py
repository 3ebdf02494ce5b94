"""Generate events in chunks, always for the sample that is furthest behind.

Rows reach the disk event by event, so a stop loses nothing and a new run carries on with new seeds.
"""

import argparse
import math
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# For each sample, the events in one chunk and the number of chunks.
SAMPLES = {
    "pythia_qcd": (20_000, 16),
    "pythia_w": (16_000, 16),
    "herwig_qcd": (16_000, 16),
    "herwig_w": (12_000, 16),
    "sherpa_qcd": (16_000, 14),
    "sherpa_w": (12_000, 14),
    "top_lo": (19_000, 8),
    "w_jets": (32_000, 8),
    "top_nlo": (6_200, 8),
}


def run_chunk(work: Path, sample: str, chunk: Path) -> None:
    """Run the generator in the sample's folder and stream its events into the feature extractor."""
    seed = str(1 + 10_000 * list(SAMPLES).index(sample) + 100 * int(chunk.stem))
    events = str(SAMPLES[sample][0])
    folder = work / "runs" / sample
    generator = sample.partition("_")[0]
    kind = "jets" if generator in {"pythia", "herwig", "sherpa"} else "top"
    extract = [str(work / "features"), kind, str(chunk)]
    environment = os.environ | {
        "LHAPDF_DATA_PATH": str(work / "pdfs"),
        "LD_LIBRARY_PATH": str(work),
        "PYTHIA8DATA": str(work / "pythia/share/Pythia8/xmldoc"),
    }
    with chunk.with_suffix(".log").open("w") as log:

        def start(command: list[str]) -> subprocess.Popen[bytes]:
            return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

        if generator == "pythia":
            status = start([*extract, "card.cmnd", seed, events]).wait()
        else:
            pipe = folder / "events.hepmc"
            pipe.unlink(missing_ok=True)
            os.mkfifo(pipe)
            reader = start([*extract, str(pipe)])
            herwig = [
                str(work / "herwig/bin/Herwig"),
                "run",
                "herwig.run",
                "-N",
                events,
                "-s",
                seed,
            ]
            sherpa = [str(work / "sherpa/bin/Sherpa"), "-e", events, "-R", seed]
            status = start(herwig if generator == "herwig" else sherpa).wait()
            if status:
                reader.kill()
            reader.wait()
    if status:
        raise RuntimeError(f"{sample} failed: see {chunk.with_suffix('.log')}")


def generate(work: Path, deadline: float, busy: set[str], lock: threading.Lock) -> None:
    """Run chunks until done or the deadline. `busy` holds the samples of other workers."""

    def chunks_done(sample: str) -> int:
        return len(list((work / "rows" / sample).glob("*.f32")))

    def share_done(sample: str) -> float:
        return chunks_done(sample) / SAMPLES[sample][1]

    while time.monotonic() < deadline:
        with lock:
            ready = [name for name in SAMPLES if (work / "runs" / name / "ready").exists()]
            waiting = [name for name in ready if name not in busy and share_done(name) < 1]
            if not waiting:
                return
            sample = min(waiting, key=share_done)
            busy.add(sample)
        chunk = work / "rows" / sample / f"{chunks_done(sample):04}.f32"
        chunk.parent.mkdir(parents=True, exist_ok=True)
        run_chunk(work, sample, chunk)
        busy.remove(sample)


def main() -> None:
    """Read the command line and run the workers."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder given to setup.sh")
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help="start no chunk after this time"
    )
    parser.add_argument("--workers", type=int, default=2, choices=range(1, len(SAMPLES) + 1))
    options = parser.parse_args()
    job = (
        options.work.resolve(),
        time.monotonic() + 60 * options.minutes,
        set[str](),
        threading.Lock(),
    )
    with ThreadPoolExecutor(options.workers) as pool:
        for worker in [pool.submit(generate, *job) for _ in range(options.workers)]:
            worker.result()


if __name__ == "__main__":
    main()
