"""Rounding neither passes for information nor decides a result."""

import io

import numpy as np
import pytest

import scorebin as sq
from scorebin import datasets

from .calls import SOLVERS, each


def through_text(table, form):
    text = io.StringIO()
    np.savetxt(text, table, form)
    return np.loadtxt(io.StringIO(text.getvalue()))


@pytest.mark.parametrize("form", ["%.5g", "%.6g", "%.10g", "%.8e", "%.6f", "%.4f"])
def test_the_rounding_of_a_text_file_is_not_a_direction(form):
    scores, weights = datasets.peak(20_000)
    table = np.column_stack([scores, scores[:, 1] + scores[:, 2]])
    rounded = sq.optimize_partition(through_text(table, form), weights=weights, n_bins=6)
    assert rounded.rank == 3
    kept = sq.information_report(scores, rounded.labels, weights).retention
    assert kept == pytest.approx(0.9765, abs=1e-4)


def test_real_directions_survive_a_text_file():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 2000))
    grid = np.arange(2000) / 1000
    tables = [
        through_text(np.column_stack([x, x + 1e-3 * y]), "%.6g"),
        through_text(np.column_stack([1e9 * x, 1e-9 * y]), "%.6g"),
        np.column_stack([grid, grid + 1e-7 * y]),
        np.column_stack([np.full(2000, 1000.0), 1000 + random.integers(3, size=2000) / 100]),
    ]
    assert [sq.optimize_partition(table, n_bins=3).rank for table in tables] == [2] * 4


@each("solve", {name: solve for name, solve in SOLVERS.items() if name != "proof"})
def test_the_last_bits_of_the_weights_decide_no_label(solve):
    for seed in range(25):
        random = np.random.default_rng(seed)
        scores = random.normal(size=(random.choice([300, 1000]), 3))
        weights = random.uniform(0.5, 2, len(scores))
        np.testing.assert_array_equal(
            solve(scores, 3.3 * weights).labels, solve(scores, weights).labels, f"seed {seed}"
        )
