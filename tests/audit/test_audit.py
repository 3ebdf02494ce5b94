"""The audits, on cases whose answers are known in closed form."""

import json
import math
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import norm

from scorebin import ContractError
from scorebin.audit import Sample, Verdict, audit_binning, audit_classifier, plot_roc
from scorebin.audit._bootstrap import Resampler


def gaussians(separation, n_events, seed):
    signal, background = np.random.default_rng(seed).normal(size=(2, n_events))
    return Sample(signal + separation, background)


def rejection(separation, efficiency):
    return 1 / norm.sf(separation + norm.isf(efficiency))


def near(found, error, expected):
    return abs(found - expected) < 3.5 * error


@pytest.mark.parametrize(
    ("separation", "verdict"), [(1.05, Verdict.COVERS), (1.4, Verdict.UNDER_COVERS)]
)
def test_classifier_with_gaussian_outputs(separation, verdict):
    nominal, quoted = gaussians(1, 100_000, 0), gaussians(0.8, 100_000, 1)
    audit = audit_classifier(nominal, {"a": quoted}, {"b": gaussians(separation, 100_000, 2)})
    assert audit.verdict == verdict
    for at, found in enumerate(audit.findings):
        base = rejection(1, found.efficiency)
        shift, apparent = (rejection(d, found.efficiency) / base - 1 for d in (separation, 0.8))
        assert near(audit.rejections["nominal"][at], audit.rejection_errors["nominal"][at], base)
        assert near(found.shift, found.shift_error, shift)
        assert near(found.apparent, found.apparent_error, -apparent)
        assert near(found.ratio, found.ratio_error, -shift / apparent)


def test_bootstrap_error_is_the_roc_curves_standard_error():
    audit = audit_classifier(gaussians(1, 50_000, 0), {}, {"b": gaussians(1, 1000, 1)})
    passing, cut = 1 / rejection(1, audit.efficiencies), 1 + norm.isf(audit.efficiencies)
    slope = norm.pdf(cut) / norm.pdf(cut - 1)
    variance = passing * (1 - passing) + slope**2 * audit.efficiencies * (1 - audit.efficiencies)
    expected = np.sqrt(variance / 50_000) / passing**2
    np.testing.assert_allclose(audit.rejection_errors["nominal"], expected, rtol=0.15)


def test_a_ratio_of_one_is_rarely_decided():
    verdicts = [
        audit_classifier(
            gaussians(1, 2000, 3 * seed),
            {"a": gaussians(0.7, 2000, 3 * seed + 1)},
            {"b": gaussians(0.7, 2000, 3 * seed + 2)},
            efficiencies=0.5,
            n_bootstrap=100,
        ).verdict
        for seed in range(40)
    ]
    assert verdicts.count(Verdict.TOO_FEW_EVENTS) >= 35


@pytest.mark.parametrize("separation", [3.0, 30.0])
def test_few_or_no_events_past_the_cut_give_no_verdict(separation):
    audit = audit_classifier(
        gaussians(1, 1000, 0), {"a": gaussians(1, 1000, 1)}, {"b": gaussians(separation, 1000, 2)}
    )
    assert audit.verdict == Verdict.TOO_FEW_EVENTS
    assert "too few events to tell" in str(audit)
    json.dumps(audit.to_dict(), allow_nan=False)
    plt.close(plot_roc(audit))


def test_variations_of_the_same_events_are_resampled_together():
    nominal = gaussians(1, 5000, 0)
    signal, background = nominal.signal.values, nominal.background.values
    tilted = [nominal.reweighted(np.exp(d * signal)) for d in (-0.01, 0.005)]
    moved = Sample(signal + 0.05, background, same_events=True)
    audit = audit_classifier(nominal, {"scale": tilted}, {"energy": moved}, efficiencies=0.5)
    assert audit.verdict == Verdict.UNDER_COVERS
    assert audit.findings[0].apparent_error < 0.01
    apart = {"energy": Sample(signal + 0.05, background + 1e-9)}
    audit = audit_classifier(nominal, {"scale": tilted}, apart, efficiencies=0.5)
    assert audit.verdict == Verdict.TOO_FEW_EVENTS


def test_ties_and_signed_weights_by_hand():
    # The signal passes 4/10 at 3, falls to 3/10 at 2 and reaches 9/10 at 1.
    sample = Sample([3, 2, 1, 0], [4, 3, 2, 1, 0], [4, -1, 6, 1], [1, 2, -1, 6, 12])
    audit = audit_classifier(sample, {}, {"same": sample}, efficiencies=[0.6, 0.2, 0.4])
    assert audit.rejections["nominal"] == pytest.approx([20 / 5, 20 / 2, 20 / 3])


