"""Reports and labels from Dask equal those from memory, and nothing is gathered unasked."""

import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

import scorebin as sq
from scorebin import _core
from scorebin.dask import LazySample
from scorebin.decorrelation import distance_correlation
from scorebin.sklearn import FisherBinner

from .tables import FRAME, LABELS, N_ROWS, NAMES, SCORES, WEIGHTS, array, frame

RULE = sq.fit_quantizer(FRAME[NAMES][:3000], n_bins=5).quantizer


def assert_same(found, expected, rtol=1e-9):
    expected = expected.to_dict()
    for name, value in found.to_dict().items():
        if np.asarray(value).dtype.kind == "f":
            scale = np.abs(np.asarray(expected[name], float)).max(initial=0)
            np.testing.assert_allclose(value, expected[name], rtol, rtol * scale, err_msg=name)
        else:
            assert value == expected[name], name


def never_compute(*_, **__):
    raise AssertionError("something was computed")


def held_ways():
    lazy, other = frame(), frame(n_partitions=3)
    uneven = da.from_array(SCORES, chunks=((0, 10, 0, N_ROWS - 10, 0), (1, 2)))
    return {
        "arrays": (array(SCORES), array(LABELS), array(WEIGHTS)),
        "other chunks": (uneven, array(LABELS, 12_000), array(WEIGHTS, 999)),
        "one frame": (lazy[NAMES], lazy["label"], lazy["w"]),
        "two frames": (lazy[NAMES], other["label"], other["w"]),
        "frame and array": (lazy[NAMES], array(LABELS), WEIGHTS),
        "unknown chunks": (lazy[NAMES].values, LABELS.tolist(), FRAME["w"]),
        "dict": ({name: array(FRAME[name].to_numpy()) for name in NAMES}, LABELS, lazy["w"]),
    }


@pytest.mark.parametrize("way", held_ways())
def test_reports_equal_those_in_memory(way):
    scores, labels, weights = held_ways()[way]
    expected = sq.information_report(SCORES, LABELS, WEIGHTS)
    assert_same(sq.information_report(scores, labels, weights), expected)


def test_matrices_and_profiled_reports():
    lazy = frame()
    sample = LazySample(lazy, lazy["w"], schema=NAMES)
    np.testing.assert_allclose(sq.fisher_information(sample), SCORES.T * WEIGHTS @ SCORES, 1e-10)
    np.testing.assert_allclose(
        sq.binned_fisher_information(sample, lazy["label"], n_bins=7),
        sq.binned_fisher_information(SCORES, LABELS, WEIGHTS),
        1e-10,
    )
    options = {"interest": "mu", "constraints": {"b": 0.05}}
    assert_same(
        sq.profiled_information_report(sample, lazy["label"], **options),
        sq.profiled_information_report(FRAME[NAMES], LABELS, weights=WEIGHTS, **options),
    )
    assert_same(RULE.evaluate_scores(lazy, lazy["w"]), RULE.evaluate_scores(FRAME, WEIGHTS))


def test_parquet_columns_stay_paired(tmp_path):
    wide = FRAME.assign(**{f"spare{at}": 0.0 for at in range(9)})
    frame(wide, 12).to_parquet(tmp_path, write_index=False)
    lazy = dd.read_parquet(tmp_path)
    lazy = lazy[lazy["a"] > -0.9]
    kept = FRAME[FRAME["a"] > -0.9]
    labels = RULE.predict_scores(lazy)
    expected = RULE.evaluate_scores(kept, kept["w"])
    assert_same(sq.information_report(lazy[NAMES], labels, lazy["w"]), expected)
    labelled = lazy.assign(bin=labels).compute()
    np.testing.assert_array_equal(labelled["bin"], RULE.predict_scores(kept))


