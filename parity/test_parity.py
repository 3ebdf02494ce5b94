"""scorebin beside scorequant 0.4.0, which runs as a black box. Run it with ``make parity``."""

import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest
import scorequant as peer

import scorebin as ours
from scorebin import datasets
from tests.interface import describe

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:scorequant")

HERE = Path(__file__).parent
BOTH = (ours, peer)
N_BINS = 6
TABLES = {
    f"{name}-{seed}": make(seed)
    for name, make in {
        "peak": lambda seed: datasets.peak(1500, seed),
        "gaussian": lambda seed: datasets.gaussian(1000, 3, seed),
        "templates": lambda seed: datasets.templates(1500, 4, seed),
        "heavy_tails": lambda seed: datasets.heavy_tails(1000, 3, seed),
    }.items()
    for seed in range(3)
}
each_table = pytest.mark.parametrize(("scores", "weights"), TABLES.values(), ids=TABLES)
# These follow the rank rule, which differs on purpose, or are settings and not findings.
NOT_COMPARED = {"rank_threshold", "gain_tolerance", "criterion", "schema", "nodes_explored"}


def on_cpu(sq):
    """The peer's NumPy backend has no compile time to wait for."""
    return {"execution": sq.ExecutionConfig(backend="numpy")}


def size_of_terms(report, field):
    """A field that is the difference of two large terms is only as accurate as they are."""
    if field == "psd_residual_min_eigenvalue":
        return report.fisher_unbinned.max()
    if isinstance(report, peer.results.ProfiledGeometryReport) and field.startswith(
        ("metric", "max")
    ):
        # The metric has rank one in theory, so its other eigenvalues are the peer's rounding error.
        *noise, size = np.sort(np.abs(np.linalg.eigvalsh(report.metric)))
        return np.abs(getattr(report, field)).max() * (1 + 2e9 * max(noise) / size)
    return None


def assert_same(mine, theirs, name="result", scale=None):
    """Equal to 1e-9 of the largest entry, in every field that the peer's result has."""
    if dataclasses.is_dataclass(theirs):
        for field in {field.name for field in dataclasses.fields(theirs)} - NOT_COMPARED:
            size = size_of_terms(theirs, field)
            assert_same(getattr(mine, field), getattr(theirs, field), f"{name}.{field}", size)
    elif theirs is None or isinstance(theirs, str | bool):
        assert mine == theirs, name
    else:
        assert np.shape(mine) == np.shape(theirs), name
        scale = scale or np.abs(np.nan_to_num(theirs, neginf=0)).max()
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-9 * scale + 1e-13, err_msg=name)


def test_the_pinned_interface_is_the_peers():
    pinned = HERE.parent / "tests" / "data" / "scorequant_0.4.0_api.json"
    assert describe("scorequant") == json.loads(pinned.read_text())


REPORTS = {
    "fisher": lambda sq, s, b, w: sq.information.fisher_information(s, w),
    "binned": lambda sq, s, b, w: sq.information.binned_fisher_information(s, b, w),
    "fractional": lambda sq, s, b, w: sq.information.fractional_fisher_information(
        s, 0.7 * np.eye(N_BINS)[b] + 0.3 / N_BINS, w
    ),
    "efficient": lambda sq, s, b, w: sq.information.efficient_scores(s, interest=(2, 0), weights=w),
    "information": lambda sq, s, b, w: sq.information_report(
        s, b, w, n_bins=N_BINS + 1, **on_cpu(sq)
    ),
    "profiled": lambda sq, s, b, w: sq.information.profiled_information_report(
        s, b, interest=(0,), weights=w
    ),
    "two_of_interest": lambda sq, s, b, w: sq.information.profiled_information_report(
        s, b, interest=(2, 0), weights=w
    ),
    "uncertainty": lambda sq, s, b, w: sq.retention_uncertainty(s, b, **on_cpu(sq)),
    "stability": lambda sq, s, b, w: sq.certify.exchange_stability_report(
        s, b, weights=w, **on_cpu(sq)
    ),
    "profiled_stability": lambda sq, s, b, w: sq.certify.exchange_stability_report(
        s, b, weights=w, criterion=sq.ProfiledDOptimality((0,)), **on_cpu(sq)
    ),
    "ceiling": lambda sq, s, b, w: sq.efficient_score_bound(
        s, interest=(0,), weights=w, n_bins=N_BINS, **on_cpu(sq)
    ),
}


@each_table
@pytest.mark.parametrize("name", REPORTS)
def test_reports_on_the_same_labels(name, scores, weights):
    labels = np.array(ours.optimize_partition(scores, weights=weights, n_bins=N_BINS).labels)
    labels[::50] = (labels[::50] + 1) % N_BINS
    assert_same(*(REPORTS[name](sq, scores, labels, weights) for sq in BOTH))


