"""The error of a held-out retention, against derivatives and against simulation."""

import numpy as np
import pytest

import scorebin as sq

MIXING = np.array([[1.0, 0.5, 0.2], [0.0, 1.0, 0.4], [0.0, 0.0, 1.0]])
CENTRES = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1], [2, 0, 0], [-2, 0, 0]])
CRITERIA = {
    "plain": sq.DOptimality(),
    "prior": sq.DOptimality(np.diag([0.0, 0.5, 2.0])),
    "profiled": sq.ProfiledDOptimality(0),
    "two_of_interest": sq.ProfiledDOptimality([2, 0]),
    "constrained": sq.ProfiledDOptimality(0, {1: 1.0}),
}


def draw(random, n_rows, weighting):
    """Scores, the labels of a fixed rule, and weights that sum to one on average."""
    x = random.normal(size=(n_rows, 3))
    labels = (x @ CENTRES.T - (CENTRES**2).sum(axis=1) / 2).argmax(axis=1)
    weights = np.ones(n_rows)
    if weighting != "equal":
        weights = random.lognormal(-0.125, 0.5, n_rows) * (1 + 0.5 * np.tanh(x[:, 0]))
    if weighting == "signed":
        weights *= np.where(random.random(n_rows) < 0.1, -1, 1) / 0.8
    return x @ MIXING, labels, weights / n_rows


def retention(scores, labels, weights, criterion):
    """The definition, with nothing shared with the library."""
    prior = np.zeros((3, 3)) if criterion.prior is None else criterion.prior.copy()
    for column, sigma in (getattr(criterion, "constraints", None) or {}).items():
        prior[column, column] += sigma**-2
    interest = list(getattr(criterion, "interest", range(3)))
    members = np.eye(len(CENTRES))[labels].T * weights
    sums = members @ scores
    binned = sums.T / members.sum(axis=1) @ sums + prior
    unbinned = scores.T * weights @ scores + prior
    volumes = [np.linalg.det(np.linalg.inv(m)[interest][:, interest]) for m in (unbinned, binned)]
    return (volumes[0] / volumes[1]) ** (1 / len(interest))


@pytest.mark.parametrize("criterion", CRITERIA.values(), ids=CRITERIA)
def test_the_error_is_the_infinitesimal_jackknife(criterion):
    scores, labels, weights = draw(np.random.default_rng(1), 200, "signed")
    sways = [
        retention(scores, labels, weights * (1 + step), criterion)
        - retention(scores, labels, weights * (1 - step), criterion)
        for step in 1e-5 * np.eye(200)
    ]
    found = sq.retention_uncertainty(scores, labels, weights=weights, criterion=criterion)
    assert found.estimate == pytest.approx(retention(scores, labels, weights, criterion), rel=1e-12)
    assert found.standard_error == pytest.approx(np.std(sways) * 200**0.5 / 2e-5, rel=1e-6)


@pytest.mark.parametrize("weighting", ["equal", "uneven", "signed"])
def test_intervals_cover_the_truth(weighting):
    random = np.random.default_rng(2)
    population = draw(random, 1_000_000, weighting)
    samples = [draw(random, 2000, weighting) for _ in range(400)]
    for criterion in (CRITERIA[name] for name in ("plain", "profiled", "constrained")):
        truth = retention(*population, criterion)
        found = [
            sq.retention_uncertainty(
                s, labels, weights=w, criterion=criterion, confidence_level=0.9
            )
            for s, labels, w in samples
        ]
        low, high = np.transpose([one.confidence_interval for one in found])
        # Three binomial standard deviations.
        assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.9, abs=0.045)
        spread = np.std([one.estimate for one in found])
        assert np.mean([one.standard_error for one in found]) == pytest.approx(spread, rel=0.12)


def test_rows_without_weight_do_not_count():
    scores, labels, weights = draw(np.random.default_rng(0), 100, "uneven")
    criterion = CRITERIA["constrained"]
    plain = sq.retention_uncertainty(scores, labels, weights=weights, criterion=criterion)
    padded = sq.retention_uncertainty(
        np.vstack([scores, [1e200] * 3]), [*labels, 0], weights=[*weights, 0], criterion=criterion
    )
    assert padded.n_observations == 100
    assert padded.standard_error == pytest.approx(plain.standard_error, rel=1e-12)


def test_statuses():
    scores, labels, _ = draw(np.random.default_rng(0), 300, "equal")
    cases = [
        (scores, labels % 2, None, "insufficient_cells", None),
        (scores, labels % 3, None, "insufficient_cells", None),
        (scores * 0, labels, None, "singular_full_information", None),
        (scores, labels % 2, 5, "singular_retained_information", 0),
        (scores[:5], range(5), None, "degenerate_variance", pytest.approx(1)),
    ]
    for table, assignments, n_bins, status, estimate in cases:
        found = sq.retention_uncertainty(table, assignments, n_bins=n_bins)
        assert (found.status, found.estimate, found.confidence_interval) == (status, estimate, None)


def test_as_many_bins_as_columns_do_for_scores_that_are_not_centred():
    scores, labels, _ = draw(np.random.default_rng(0), 300, "equal")
    assert sq.retention_uncertainty(scores + 3, labels % 3).status == "ok"
    constrained = sq.ProfiledDOptimality(0, {1: 0.1, 2: 0.1})
    assert sq.retention_uncertainty(scores, scores[:, 0] > 0, criterion=constrained).status == "ok"


def test_refusals():
    scores, labels, weights = draw(np.random.default_rng(0), 100, "equal")
    for arguments, message in [
        ({"confidence_level": 95}, "confidence_level"),
        ({"criterion": sq.NormalizedTrace()}, "is for DOptimality"),
        ({"weights": np.where(labels == 4, -1e-3, weights * 100)}, "bin 4 has a net weight"),
    ]:
        with pytest.raises(sq.ContractError, match=message):
            sq.retention_uncertainty(scores, labels, **arguments)
    with pytest.raises(sq.ContractError, match="two rows"):
        sq.retention_uncertainty([1.0], [0])