def test_sources_add_in_quadrature_and_are_left_out_in_turn():
    nominal, a, b, c, d = (gaussians(1 + at / 10, 2000, at) for at in range(5))
    audit = audit_classifier(nominal, {"a": a, "b": b, "pair": (c, d)}, efficiencies=0.5)
    shifts = {each.variation: abs(each.shift) for each in audit.findings}
    envelope = max(shifts["pair[0]"], shifts["pair[1]"])
    assert audit.findings[0].apparent == pytest.approx(math.hypot(shifts["b"], envelope))
    assert audit.findings[3].apparent == pytest.approx(math.hypot(shifts["a"], shifts["b"]))
    assert pickle.loads(pickle.dumps(audit)).to_dict() == audit.to_dict()


def test_the_figure_shows_the_curves_and_keeps_names_as_text():
    nominal, a, b, c = (gaussians(1 + at / 10, 2000, at) for at in range(4))
    audit = audit_classifier(nominal, {"band": [a, b]}, {r"$\broken$": c})
    figure = plot_roc({"one": audit, "two": audit}, efficiency_range=(0, 1))
    figure.canvas.draw()
    with pytest.raises(TypeError, match="audit_classifier"):
        plot_roc([audit])
    upper, lower = figure.axes
    np.testing.assert_array_equal(upper.lines[0].get_ydata()[9:], audit.curves["nominal"][9:])
    middle = lower.lines[2].get_xydata()[98]
    assert middle == pytest.approx([0.5, abs(audit.findings[1].shift)])
    assert len(upper.get_legend().get_texts()) == 5
    plt.close(figure)


def histogram(signal, background, copies=20_000):
    """A sample with exactly these bin yields."""
    labels = np.arange(len(signal)).repeat(copies)
    weights = (np.repeat(each, copies) / copies for each in (signal, background))
    return Sample(labels, labels, *weights)


SIGNAL, BACKGROUND = np.array([0.0, 1e4]), np.array([4e6, 1e6])


@pytest.mark.parametrize(
    ("change", "bias", "verdict"),
    [([2e4, 5e3], 0.0, Verdict.COVERS), ([0, 5e3], 0.5, Verdict.UNDER_COVERS)],
)
def test_a_control_bin_corrects_only_what_the_fit_models(change, bias, verdict):
    audit = audit_binning(
        histogram(SIGNAL, BACKGROUND),
        {},
        {"other": histogram(SIGNAL, BACKGROUND + change)},
        background_uncertainty=math.inf,
    )
    (found,) = audit.findings
    width = math.sqrt(1.01e6 + 4e6 / 16) / 1e4
    assert audit.uncertainty == pytest.approx(width, rel=1e-4)
    assert found.shift == pytest.approx(bias, abs=1e-6)
    assert found.ratio == pytest.approx(bias / width, rel=0.01, abs=1e-5)
    assert found.verdict == verdict


def test_a_constrained_source_matches_generalised_least_squares():
    signal, background = np.array([1e3, 3e3, 9e3]), np.array([9e6, 4e6, 1e6])
    slope, unseen = np.array([2e3, -1e3, 3e3]), np.array([0, 2e3, 1e3])
    nominal, down, up, other = (
        histogram(signal, background + change, 1000)
        for change in (0, -slope / 2, 1.5 * slope, unseen)
    )
    audit = audit_binning(nominal, {"pair": (down, up)}, {"other": other}, signal_strength=2)
    weighted = np.linalg.solve(np.diag(2 * signal + background) + np.outer(slope, slope), signal)
    assert audit.uncertainty == pytest.approx((weighted @ signal) ** -0.5, rel=1e-3)
    assert audit.findings[0].shift == pytest.approx(
        weighted @ unseen / (weighted @ signal), rel=2e-3
    )
    assert audit.statistical_uncertainty < audit.uncertainty


def test_leaving_one_out_in_a_single_bin():
    nominal, small, large = (histogram([100.0], [1e4 + change]) for change in (0, 50, 400))
    audit = audit_binning(nominal, {"small": small, "large": large})
    expected = [50 / math.sqrt(10_150 + 400**2), 400 / math.sqrt(10_500 + 50**2)]
    assert [each.ratio for each in audit.findings] == pytest.approx(expected, rel=0.01)
    assert [each.verdict for each in audit.findings] == [Verdict.COVERS, Verdict.UNDER_COVERS]


def test_independent_samples_give_counting_errors():
    nominal, other = gaussians(30, 400, 0), gaussians(30, 100, 1)
    options = {"edges": [-np.inf, 0, np.inf], "yields": (100, 1e4)}
    audit = audit_binning(nominal, {}, {"other": other}, **options)
    assert audit.findings[0].shift_error == pytest.approx(
        50 * math.sqrt(1 / 400 + 1 / 100), rel=0.2
    )
    assert audit.verdict == Verdict.TOO_FEW_EVENTS
    with_error = audit_binning(nominal, {}, {"other": other}, simulation_error=True, **options)
    assert with_error.uncertainty == pytest.approx(math.sqrt(5100 + 1e8 / 800) / 100, rel=0.1)