@each_table
@pytest.mark.parametrize("is_profiled", [False, True])
def test_partition_fields_on_the_same_labels(is_profiled, scores, weights):
    def solve(sq, labels):
        return sq.optimize_partition(
            scores,
            weights=weights,
            n_bins=N_BINS,
            criterion=sq.ProfiledDOptimality((0,)) if is_profiled else sq.DOptimality(),
            config=sq.DExchangeConfig(),
            initial_labels=labels,
            **on_cpu(sq),
        )

    stable = solve(ours, None).labels
    mine, theirs = (solve(sq, stable) for sq in BOTH)
    for field in dataclasses.fields(theirs):
        if field.name not in {"config", "execution", "provenance", "transform", *NOT_COMPARED}:
            values = (getattr(result, field.name) for result in (mine, theirs))
            assert_same(
                *(np.asarray(v, float) if field.name.endswith("mask") else v for v in values),
                field.name,
            )
    assert_same(mine.transform.matrix, theirs.transform.matrix)


RULES = {
    "exchange": lambda sq: {},
    "lloyd": lambda sq: {"config": sq.MahalanobisLloydConfig()},
    "kmeans": lambda sq: {"criterion": sq.NormalizedTrace(), "config": sq.KMeansConfig()},
    "soft": lambda sq: {"config": sq.SoftVoronoiConfig(max_iter=150)},
    "profiled_soft": lambda sq: {
        "criterion": sq.ProfiledDOptimality(("p0",)),
        "config": sq.SoftVoronoiConfig(max_iter=150),
    },
    "scalar": lambda sq: {"config": sq.ScalarDPConfig()},
}


def fit(sq, name, scores, weights, **options):
    scores = scores[:, :1] if name == "scalar" else scores
    schema = sq.ScoreSchema(tuple(f"p{at}" for at in range(scores.shape[1])))
    provenance = sq.ScoreProvenance("exact", "parity", (1.0,) * scores.shape[1], {"μ": [1, 2]})
    sample = sq.ScoreSample(scores, weights, schema=schema, provenance=provenance)
    return sq.fit_quantizer(sample, n_bins=N_BINS, **(options or RULES[name](sq)), **on_cpu(sq))


def assert_exchanged(rule, reader, scores, path):
    loaded = reader.Quantizer.load(rule.save(path))
    fresh = scores[:, : rule.input_dim] * np.random.default_rng(0).uniform(
        0.5, 1.5, (len(scores), 1)
    )
    assert np.array_equal(
        loaded.predict_scores(fresh, **on_cpu(reader)), rule.predict_scores(fresh)
    )
    for part in ("schema", "provenance", "criterion"):
        assert getattr(loaded, part).to_dict() == getattr(rule, part).to_dict()


@each_table
@pytest.mark.parametrize("name", RULES)
def test_rules_are_exchanged_and_ours_is_no_worse(name, scores, weights, tmp_path):
    mine, theirs = (fit(sq, name, scores, weights) for sq in BOTH)
    assert_exchanged(mine.quantizer, peer, scores, tmp_path / "ours.sqz")
    assert_exchanged(theirs.quantizer, ours, scores, tmp_path / "peer.sqz")
    report = theirs.train_profiled_report or theirs.train_report
    rival = (
        report.arithmetic_mean_retention if name == "kmeans" else report.geometric_mean_retention
    )
    assert mine.retention >= rival - 1e-9


@each_table
def test_the_peer_applies_our_default_profiled_rule(scores, weights, tmp_path):
    rule = fit(ours, None, scores, weights, criterion=ours.ProfiledDOptimality("p0")).quantizer
    assert_exchanged(rule, peer, scores, tmp_path / "rule.sqz")


@each_table
@pytest.mark.parametrize("interest", [None, (0,), (0, 1)])
@pytest.mark.parametrize("config", [None, "DExchangeConfig", "MahalanobisLloydConfig"])
def test_our_partitions_are_no_worse(config, interest, scores, weights):
    mine, theirs = (
        sq.optimize_partition(
            scores,
            weights=weights,
            n_bins=N_BINS,
            criterion=interest and sq.ProfiledDOptimality(interest),
            config=config and getattr(sq, config)(),
            **on_cpu(sq),
        )
        for sq in BOTH
    )
    assert mine.objective >= theirs.objective - 1e-9


@each_table
def test_proofs_agree(scores, weights):
    mine, theirs = (
        sq.certify.certify_partition(scores[:11], weights=weights[:11], n_bins=5, **on_cpu(sq))
        for sq in BOTH
    )
    assert mine.status == theirs.status == "optimal"
    assert_same(mine.objective, theirs.objective)


@pytest.mark.parametrize("path", sorted(HERE.glob("programs/*.py")), ids=lambda path: path.stem)
def test_a_program_runs_with_its_imports_changed(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    written = path.read_text("utf-8")
    changed = re.sub(r"^(import|from) scorequant", r"\1 scorebin", written, flags=re.MULTILINE)
    mine, theirs = {}, {}
    exec(changed, mine)
    exec(written, theirs)
    assert mine["sq"] is ours
    for name, finding in theirs["findings"].items():
        assert_same(mine["findings"][name], finding, name)
