"""What each heuristic of the search and of the default profiled rule is worth.

Each is switched off in turn, on the same tables and seeds. Plain D is judged on its own rows, and
a profiled rule on new ones. A change is in units of 1e-4 of retention; negative means that the
heuristic helps. Time is CPU time on one thread, relative to the default.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from unittest.mock import patch

import numpy as np

import scorebin as sq
from scorebin import datasets
from scorebin._base.types import Floats
from scorebin._scores.fit import selection
from scorebin._scores.measure.task import CORE_TUNING

Table = tuple[Floats, Floats]
PROFILED = sq.ProfiledDOptimality(0)
NEW_ROWS = 100_000

SEARCH = {
    "growth": 1e9,
    "max_batches": 1,
    "centre_trials": 1,
    "relocated_share": 0,
    "steps_per_stage": 300,
    "first_steps": 20,
    "crowded_rows": 1e9,
    "same_within": 0,
    "lag_errors": 1e9,
    "jolt_batches": 0,
    "second_chance": 0,
}
RULE = {
    "noise_floor": 0,
    "large_table": 0,
    "fresh_starts": 1,
    "continuation": 0,
    "candidate_scans": 1,
    "final_scans": 6,
    "balancing_steps": 0,
    "refuting_errors": 1e9,
    "survival": False,
    "tie_digits": 15,
    "most_clearings": 0,
    "most_splits": 1,
}


def tables(n_rows: int, seed: int) -> Iterator[tuple[Table, int]]:
    yield datasets.gaussian(n_rows, 3, seed), 8
    yield datasets.gaussian(n_rows, 5, seed), 12
    yield datasets.templates(n_rows, 4, seed), 6
    yield datasets.templates(n_rows, 6, seed), 16
    yield datasets.heavy_tails(n_rows, 3, seed), 6
    yield datasets.peak(n_rows, seed), 5
    scores, weights = datasets.templates(n_rows, 3, seed)
    scores[0, 1] = 30 * scores[:, 1].std()  # A misreconstructed event.
    yield (scores, weights), 5


def plain(table: Table, n_rows: int, n_bins: int) -> float:
    scores, weights = (part[:n_rows] for part in table)
    return sq.optimize_partition(scores, weights=weights, n_bins=n_bins).retention


def profiled(table: Table, n_rows: int, n_bins: int) -> float:
    train = sq.ScoreSample(*(part[:n_rows] for part in table))
    scores, weights = (part[n_rows:] for part in table)
    labels = sq.fit_quantizer(train, n_bins=n_bins, criterion=PROFILED).predict_scores(scores)
    return sq.profiled_information_report(scores, labels, weights=weights, interest=0).retention


def ablate(
    judge: Callable[[Table, int, int], float],
    switches: dict[str, float],
    sizes: list[int],
    seeds: range,
) -> None:
    cases = [
        (table, size, n_bins)
        for size in sizes
        for seed in seeds
        for table, n_bins in tables(size + NEW_ROWS, seed)
    ]

    def measure(change: dict[str, float]) -> tuple[Floats, float]:
        own = {name: change[name] for name in change.keys() & selection.TUNING._fields}
        core = {name: change[name] for name in change.keys() - own.keys()}
        tuning, start = selection.TUNING._replace(**own), time.process_time()
        with patch.dict(CORE_TUNING, core), patch.object(selection, "TUNING", tuning):
            retentions = np.array([judge(*case) for case in cases])
        return retentions, time.process_time() - start

    default, seconds = measure({})
    print(f"{judge.__name__}: {len(cases)} fits, mean {default.mean():.5f}, {seconds:.1f} s")
    print(f"{'switched off':18} {'change':>16} {'worst':>9} {'time':>6}")
    for name, value in switches.items():
        retentions, own_seconds = measure({name: value})
        change = 1e4 * (retentions - default)
        error = change.std(ddof=1) / len(change) ** 0.5
        print(
            f"{name:18} {change.mean():8.2f} ± {error:5.2f} {change.min():9.1f} "
            f"{own_seconds / seconds:6.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the options to switch off; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--rows", type=int, nargs="+", help="in place of the usual sizes")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    sq.set_threads(1)
    for judge, switches, sizes in (
        (plain, SEARCH, [1_000, 15_000, 200_000]),
        (profiled, RULE, [1_000, 6_000, 60_000]),
    ):
        if chosen := {n: v for n, v in switches.items() if n in (options.only or switches)}:
            ablate(judge, chosen, options.rows or sizes, seeds)


if __name__ == "__main__":
    main()