def test_a_bin_of_two_events_gives_no_verdict():
    nominal = Sample(np.zeros(500), np.r_[np.zeros(500), 1, 1])
    audit = audit_binning(
        nominal, {}, {"other": Sample(np.zeros(900), np.arange(900) < 9)}, yields=(9, 99)
    )
    assert audit.verdict == Verdict.TOO_FEW_EVENTS
    assert audit.sparse_bins == (1,)


@pytest.mark.parametrize(
    "last_bins",
    [(0, 0, 7), (0, 7, 0), (-7, 7, 7), (7, 7, -7)],
    ids=["held", "quoted", "-", "-held"],
)
def test_a_bin_that_no_fit_can_use_is_left_out_and_named(last_bins):
    def audit(*lasts):
        nominal, quoted, other = (
            histogram([*SIGNAL, 0], [*(BACKGROUND + change), last], 1000)
            for change, last in zip((0, 1e3, 3e3), lasts, strict=True)
        )
        return audit_binning(nominal, {"quoted": quoted}, {"other": other})

    found, without = audit(*last_bins), audit(0, 0, 0)
    assert found.findings[0].shift == pytest.approx(without.findings[0].shift)
    assert found.findings[0].apparent == pytest.approx(without.findings[0].apparent)
    assert (found.verdict, found.sparse_bins) == (Verdict.TOO_FEW_EVENTS, (2,))
    assert str(found).endswith("too few events: [2]")
    assert without.sparse_bins == ()


@pytest.mark.parametrize("simulation_error", [False, True])
@pytest.mark.parametrize("n_events", [60, 5000])
def test_replicas_fitted_together_equal_those_fitted_alone(monkeypatch, n_events, simulation_error):
    nominal, a, b = (gaussians(1 + at / 10, n_events, at) for at in range(3))
    options = {"edges": [-9, -1.5, 0, 1, 2.2, 9], "yields": (50, 900), "n_bootstrap": 100}
    options |= {"background_uncertainty": math.inf, "simulation_error": simulation_error}
    together = audit_binning(nominal, {"a": a}, {"b": b}, **options).findings[0]

    def checked_fit(injection, replica, _):
        fit = injection.fit(replica)
        return fit.estimates[0], fit.errors[0]

    monkeypatch.setattr("scorebin.audit._injection.Injection._refit", checked_fit)
    alone = audit_binning(nominal, {"a": a}, {"b": b}, **options).findings[0]
    for name in ("shift_error", "apparent_error", "ratio_error"):
        assert getattr(together, name) == pytest.approx(getattr(alone, name), rel=1e-7)


def test_bad_requests_are_refused():
    sample, shorter = gaussians(1, 100, 0), gaussians(1, 50, 1)
    paired = Sample([1], [1], same_events=True)
    for call, message in (
        (lambda: Sample([1, np.nan], [1]), "signal must be finite"),
        (lambda: sample.reweighted(None, [1]), "background: weights has length 1"),
        (lambda: audit_classifier(sample, {"a": sample}), "two quoted sources"),
        (lambda: audit_classifier(sample, {"a": sample}, {"a": sample}), "both quoted and held"),
        (lambda: audit_classifier(sample, {"a": sample}, {}), "nothing to audit"),
        (lambda: audit_classifier(sample, {}, {"a": paired}), "same_events"),
        (lambda: audit_classifier(sample, {}, {"a": sample}, efficiencies=50), "between 0 and 1"),
        (lambda: audit_binning(sample, {"a": sample}), "without edges"),
        (lambda: audit_binning(sample, {"a": shorter}, edges=[0, 1, 2]), "yields="),
        (lambda: audit_binning(sample, {"a": [sample] * 3}), r"\(down, up\)"),
        (
            lambda: audit_binning(Sample([0], [1]), {"a": Sample([0], [1])}, signal_strength=0),
            "zero",
        ),
    ):
        with pytest.raises(ContractError, match=message):
            call()


def test_few_events_in_many_cells_are_resampled_as_in_few():
    cells, weights = np.arange(5000, dtype=np.int32) % 500, np.linspace(-1, 3, 5000)
    resampler = Resampler(5000, 100, np.random.default_rng(0))
    fine, coarse = (
        resampler.histograms(cells, weights, 500),
        resampler.histograms(cells // 100, weights, 5),
    )
    np.testing.assert_allclose(fine[0], np.bincount(cells, weights))
    np.testing.assert_allclose(fine.reshape(-1, 5, 100).sum(axis=2), coarse)
