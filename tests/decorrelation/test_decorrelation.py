"""Distance correlation and planing, which need no PyTorch."""

import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from scorebin import ContractError
from scorebin.decorrelation import distance_correlation, planing_weights
from scorebin.decorrelation._groups import equal_weight_edges


def dense(x, y, weights):
    """The definition, in whatever number type it is given."""
    shares = weights / weights.sum()

    def centred(values):
        distances = abs(values[:, None] - values)
        means = distances @ shares
        return distances - means - means[:, None] + shares @ means

    a, b = centred(x), centred(y)
    xy, xx, yy = (shares @ product @ shares for product in (a * b, a * a, b * b))
    return float(xy**2 / (xx * yy)) ** 0.5


@pytest.fixture
def pair():
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    return x, x**2 + noise


@pytest.mark.parametrize("decimals", [0, 1, 15])
@pytest.mark.parametrize("lowest_weight", [1.0, 0.0, -0.5])
@pytest.mark.parametrize("n_rows", [7, 100, 1000])
def test_equals_the_dense_formula(n_rows, lowest_weight, decimals):
    random = np.random.default_rng(n_rows)
    x = random.normal(0, 2, n_rows)
    x, y = x.round(decimals), (np.cos(x) + random.standard_t(2, n_rows)).round(decimals)
    weights = random.uniform(lowest_weight, 1, n_rows)
    assert distance_correlation(x, y, weights) == pytest.approx(dense(x, y, weights), abs=1e-12)


@pytest.mark.parametrize("case", ["offset", "outlier", "heavy row", "heavy outlier"])
def test_equals_exact_fractions_on_awkward_input(pair, case):
    x, y = (each[:25].copy() for each in pair)
    weights = np.ones(25)
    x += 1e9 * (case == "offset")
    x[0] += 1e12 * ("outlier" in case)
    weights[0] += 1e12 * ("heavy" in case)
    exact = dense(*(np.array([Fraction(value) for value in each]) for each in (x, y, weights)))
    assert distance_correlation(x, y, weights) == pytest.approx(exact, abs=1e-12)


def test_approaches_the_closed_form_for_a_bivariate_normal():
    rho = 0.6
    x, y = np.random.default_rng(1).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 200_000).T
    top = rho * np.arcsin(rho) + np.sqrt(1 - rho**2) - rho * np.arcsin(rho / 2)
    expected = (top - np.sqrt(4 - rho**2) + 1) / (1 + np.pi / 3 - np.sqrt(3))
    found = distance_correlation(x, y, n_threads=1)
    assert found == pytest.approx(expected, abs=0.005)
    assert distance_correlation(x, y, n_threads=3) == found


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_units_do_not_matter(pair, scale):
    x, y = pair
    found = distance_correlation(x * scale, -y / scale, np.full(300, scale))
    assert found == pytest.approx(distance_correlation(x, y), abs=1e-13)


def test_weights_act_as_copies_and_cancel(pair):
    x, y = pair
    copies = np.arange(300) % 4
    expected = distance_correlation(x.repeat(copies), y.repeat(copies))
    weights = np.r_[copies, 2, -2, 0]
    found = distance_correlation(np.r_[x, 5, 5, 1e300], np.r_[y, 1, 1, 0], weights)
    assert found == pytest.approx(expected, abs=1e-13)


def test_constant_and_linear_input(pair):
    x, _ = pair
    assert distance_correlation(x, np.full(300, 0.1)) == 0
    assert distance_correlation([3], [4]) == 0
    assert distance_correlation(x, 2 - 3 * x) == pytest.approx(1, abs=1e-13)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, np.nan]), "y must be finite.*row 1"),
        (([1, 2], [1]), "length"),
        (([], []), "empty"),
        (([1, 2], [1, 2], [1, -1]), "positive sum"),
        ((np.ones((3, 2)), [1, 2, 3]), "one-dimensional"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ContractError, match=message):
        distance_correlation(*arguments)


@pytest.mark.parametrize("seed", range(30))
def test_automatic_bins_have_positive_weight_whatever_the_signs(seed):
    random = np.random.default_rng(seed)
    values, weights = random.integers(30, size=60).astype(float), random.normal(0.3, 1, 60)
    weights *= np.sign(weights.sum())
    edges = equal_weight_edges(values, weights, 8)
    assert len(edges) < 8
    assert np.bincount(np.digitize(values, edges), weights).min() > 0


def test_automatic_bins_are_even_and_keep_a_rare_value_apart():
    assert equal_weight_edges(np.arange(12.0), np.ones(12), 4).tolist() == [3, 6, 9]
    assert equal_weight_edges(np.r_[0.0, np.ones(99)], np.ones(100), 4).tolist() == [1]


@pytest.fixture
def masses():
    random = np.random.default_rng(2)
    labels = np.arange(40_000) % 4 == 0
    mass = np.where(labels, random.normal(80, 10, 40_000), random.exponential(100, 40_000))
    return mass, labels, random.choice([1.0, 2.0, -0.5], 40_000)


def test_planing_matches_the_histograms_with_signed_weights(masses):
    mass, labels, weights = masses
    edges = [-np.inf, 60, 75, 80, 90, 100, np.inf]
    planed = planing_weights(mass, labels, weights, bins=edges)
    signal, background = (
        np.histogram(mass[rows], edges, weights=planed[rows])[0] for rows in (labels, ~labels)
    )
    np.testing.assert_allclose(background, signal * weights[~labels].sum() / signal.sum())
    np.testing.assert_array_equal(planed[labels], weights[labels])
    np.testing.assert_array_equal(np.sign(planed), np.sign(weights))


def test_default_planing_removes_the_dependence_even_in_the_tails(masses):
    mass, labels, weights = masses
    planed = planing_weights(mass, labels, weights)
    assert distance_correlation(mass, labels, weights) > 0.05
    assert distance_correlation(mass, labels, planed) < 0.001


@pytest.mark.parametrize("bins", [1, 2, 3])
def test_planing_uses_as_many_bins_as_it_may(masses, bins):
    mass, labels, _ = masses
    assert len(np.unique(planing_weights(mass, labels, bins=bins)[~labels])) == bins


def test_planing_merges_or_refuses_bins_without_background():
    nuisance, labels = [0, 1, 2, 0, 1, 1], [1, 1, 1, 0, 0, 0]
    assert planing_weights(nuisance, labels) == pytest.approx(np.ones(6))
    with pytest.raises(ContractError, match=r"bin 2 .* signal without background"):
        planing_weights(nuisance, labels, bins=[0, 1, 2, 3])
    with pytest.raises(ContractError, match="row 1 is -1"):
        planing_weights([0, 1], [1, -1])
    with pytest.raises(ContractError, match="background has no events"):
        planing_weights([0, 1], [1, 1])


def test_only_the_losses_need_pytorch():
    script = """
import sys
sys.modules["torch"] = None
import scorebin.audit
from scorebin.decorrelation import distance_correlation
print(distance_correlation([1, 2], [1, 2]))
from scorebin.decorrelation import DisCo
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert float(run.stdout) == pytest.approx(1)
    assert 'pip install ".[torch]"' in run.stderr
