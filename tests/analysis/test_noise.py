import numpy as np
import pytest
from scipy import stats

from scorebin import analysis as sa

from .models import model_of
from .truths import TUNED, UNTUNED, Spectrum, outcome, realised, summarised

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


@pytest.mark.parametrize(("name", "runs"), [("few", 40), ("tilt", 10), ("flat", 8), ("tail", 20)])
def test_quoted_errors_come_true(name, runs):
    found = realised((TUNED | UNTUNED)[name], range(runs))
    assert found.coverage > 0.6
    assert abs(found.bias) < 0.25 * found.workspace + 2 * found.bias_error
    assert 0.8 < found.quoted / found.realised < 1.45
    assert found.workspace == pytest.approx(found.quoted, rel=0.05)


def test_closure_sees_bins_that_follow_the_simulation():
    case, loose = TUNED["few"], {"folds": None, "limits": sa.BinLimits(1, 0.5)}
    for options in ({}, loose):
        pairs = [(model, case.choose(model, **options)) for model in map(case.simulate, range(40))]
        truth = summarised([outcome(case.truth(), *pair) for pair in pairs])
        found = [
            sa.closure(binning, model, runs=20, seed=at)
            for at, (model, binning) in enumerate(pairs[:6])
        ]
        bias, coverage = np.mean([(one.bias, one.coverage) for one in found], axis=0)
        assert bias == pytest.approx(truth.bias, abs=3 * truth.bias_error)
        assert coverage == pytest.approx(truth.coverage, abs=0.12)
        assert (coverage < 0.5) == bool(options)
        assert next(iter(found[0].needs_events)) == "top"


def test_closure_sees_a_raw_variation_that_the_data_would_measure():
    model = TUNED["tilt"].simulate(0)
    raw = model._with_smoothing(False)
    binning = sa.equal_width(raw, "x", 30)
    truth, found = (
        summarised([outcome(TUNED["tilt"].truth(), raw, binning)] * 2),
        sa.closure(binning, raw, runs=20),
    )
    assert truth.coverage < 0.6 > found.coverage
    assert next(iter(found.needs_events)) == "other0"
    assert sa.closure(binning, model, runs=20).coverage > 0.62


def test_a_variation_without_noise_is_left_as_it_is(events, model, edges):
    for name, raw in edges.to_hist(model_of(events, smooth=False)).items():
        np.testing.assert_allclose(edges.to_hist(model)[name].values(), raw.values(), rtol=1e-12)
    assert not edges.evaluate(model).notes


def test_the_figure_the_likelihood_and_the_exports_share_their_templates():
    model = TUNED["flat"].simulate(0)
    binning = sa.optimize_binning(model, "x", 6)
    result, spec = binning.evaluate(model), binning.to_pyhf(model)
    assert ("other0", "main", "background", "smoothed") in result.notes
    assert sa.from_edges(model, "x", binning.edges).sigma == pytest.approx(binning.training_sigma)
    assert sa.BinnedModel.from_pyhf(spec).likelihood().fit().errors[0] == pytest.approx(
        result.sigma, rel=1e-3
    )
    (modifier,) = (
        m for m in spec["channels"][0]["samples"][0]["modifiers"] if m["name"] == "other0"
    )
    np.testing.assert_allclose(
        binning.to_hist(model)["background_other0Up"].values(), modifier["data"]["hi_data"]
    )


FEATURES = {
    "peak": ([(20_000, stats.expon(0, 100)), (400, stats.norm(150, 2))], 144, 156),
    "threshold": ([(20_000, stats.expon(0, 100)), (1_500, stats.expon(200, 30))], 200, 230),
    "tail": ([(20_000, stats.expon(0, 125))], 600, 3_000),
}


@pytest.mark.parametrize("source", ["events", "histograms"])
@pytest.mark.parametrize("feature", FEATURES)
def test_real_features_of_a_noisy_variation_survive(feature, source):
    parts, low, high = FEATURES[feature]
    samples = {
        "s": Spectrum(20_000, [(100, stats.gamma(3, 0, 90))]),
        "b": Spectrum(40_000, [(20_000, stats.expon(0, 100))]),
        "v": Spectrum(40_000, parts),
    }
    edges, fine, found = np.array([0.0, low, high, 4_000]), np.r_[0:600:2, 600:4_001:100], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        drawn = {name: one.drawn(rng) for name, one in samples.items()}
        if source == "histograms":
            drawn = {
                name: (
                    np.histogram(one["x"], fine, weights=one["weight"])[0],
                    fine,
                    np.histogram(one["x"], fine, weights=one["weight"] ** 2)[0],
                )
                for name, one in drawn.items()
            }
        options = {"signal": "s", "systematics": [sa.SampleVariation("v", {"b": drawn.pop("v")})]}
        model = (
            sa.Model(drawn, weight="weight", **options)
            if source == "events"
            else sa.BinnedModel(drawn, **options)
        )
        templates = sa.from_edges(model, "x", edges).to_hist(model)
        found.append((templates["b_vUp"].values() - templates["b"].values())[1])
    assert np.mean(found) == pytest.approx(
        (samples["v"].yields(edges) - samples["b"].yields(edges))[1], rel=0.2
    )
