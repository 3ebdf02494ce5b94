"""Fits on Dask against fits in memory, and their figures against a recount of their labels."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import scorebin as sq
from scorebin import datasets
from scorebin.dask import LazySample

from .tables import FRAME, N_ROWS, NAMES, SCORES, WEIGHTS, array, frame

PROFILED = sq.ProfiledDOptimality(0)


@pytest.mark.parametrize(
    ("columns", "options", "tolerance"),
    [
        (slice(3), {}, 1e-4),
        (slice(3), {"criterion": sq.DOptimality(np.eye(3) * 5000)}, 1e-4),
        (slice(3), {"criterion": PROFILED}, 1e-4),
        (slice(3), {"criterion": sq.ProfiledDOptimality(0, constraints={1: 0.01, 2: 0.01})}, 1e-4),
        (slice(3), {"config": sq.KMeansConfig()}, 1e-4),
        (slice(3), {"config": sq.SoftVoronoiConfig(max_iter=100, whiten=False)}, 1e-3),
        (slice(1), {"config": sq.ScalarDPConfig()}, 1e-5),
    ],
    ids=["plain", "prior", "profiled", "constrained", "trace", "soft", "scalar"],
)
def test_fits_match_those_in_memory(columns, options, tolerance):
    scores = SCORES[:, columns]
    fit = sq.fit_quantizer(LazySample(array(scores), array(WEIGHTS)), n_bins=5, **options)
    whole = sq.fit_quantizer(sq.ScoreSample(scores, WEIGHTS), n_bins=5, **options)
    assert fit.retention > whole.retention - tolerance
    assert (np.diff(fit.trace.train_hard_retention) > 0).all()

    labels = fit.labels.compute()
    np.testing.assert_array_equal(labels, fit.predict_scores(scores))
    np.testing.assert_array_equal(fit.train_report.bin_counts, np.bincount(labels))
    recount = fit.evaluate_scores(scores, WEIGHTS)
    assert fit.train_report.retention == pytest.approx(recount.retention, rel=1e-10)
    np.testing.assert_allclose(fit.transform.eigenvalues, whole.transform.eigenvalues, 1e-9)


def test_a_profiled_fit_matches_that_in_memory():
    scores, weights = datasets.peak(N_ROWS)
    fit = sq.fit_quantizer(LazySample(array(scores), weights), n_bins=5, criterion=PROFILED)
    whole = sq.fit_quantizer(sq.ScoreSample(scores, weights), n_bins=5, criterion=PROFILED)
    assert fit.retention > whole.retention - 1e-4


def test_a_rule_nearly_blind_to_a_nuisance_holds_on_new_rows():
    train, test = slice(40_000), slice(40_000, None)
    sample = LazySample(array(SCORES[train]), WEIGHTS[train])
    fit = sq.fit_quantizer(sample, n_bins=5, criterion=PROFILED)
    labels = fit.predict_scores(SCORES[test])
    new = sq.retention_uncertainty(SCORES[test], labels, weights=WEIGHTS[test], criterion=PROFILED)
    assert new.estimate > 0.96
    assert new.estimate == pytest.approx(fit.retention, abs=4 * new.standard_error)


def test_the_held_out_error_is_that_of_the_blend_that_all_rows_chose(monkeypatch):
    def plain(sample, *_):
        """Stands for a sample whose halves chose plain D, which all rows then overrule."""
        held_out = sq.fit_quantizer(sample, n_bins=5, criterion=PROFILED).held_out
        fit = sq.fit_quantizer(sample, n_bins=5)
        rule = replace(fit.quantizer, criterion=PROFILED)
        held_out = replace(held_out, blend=1.0, standard_error=7.0)
        return replace(fit, quantizer=rule, config=None, held_out=held_out)

    monkeypatch.setattr("scorebin._scores.fit.on_dask.fit_in_memory", plain)
    held_out = sq.fit_quantizer(array(SCORES), n_bins=5, criterion=PROFILED).held_out
    assert held_out.blend < 1
    assert held_out.retention == held_out.candidates[held_out.blend]
    assert 0 < held_out.standard_error < 0.02


def test_a_table_within_the_sample_gets_the_fit_in_memory():
    fit = sq.fit_quantizer(frame(FRAME[NAMES][:5000]), n_bins=6)
    whole = sq.fit_quantizer(FRAME[NAMES][:5000], n_bins=6)
    np.testing.assert_array_equal(fit.labels.compute(), whole.labels)
    assert fit.schema == whole.schema


def test_a_direction_that_few_rows_carry_is_kept():
    scores = SCORES.copy()
    scores[:, 2] = np.arange(N_ROWS) % 20_000 == 7
    fit = sq.fit_quantizer(array(scores), n_bins=6)
    assert fit.retention > sq.fit_quantizer(scores, n_bins=6).retention - 1e-3
    assert 3 in fit.train_report.bin_counts


def test_the_sample_is_independent_of_a_simulation_with_the_same_seed():
    scores = np.random.default_rng(0).random(N_ROWS)
    fit = sq.fit_quantizer(array(scores, N_ROWS), n_bins=4)
    assert fit.trace.train_hard_retention[0] > fit.retention - 1e-4


@pytest.mark.parametrize("criterion", [None, PROFILED])
@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_unit_of_the_weights_changes_nothing(criterion, unit):
    plain, scaled = (
        sq.fit_quantizer(LazySample(array(SCORES), weights), n_bins=5, criterion=criterion)
        for weights in (WEIGHTS, WEIGHTS * unit)
    )
    assert scaled.retention == pytest.approx(plain.retention, rel=1e-9)
    np.testing.assert_allclose(scaled.metric, plain.metric, atol=1e-9)


def test_a_refusal_says_that_it_is_about_the_sample():
    with pytest.raises(sq.ContractError, match=r"(?s)2 distinct.*sample of .* 60,000 rows"):
        sq.fit_quantizer(array(np.arange(N_ROWS) % 2 + 1.0), n_bins=3)


def test_signed_weights():
    weights = np.where(np.random.default_rng(1).random(N_ROWS) < 0.1, -WEIGHTS, WEIGHTS)
    fit = sq.fit_quantizer(LazySample(array(SCORES), weights), n_bins=5)
    whole = sq.fit_quantizer(sq.ScoreSample(SCORES, weights), n_bins=5)
    assert fit.retention > whole.retention - 1e-3
    np.testing.assert_allclose(
        fit.train_report.bin_weights, np.bincount(fit.labels.compute(), weights)
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_held_out_figures_are_those_of_all_validation_rows(is_lazy):
    held = FRAME[["b", "a", "mu"]][30_000:]
    fit = sq.fit_quantizer(
        frame(FRAME[NAMES][:30_000]),
        validation=frame(held) if is_lazy else held,
        n_bins=5,
        criterion=sq.ProfiledDOptimality("mu"),
    )
    expected = sq.retention_uncertainty(held[NAMES], fit.predict_scores(held), criterion=PROFILED)
    assert fit.held_out.retention == pytest.approx(expected.estimate, rel=1e-10)
    assert fit.held_out.standard_error == pytest.approx(expected.standard_error, rel=1e-8)
    assert fit.validation_report.bin_counts.sum() == 30_000


def test_a_provider_runs_on_each_partition():
    provider = sq.ScoreFunction(
        lambda x: np.column_stack([x[:, 0], x[:, 1] ** 3]), schema=["u", "v"]
    )
    fit = sq.fit_quantizer(
        frame()[["mu", "a"]], provider=provider, n_bins=4, validation=frame()[["a", "mu"]]
    )
    scores = provider.score(SCORES)
    np.testing.assert_array_equal(fit.labels.compute(), fit.predict_scores(scores))
    assert fit.retention == pytest.approx(fit.evaluate_scores(scores).retention)
    assert fit.held_out.retention == pytest.approx(fit.retention)
    assert fit.source_kind == "observation_sample"


def test_a_result_is_saved_without_its_labels(tmp_path):
    fit = sq.fit_quantizer(frame()[NAMES], n_bins=4)
    assert json.loads(json.dumps(fit.to_dict()))["labels"] is None
    assert pickle.loads(pickle.dumps(fit)).retention == fit.retention
    loaded = sq.Quantizer.load(fit.quantizer.save(tmp_path / "rule.json"))
    np.testing.assert_array_equal(loaded.predict_scores(FRAME), fit.labels.compute())
