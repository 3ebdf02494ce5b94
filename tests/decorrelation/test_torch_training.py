"""The trainer, on a problem where one feature is honest and the other follows the nuisance."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from scorebin import ContractError, decorrelation
from scorebin.decorrelation import distance_correlation

torch = pytest.importorskip("torch")
train_classifier = decorrelation.train_classifier

QUICK = {"hidden": (16,), "epochs": 15, "batch_size": 250, "learning_rate": 0.01, "progress": False}
RANDOM = np.random.default_rng(0)
LABELS, NUISANCE = RANDOM.integers(2, size=(2, 5000))
FEATURES = RANDOM.normal(size=(5000, 2)) + LABELS[:, None] + np.outer(NUISANCE, [0, 2])


def train(features=FEATURES, weights=None, **options):
    return train_classifier(features, LABELS, weights, **QUICK | options)


def dependence(classifier):
    return distance_correlation(classifier.predict(FEATURES)[LABELS == 0], NUISANCE[LABELS == 0])


def test_learns_the_likelihood_ratio_from_signed_weights_in_any_units():
    x = FEATURES[:, 0]
    weights = np.random.default_rng(1).choice([1.0, 1.0, 1.0, -0.5], 5000) * (1 + 2 * LABELS)
    found = train(1e9 + x, weights * 1e-20).predict(1e9 + x)
    assert np.abs(found - expit(x - 0.5 + np.log(3))).mean() < 0.03


@pytest.mark.parametrize(
    ("loss", "strength"),
    [
        (decorrelation.DisCo(), 3),
        (decorrelation.Flatness(), 30),
        (decorrelation.Adversary(hidden=(16,), reversal=1), 3),
    ],
)
def test_decorrelates_and_still_classifies(loss, strength):
    classifier = train(nuisance=NUISANCE, decorrelation=loss, strength=strength, epochs=30)
    assert dependence(classifier) < dependence(train()) / 5
    assert np.mean((classifier.predict(FEATURES) > 0.5) == LABELS) > 0.65


@pytest.mark.parametrize(
    "loss", [decorrelation.Adversary("continuous", hidden=(16,), reversal=1), decorrelation.DisCo()]
)
def test_variation_weights_remove_a_reweighted_feature(loss):
    features = FEATURES - np.outer(NUISANCE, [0, 2])
    shifts = np.array([-0.7, 0.0, 0.7])
    weights = np.exp(np.outer(features[:, 1] - LABELS, shifts) - shifts**2 / 2)
    spreads = []
    for strength in (0, 10):
        options = {"nuisance": shifts, "decorrelation": loss, "on": "signal", "strength": strength}
        output = train(features, weights, epochs=30, **options).predict(features)
        spreads.append(np.ptp(output @ (weights * LABELS[:, None]) / (LABELS @ weights)))
    assert spreads[1] < spreads[0] / 3


def test_zero_strength_is_the_plain_classifier():
    control = train(
        nuisance=NUISANCE, decorrelation=decorrelation.Adversary(), strength=0, epochs=2
    )
    np.testing.assert_array_equal(control.predict(FEATURES), train(epochs=2).predict(FEATURES))


def test_the_seed_alone_fixes_the_result(capsys):
    def run(seed):
        adversary = decorrelation.Adversary()
        state, threads = torch.get_rng_state(), torch.get_num_threads()
        options = {"seed": seed, "epochs": 1, "progress": True}
        classifier = train(nuisance=NUISANCE, decorrelation=adversary, **options)
        assert torch.equal(state, torch.get_rng_state())
        assert threads == torch.get_num_threads()
        return pickle.loads(pickle.dumps(classifier)).predict(FEATURES)

    assert np.array_equal(run(1), run(1))
    assert not np.array_equal(run(1), run(2))
    assert not capsys.readouterr().err


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(FEATURES, columns=["a", "b"]).assign(constant=0.1)
    classifier = train(frame, epochs=1)
    shuffled = frame.assign(extra=1)[["extra", "b", "constant", "a"]]
    np.testing.assert_array_equal(
        classifier.predict(shuffled), classifier.predict(frame.to_numpy())
    )
    with pytest.raises(ContractError, match="no column 'b'"):
        classifier.predict(frame.drop(columns="b"))


def test_a_run_on_negative_weights_is_stopped():
    weights = np.where(FEATURES[:, 0] > 2, np.where(LABELS, 1.0, -5.0), 1.0)
    with pytest.raises(ContractError, match="negative weight"):
        train(weights=weights, learning_rate=0.1)


def test_bad_settings_are_refused():
    with pytest.raises(ContractError, match="both or neither"):
        train(nuisance=NUISANCE)
    with pytest.raises(TypeError, match="module like DisCo"):
        train(nuisance=NUISANCE, decorrelation="disco")
    with pytest.raises(ContractError, match="nuisance has a single value"):
        train(nuisance=np.ones(5000), decorrelation=decorrelation.DisCo())
    with pytest.raises(ContractError, match="fits the nuisance's 2 values exactly"):
        train(nuisance=NUISANCE, decorrelation=decorrelation.MoDe(1))
