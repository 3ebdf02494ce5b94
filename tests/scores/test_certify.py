"""Branch and bound, against enumeration."""

import itertools

import numpy as np
import pytest

import scorebin as sq
from scorebin.certify import CertificationConfig, certify_partition


def objectives(scores, weights, labellings, n_bins, prior):
    members = np.eye(n_bins)[labellings] * weights[:, None]
    totals = members.sum(axis=1)
    sums = members.transpose(0, 2, 1) @ scores
    roots = sums / np.sqrt(np.where(totals > 0, totals, 1))[..., None]
    binned = np.linalg.slogdet(roots.transpose(0, 2, 1) @ roots + prior).logabsdet
    return binned - np.linalg.slogdet(scores.T * weights @ scores + prior).logabsdet


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_bins", "prior_rank"),
    [(9, 1, 3, 0), (9, 2, 3, 0), (9, 2, 2, 0), (8, 3, 4, 0), (9, 5, 3, 4), (7, 12, 3, 12)],
)
@pytest.mark.parametrize("seed", range(4))
def test_the_optimum_is_that_of_enumeration(n_rows, n_columns, n_bins, prior_rank, seed):
    random = np.random.default_rng(seed)
    scores = random.standard_t(3, size=(n_rows, n_columns)) + 0.3
    weights = random.lognormal(size=n_rows)
    root = random.normal(size=(prior_rank, n_columns))
    prior = root.T @ root
    every = np.array([(0, *rest) for rest in itertools.product(range(n_bins), repeat=n_rows - 1)])
    optimum = objectives(scores, weights, every, n_bins, prior).max()

    problem = {"weights": weights, "n_bins": n_bins, "criterion": sq.DOptimality(prior)}
    for incumbent in (None, np.arange(n_rows) % n_bins):
        proof = certify_partition(scores, incumbent=incumbent, **problem)
        assert (proof.status, proof.gap, proof.upper_bound) == ("optimal", 0, proof.objective)
        assert proof.objective == pytest.approx(optimum, abs=1e-9)
        reached = objectives(scores, weights, proof.labels[None], n_bins, prior)[0]
        assert reached == pytest.approx(optimum, abs=1e-9)
    started = objectives(scores, weights, incumbent[None], n_bins, prior)[0]
    assert proof.incumbent_was_optimal == (started > optimum - 1e-10)
    assert certify_partition(scores, incumbent=proof.labels, **problem).incumbent_was_optimal


def test_a_larger_table_agrees_with_the_scalar_programme():
    scores = np.random.default_rng(0).normal(size=40)
    exact = sq.fit_quantizer(scores, n_bins=4, config=sq.ScalarDPConfig())
    proof = certify_partition(scores, n_bins=4, incumbent=np.arange(40) % 4)
    assert proof.status == "optimal"
    assert proof.objective == pytest.approx(exact.train_report.logdet_retention, abs=1e-12)


@pytest.mark.parametrize("max_nodes", [1, 10, 100, 1000])
def test_a_spent_budget_still_gives_a_ceiling(max_nodes):
    scores = np.random.default_rng(0).normal(size=(30, 3))
    optimum = certify_partition(scores, n_bins=4)
    assert optimum.status == "optimal"
    short = certify_partition(scores, n_bins=4, config=CertificationConfig(max_nodes))
    assert (short.status, short.incumbent_was_optimal) == ("budget_exhausted", False)
    assert short.nodes_explored <= max_nodes
    assert short.objective - 1e-12 <= optimum.objective <= short.upper_bound <= 1e-9
    assert short.gap == short.upper_bound - short.objective


def test_equal_rows_and_rows_without_weight_do_not_count_against_max_rows():
    scores = np.random.default_rng(0).normal(size=(200, 2))
    small = certify_partition(scores[:12], n_bins=3)
    table = np.vstack([np.tile(scores[:12], (10, 1)), scores])
    proof = certify_partition(table, weights=np.arange(320) < 120, n_bins=3)
    assert proof.objective == pytest.approx(small.objective)
    assert np.array_equal(proof.labels[:12], proof.labels[120:132])


def test_a_singular_incumbent_is_replaced():
    scores = [[1, 0], [-1, 0], [0, 1], [0, -1], [2, 0], [-2, 0]]
    proof = certify_partition(scores, n_bins=3, incumbent=[0, 1, 2, 2, 0, 1])
    assert not proof.incumbent_was_optimal
    assert proof.objective == pytest.approx(certify_partition(scores, n_bins=3).objective)


def test_signed_weights_keep_every_bin_positive():
    scores = np.random.default_rng(0).normal(size=(24, 2))
    weights = np.where(np.arange(24) % 8, 1, -0.4)
    proof = certify_partition(scores, weights=weights, n_bins=3)
    report = sq.information_report(scores, proof.labels, weights)
    assert proof.status == "optimal"
    assert report.bin_weights.min() > 0
    assert proof.objective == pytest.approx(report.logdet_retention)


def test_refusals():
    scores = np.random.default_rng(0).normal(size=(65, 2))
    for table, arguments, message in [
        (scores, {}, "max_rows=64"),
        (scores[:9], {"criterion": sq.ProfiledDOptimality(0)}, "efficient_score_bound"),
        (scores[:9], {"incumbent": np.arange(9) % 2}, "bin 2 has no weight"),
    ]:
        with pytest.raises(sq.ContractError, match=message):
            certify_partition(table, n_bins=3, **arguments)
    with pytest.raises(sq.ContractError, match="512"):
        CertificationConfig(max_rows=513)
