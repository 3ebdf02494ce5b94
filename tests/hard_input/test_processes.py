"""Threads, forks, pickles and interrupts."""

import copy
import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import scorebin as sq
from scorebin import certify, ratios

from .calls import CEILINGS, LABELS, PROFILED, SEARCHES, SOLVERS, S, each, partition, rule

# Enough rows that the work is shared among threads.
LARGE = np.random.default_rng(0).normal(size=(30_000, 3))
LARGE_WEIGHTS = np.random.default_rng(1).lognormal(sigma=0.5, size=30_000)


def contents(outcome):
    return getattr(outcome, "result", outcome).to_dict()


def without_execution(value):
    if not isinstance(value, dict):
        return value
    return {key: without_execution(entry) for key, entry in value.items() if key != "execution"}


@each("search", {name: search for name, search in SEARCHES.items() if name != "proof"})
def test_the_number_of_threads_changes_nothing(search):
    one, many, again = (
        without_execution(
            contents(search(LARGE, LARGE_WEIGHTS, execution=sq.ExecutionConfig(n_threads=n)))
        )
        for n in (1, 3, 3)
    )
    assert one == many == again


def test_reports_do_not_depend_on_the_number_of_threads():
    scores, labels = np.tile(LARGE, (10, 1)), np.tile(LARGE.argmax(axis=1) + (LARGE[:, 0] > 1), 10)
    labels += 3 * (scores[:, 1] > 1)
    for report in (sq.information_report, sq.retention_uncertainty):
        one, many = (
            report(scores, labels, execution=sq.ExecutionConfig(n_threads=n)) for n in (1, 3)
        )
        assert one.to_dict() == many.to_dict()


def large_labels(name):
    return SOLVERS[name](LARGE).labels.tolist()


NAMES = ["partition", "profiled partition", "kmeans"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")
def test_fits_in_forked_children():
    expected = list(map(large_labels, NAMES))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(large_labels, NAMES).get(timeout=120) == expected


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(large_labels, NAMES * 2)) == list(map(large_labels, NAMES)) * 2


TWINS = {"pickle": lambda value: pickle.loads(pickle.dumps(value)), "deepcopy": copy.deepcopy}
VALUES = {name: lambda search=search: search(S) for name, search in SEARCHES.items()} | {
    "rule": lambda: rule(S, validation=S[::2]).result,
    "bare rule": lambda: rule(S).result.quantizer,
    "trace": lambda: rule(S).result.trace,
    "geometry": lambda: partition(S).result.geometry,
    "report": lambda: sq.information_report(S, LABELS),
    "singular report": lambda: sq.information_report(S, LABELS % 2),
    "profiled report": lambda: sq.profiled_information_report(S, LABELS, interest=0),
    "uncertainty": lambda: sq.retention_uncertainty(S, LABELS),
    "stability": lambda: certify.exchange_stability_report(S, LABELS),
    "closure": lambda: ratios.ratio_closure_report(np.exp(S)),
    "sample": lambda: sq.ScoreSample(S, np.arange(300)),
    "certification": certify.CertificationConfig,
}


@each("make", VALUES)
def test_values_survive_copying_and_stay_short(make):
    made = make()
    value = getattr(made, "result", made)
    twins = [twin(value) for twin in TWINS.values()]
    assert all(twin.to_dict() == value.to_dict() for twin in twins)
    assert json.loads(json.dumps(value.to_dict(), allow_nan=False)) == value.to_dict()
    assert len(repr(value)) < 1000


@each("twin", TWINS)
def test_copied_results_still_work(twin):
    assert np.array_equal(twin(rule(S).result).predict_scores(S), rule(S).labels)
    assert np.array_equal(
        twin(partition(S).result).compile_quantizer().predict_scores(S), partition(S).labels
    )
    best = partition(S, criterion=PROFILED).result
    assert twin(CEILINGS["ceiling"](S)).gap_to(twin(best)) > 0


@each("twin", TWINS)
@pytest.mark.parametrize(
    "fail",
    [
        lambda: partition(S, criterion=PROFILED).result.compile_quantizer(),
        lambda: partition(S, n_bins=2),
        lambda: partition(S, n_bins=301),
        lambda: sq.ScoreSchema(["a"]).index("b"),
    ],
)
def test_errors_survive_copying(fail, twin):
    with pytest.raises(sq.ScoreQuantError) as caught:
        fail()
    copied = twin(caught.value)
    assert (type(copied), str(copied), vars(copied)) == (
        caught.type,
        str(caught.value),
        vars(caught.value),
    )


INTERRUPTED = """
import os, signal, sys, threading
import numpy as np
import scorebin as sq
from scorebin.certify import CertificationConfig, certify_partition

signal.signal(signal.SIGINT, signal.default_int_handler)
S = np.random.default_rng(0).normal(size=(100_000, 8))
P = sq.ProfiledDOptimality(0)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print("stopped", sq.optimize_partition(S[:3000], n_bins=9).exchange_stable)
"""
SINGLE_MOVES = "sq.DExchangeConfig(init='random', batch_moves=False)"
# Left alone, each would run for minutes.
ENDLESS = [
    f"sq.optimize_partition(S, n_bins=64, criterion=P, config={SINGLE_MOVES})",
    "sq.optimize_partition(S, n_bins=4096, config=sq.DExchangeConfig(solver_restarts=10_000))",
    "sq.fit_quantizer(S, n_bins=64, config=sq.KMeansConfig(solver_restarts=100_000))",
    "sq.fit_quantizer(S, n_bins=4096, criterion=P)",
    "sq.fit_quantizer(S[:100], n_bins=16, config=sq.SoftVoronoiConfig(max_iter=10**9))",
    "certify_partition(S[:64], n_bins=12, config=CertificationConfig(max_nodes=10**15))",
]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("call", ENDLESS)
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(call):
    command = [sys.executable, "-c", INTERRUPTED.format(call=call)]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert ran.stdout == "stopped True\n", ran.stderr
