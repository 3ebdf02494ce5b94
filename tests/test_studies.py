import numpy as np
import pytest

from studies import scale_band, tables


def test_the_stored_samples_are_small_and_keep_their_training_rows_apart():
    assert sum(path.stat().st_size for path in tables.FOLDER.iterdir()) < 25e6
    for held_out in ("sherpa_qcd", "sherpa_w", "top_nlo"):
        assert not len(tables.load(held_out, training=True).weights)


@pytest.mark.parametrize("generator", ["pythia", "herwig"])
def test_thinned_jets_have_the_distributions_of_unthinned_ones(generator):
    whole, thinned = (tables.load(f"{generator}_qcd", training=one) for one in (True, False))
    assert whole.weights.max() == 1 < thinned.weights.max()
    for column, other in zip(whole.features.T, thinned.features.T, strict=True):
        cuts = np.quantile(column, [0.1, 0.5, 0.9])
        shares = np.average(other[:, None] <= cuts, axis=0, weights=thinned.weights)
        assert shares == pytest.approx((column[:, None] <= cuts).mean(axis=0), abs=0.01)


def test_the_counting_noise_is_that_of_drawing_new_halves():
    is_passing = np.arange(40_000) < 500
    halves = np.random.default_rng(0).integers(2, size=(400, len(is_passing)), dtype=bool)
    rejections = halves.sum(axis=1) / (halves & is_passing).sum(axis=1)
    band = scale_band.Band(np.geomspace(0.5, 2, 400), rejections, 20_000)
    slope, error, scatter = band.line()
    assert scatter == pytest.approx(band.counting_noise, rel=0.1)
    assert abs(slope) < 3 * error
