"""Fit rules to rows in Parquet on a cluster on this machine, and measure the workers' memory.

It writes 32 bytes a row to a temporary folder. Then it analyses events of 173 bytes each.
Last it compares the retention with that of the fit in memory, on smaller tables. Unix only.
"""

import argparse
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import scorebin as sq
from scorebin import analysis as sa
from scorebin import datasets
from scorebin._base.dask.blocks import Blocks
from scorebin.dask import LazySample
from tests.analysis.models import many_variations, many_variations_model

ROWS_PER_FILE = 1_000_000
EVENTS_PER_FILE = 250_000
N_VARIATIONS = 20
NAMES = ["mu", "a", "b"]
CRITERIA = {"plain D": sq.DOptimality(), "profiled": sq.ProfiledDOptimality("mu")}
TABLES = {
    "peak": datasets.peak,
    "templates": partial(datasets.templates, n_columns=3),
    "heavy_tails": partial(datasets.heavy_tails, n_columns=3),
    "gaussian": partial(datasets.gaussian, n_columns=3),
}


def write(path, scores, weights):
    frame = pd.DataFrame(scores, columns=NAMES).assign(weight=weights)
    frame.to_parquet(path, index=False, compression=None, use_dictionary=False)


def write_peak(seed, folder):
    write(folder / f"{seed:05}.parquet", *datasets.peak(ROWS_PER_FILE, seed))


def fit(folder, criterion):
    frame = dd.read_parquet(folder)
    start = time.perf_counter()
    sample = LazySample(frame[NAMES], frame["weight"])
    result = sq.fit_quantizer(sample, n_bins=8, criterion=criterion)
    return result, time.perf_counter() - start


def peak_megabytes():
    size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(size / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def peak_memory(client):
    workers = sorted(client.run(peak_megabytes).values())
    return f"peak MB of the workers {workers}, of the client {peak_megabytes()}"


def large(client, n_files):
    with tempfile.TemporaryDirectory() as folder:
        client.gather(client.map(write_peak, range(n_files), folder=Path(folder)))
        for name, criterion in CRITERIA.items():
            result, seconds = fit(folder, criterion)
            print(
                f"{name}: {result.train_report.bin_counts.sum():,} rows in {seconds:.0f} s, "
                f"retention {result.retention:.6f} after {len(result.trace.steps) - 1} steps; "
                + peak_memory(client),
                flush=True,
            )


def against_memory(n_files):
    """Compare on the fitted rows, and on as many new ones."""
    print("| Table | Criterion | In memory | Dask less that | The same on new rows |")
    print("| --- | --- | --- | --- | --- |")
    n_rows = n_files * ROWS_PER_FILE
    for table, make in TABLES.items():
        scores, weights = make(2 * n_rows)
        whole = sq.ScoreSample(scores[:n_rows], weights[:n_rows], schema=NAMES)
        new = sq.ScoreSample(scores[n_rows:], weights[n_rows:], schema=NAMES)
        with tempfile.TemporaryDirectory() as folder:
            for at in range(n_files):
                rows = slice(at * ROWS_PER_FILE, (at + 1) * ROWS_PER_FILE)
                write(Path(folder, f"{at:05}.parquet"), scores[rows], weights[rows])
            for name, criterion in CRITERIA.items():
                lazy = fit(folder, criterion)[0]
                eager = sq.fit_quantizer(whole, n_bins=8, criterion=criterion)
                ours, theirs = (
                    sq.retention_uncertainty(new, r.predict_scores(new), criterion=criterion)
                    for r in (lazy, eager)
                )
                gaps = lazy.retention - eager.retention, ours.estimate - theirs.estimate
                cells = f"{eager.retention:.6f} | {gaps[0]:+.1e} | {gaps[1]:+.1e}"
                print(f"| `{table}` | {name} | {cells} |", flush=True)


def write_events(seed, folder, n_files):
    events = pd.DataFrame(many_variations(EVENTS_PER_FILE, N_VARIATIONS, seed))
    weights = events.columns[2:]
    events[weights] = (events[weights] / n_files).astype("float32")
    events = events.astype({"process": "category"})
    events.to_parquet(
        folder / f"{seed:05}.parquet", index=False, compression=None, use_dictionary=["process"]
    )


def analysis(client, n_files):
    with tempfile.TemporaryDirectory() as folder:
        client.gather(
            client.map(write_events, range(n_files), folder=Path(folder), n_files=n_files)
        )
        client.restart()  # The peak memory is to be that of the analysis, not of the writing.
        with patch.object(Blocks, "reduce", autospec=True, side_effect=Blocks.reduce) as passes:
            start, frame = time.perf_counter(), dd.read_parquet(folder, split_row_groups=False)
            model = many_variations_model(frame, N_VARIATIONS)
            binning = sa.optimize_binning(model, "bdt", 8)
        print(
            f"analysis: {model.n_events:,} events in {time.perf_counter() - start:.0f} s and "
            f"{passes.call_count} passes, sigma {binning.sigma:.4f}; {peak_memory(client)}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=100, help="rows of the large table")
    parser.add_argument("--compared", type=int, default=4, help="millions of rows to compare on")
    parser.add_argument("--events", type=int, default=100, help="millions of events to analyse")
    arguments = parser.parse_args()
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        if arguments.millions:
            large(client, arguments.millions)
        if arguments.events:
            analysis(client, arguments.events * 1_000_000 // EVENTS_PER_FILE)
        if arguments.compared:
            against_memory(arguments.compared)


if __name__ == "__main__":
    main()
