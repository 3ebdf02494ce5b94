"""Details on which programs written for scorequant rely."""

import numpy as np
import pytest

import scorebin as sq

SCORES = np.random.default_rng(0).normal(size=(400, 3))
CRITERIA = [sq.DOptimality(), sq.ProfiledDOptimality(0)]


@pytest.mark.parametrize("criterion", CRITERIA, ids=["plain", "profiled"])
def test_a_rejecting_guard_makes_no_exchange(criterion):
    rejecting, exchanging = (
        sq.optimize_partition(
            SCORES, n_bins=6, criterion=criterion, config=sq.MahalanobisLloydConfig(guard=guard)
        )
        for guard in ("reject", "exchange")
    )
    assert rejecting.accepted_moves == 0
    assert not rejecting.exchange_stable
    assert exchanging.exchange_stable
    assert rejecting.objective < exchanging.objective


@pytest.mark.parametrize("criterion", CRITERIA, ids=["plain", "profiled"])
@pytest.mark.parametrize("config", [None, sq.DExchangeConfig(), sq.MahalanobisLloydConfig()])
def test_a_result_agrees_with_its_own_config_and_history(criterion, config):
    result = sq.optimize_partition(SCORES, n_bins=5, criterion=criterion, config=config)
    assert result.best_remaining_gain <= result.config.gain_tolerance < 1e-10
    assert result.objective == result.objective_history[-1]
    assert sq.fit_quantizer(SCORES, n_bins=5).config.gain_tolerance == 0


def test_bins_with_equal_means_do_not_compile():
    result = sq.optimize_partition(
        [0, 2, 0.5, 1.5],
        n_bins=2,
        initial_labels=[0, 0, 1, 1],
        config=sq.DExchangeConfig(gain_tolerance=10),
    )
    with pytest.raises(sq.RefusalError, match="another bin"):
        result.compile_quantizer()


def test_a_start_may_give_any_label_to_a_row_without_weight():
    weights, labels = np.r_[0, np.ones(399)], np.arange(400) % 5
    clean, odd = (
        sq.optimize_partition(SCORES, weights=weights, n_bins=5, initial_labels=start)
        for start in (labels, np.r_[-1, labels[1:]])
    )
    np.testing.assert_array_equal(odd.labels, clean.labels)
