"""A fit on a cluster of processes on the loopback interface, one of which dies under it."""

import os
import signal

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker

import scorebin as sq
from scorebin import analysis as sa
from scorebin.dask import LazySample
from tests.analysis.models import model_of

from .tables import EVENTS, LABELS, NAMES, SCORES, WEIGHTS, array, frame


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Without an address of its own, the scheduler's HTTP server would take a fixed port.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # The surviving worker tries to reach the dead one for this long.
    with dask.config.set({"distributed.comm.timeouts.connect": "5s"}):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
        yield cluster
        cluster.close(timeout=60)


def test_a_worker_killed_in_mid_fit_changes_nothing(cluster, tmp_path):
    def read(block, block_id):
        """Kill this worker, once, as it reads one partition in the first step of refinement."""
        if block_id[0] == 4:
            n_reads = len(list(tmp_path.iterdir()))
            (tmp_path / str(n_reads)).write_text(f"{get_worker().address} {os.getpid()}")
            if n_reads == 3:
                os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return block

    expected = sq.fit_quantizer(LazySample(array(SCORES), array(WEIGHTS)), n_bins=5)
    fragile = array(SCORES).map_blocks(read, meta=np.empty((0, 0)))
    with Client(cluster) as client:
        fit = sq.fit_quantizer(LazySample(fragile, array(WEIGHTS)), n_bins=5)
        labels = fit.labels.compute()
        client.wait_for_workers(2, timeout=60)

    killed, *later = (path.read_text() for path in sorted(tmp_path.iterdir(), key=number)[3:])
    assert later
    assert killed not in later
    assert fit.retention == expected.retention
    np.testing.assert_array_equal(labels, expected.labels.compute())


def number(path):
    return int(path.name)


def test_persisted_rows_pair_with_rows_in_memory(cluster):
    with Client(cluster):
        report = sq.information_report(frame()[NAMES].persist(), array(LABELS).persist(), WEIGHTS)
    expected = sq.information_report(SCORES, LABELS, WEIGHTS)
    assert report.retention == pytest.approx(expected.retention, rel=1e-10)


def test_an_analysis_runs_on_the_cluster(cluster):
    expected = sa.optimize_binning(model_of(EVENTS, event_id="id"), "bdt", 5)
    with Client(cluster):
        binning = sa.optimize_binning(model_of(frame(EVENTS, 3), event_id="id"), "bdt", 5)
    assert binning.sigma == pytest.approx(expected.sigma, rel=1e-9)