@pytest.mark.parametrize(
    ("scores", "weights"),
    [
        (SCORES * [1e9, 1, 1e-9], None),
        (SCORES + 1e5, None),
        (np.column_stack([SCORES, SCORES[:, 0] + SCORES[:, 1]]), None),
        (np.column_stack([SCORES, SCORES[:, 0] + SCORES[:, 1]]).astype(np.float32), None),
        (SCORES * (np.arange(N_ROWS) > 20_000)[:, None], None),
        (SCORES[:, 0], WEIGHTS * 1e-300),
        (SCORES, WEIGHTS * 1e300),
        (SCORES, np.where(np.arange(N_ROWS) < 7000, 0, WEIGHTS)),
        (SCORES, np.where(np.arange(N_ROWS) < 7000, -WEIGHTS, WEIGHTS)),
    ],
    ids=["units", "offset", "sum", "float32", "zeros", "tiny", "huge", "unweighted", "negative"],
)
def test_awkward_tables(scores, weights):
    found = sq.information_report(array(scores), LABELS, weights)
    expected = sq.information_report(scores, LABELS, weights)
    assert found.effective_rank == expected.effective_rank
    assert found.retention == pytest.approx(expected.retention, rel=1e-8)


def test_labels_are_lazy_and_matched_by_name():
    reordered = frame()[["w", "b", "a", "mu"]]
    columns = {name: array(FRAME[name].to_numpy()) for name in ("b", "mu", "a")}
    split = da.from_array(SCORES, chunks=((0, 100, N_ROWS - 100), (2, 1)))
    with dask.config.set(scheduler=never_compute):
        labels = [RULE.predict_scores(rows) for rows in (reordered, columns, split)]
        with pytest.raises(sq.ContractError, match="no column 'a'"):
            RULE.predict_scores(frame()[["mu", "b"]])
        with pytest.raises(sq.ContractError, match="2 columns"):
            RULE.predict_scores(array(SCORES[:, :2]))
    assert isinstance(labels[0], dd.Series)
    assert labels[2].shape == (N_ROWS,)
    for each in labels:
        np.testing.assert_array_equal(each.compute(), RULE.predict_scores(SCORES))


@pytest.mark.parametrize(
    "call",
    [
        lambda rows: sq.optimize_partition(rows, n_bins=5),
        lambda rows: sq.optimize_partition(LazySample(rows), n_bins=5),
        lambda rows: sq.scan_bin_budget(rows),
        lambda rows: sq.ScoreSample(rows),
        lambda rows: sq.ObservationSample(rows),
        lambda rows: sq.retention_uncertainty(rows, LABELS),
        lambda rows: sq.fit_quantizer(SCORES, n_bins=5, validation=rows),
        lambda rows: sq.information_report(SCORES, RULE.predict_scores(rows)),
        lambda rows: distance_correlation(rows, rows),
        lambda rows: sq.ScoreFunction(np.asarray).score(rows),
        lambda rows: FisherBinner().fit(rows),
        lambda rows: sq.fisher_information([rows, rows]),
    ],
)
@pytest.mark.parametrize("rows", [array(SCORES), frame()[NAMES]], ids=["array", "frame"])
def test_other_calls_refuse_without_computing(call, rows):
    with dask.config.set(scheduler=never_compute), pytest.raises(ValueError, match="is a Dask"):
        call(rows)


def test_faults_name_their_partition():
    spoiled = SCORES.copy()
    spoiled[14_003, 1] = np.nan
    with pytest.raises(sq.ContractError, match=r"partition 2, scores .* NaN .* row 3, column 1"):
        sq.fisher_information(array(spoiled))
    with pytest.raises(sq.ContractError, match="59,999 rows"):
        sq.fisher_information(array(SCORES), WEIGHTS[1:])
    lazy = frame()
    with pytest.raises(sq.ContractError, match="same partitions"):
        sq.fisher_information(lazy[NAMES], lazy[lazy["a"] > 0]["w"])
    with pytest.raises(sq.ContractError, match="positive sum"):
        sq.fisher_information(lazy[NAMES], -lazy["w"])
    with pytest.raises(sq.ContractError, match="empty"):
        sq.fisher_information(lazy[lazy["a"] > 2])


def test_a_task_keeps_the_core_on_its_own_thread(monkeypatch):
    seen, bin_totals = [], _core.bin_totals

    def watched(*arguments):
        seen.append((threading.current_thread().name, _core.set_inline(True)))
        return bin_totals(*arguments)

    monkeypatch.setattr(_core, "bin_totals", watched)
    with dask.config.set(scheduler="sync"):
        sq.information_report(array(SCORES, 30_000), LABELS)
    assert seen == [("MainThread", True)] * 2
    assert not _core.set_inline(False)
