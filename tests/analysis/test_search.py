import copy
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest

from scorebin import ContractError, RefusalError, datasets
from scorebin import analysis as sa

from .models import NORMS, XS, direct_sigma, many_variations, many_variations_model, model_of, rows

LOOSE = sa.BinLimits(None, None, None, non_negative=False)


def background_of(events, bins):
    weight = events["weight"] * (events["process"] != "signal")
    return np.bincount(bins, weight), np.sqrt(np.bincount(bins, weight**2))


@pytest.mark.parametrize("seed", range(3))
def test_edges_and_their_certificate_against_brute_force(seed):
    events = datasets.analysis(2_000, seed)
    limits = sa.BinLimits(500, 0.25, None, non_negative=False)
    found = sa.optimize_binning(model_of(events), "bdt", 4, limits=limits, decimals=1, folds=None)
    sigmas = []
    for cuts in itertools.combinations(np.arange(1, 10) / 10, 3):
        bins = np.digitize(events["bdt"], cuts)
        background, error = background_of(events, bins)
        if (background >= 500).all() and (error <= 0.25 * background).all():
            sigmas.append(direct_sigma(events, bins))
    assert 0 < len(sigmas) < 84
    assert found.sigma == pytest.approx(min(sigmas), rel=1e-9)
    assert 0 <= found.certified_gap < 0.05
    assert not found.held_out
    np.testing.assert_array_equal(found.edges, found.edges.round(1))


def test_many_nuisances_keep_sigma_exact_and_the_certificate_true():
    events = many_variations(6_000, 40)
    model = many_variations_model(events, 40)
    changes = [events["weight"] * (events["process"] == "signal")]
    changes += [events[f"up{at}"] - events["weight"] for at in range(40)]

    def sigma(cuts):
        bins = np.digitize(events["bdt"], cuts)
        slopes = np.array([np.bincount(bins, change) for change in changes])
        variances = np.bincount(bins, events["weight"] + events["weight"] ** 2)
        return np.linalg.inv(slopes / variances @ slopes.T + np.diag([0] + [1] * 40))[0, 0] ** 0.5

    found = sa.optimize_binning(model, "bdt", 3, limits=LOOSE, decimals=1, folds=None)
    best = min(map(sigma, itertools.combinations(np.arange(1, 10) / 10, 2)))
    assert found.sigma == pytest.approx(best, rel=1e-9)
    assert found.certified_gap < 0.01
    validated = sa.optimize_binning(model, "bdt", 3, limits=LOOSE, decimals=1)
    # The best edges of so few events are a fluctuation, which the default search does not follow.
    assert validated.training_sigma == pytest.approx(sigma(validated.edges[1:-1]), rel=1e-9)
    assert validated.sigma == pytest.approx(validated.training_sigma, rel=0.02)


def test_gains_hold_on_new_events_and_the_quoted_sigma_is_honest(model, edges, score_rule):
    fresh = [model_of(datasets.analysis(24_000, seed)) for seed in range(1, 9)]

    def on_new_events(binning):
        return np.mean([binning.evaluate(other).sigma for other in fresh])

    heuristic = on_new_events(sa.transfo_d(model, "bdt"))
    assert on_new_events(edges) < 0.88 * heuristic
    assert on_new_events(score_rule) < 0.8 * heuristic
    for binning in (edges, score_rule):
        assert binning.held_out
        assert abs(binning.sigma - on_new_events(binning)) < 3 * binning.sigma_error


def test_noise_is_not_mistaken_for_a_gain():
    def noisy(seed):
        noise = np.random.default_rng([seed, 1]).normal(size=4_000)
        return model_of({**datasets.analysis(4_000, seed), "noise": noise}, NORMS)

    found = [sa.optimize_binning(noisy(seed), "noise", 8) for seed in range(20)]
    truth = np.mean([b.evaluate(noisy(100 + seed)).sigma for seed, b in enumerate(found)])
    greedy = [sa.optimize_binning(noisy(seed), "noise", 8, folds=None) for seed in range(20)]
    usual = [sa.transfo_d(noisy(s), "noise").evaluate(noisy(100 + s)).sigma for s in range(20)]
    assert truth < 1.03 * np.mean(usual)
    assert np.mean([binning.sigma for binning in greedy]) < 0.85 * truth
    assert np.mean([binning.sigma for binning in found]) == pytest.approx(truth, rel=0.1)


def test_several_observables_give_bins_ordered_by_purity(events, model, score_rule):
    result = score_rule.evaluate(model)
    assert score_rule.n_bins == 8
    assert (np.diff(result.signal / result.background) > 0).all()
    bins = score_rule.predict(events)
    assert direct_sigma(events, bins) == pytest.approx(score_rule.training_sigma, rel=1e-9)
    shuffled = pd.DataFrame(events)[["x2", "bdt", "x0", "x1"]]
    np.testing.assert_array_equal(score_rule.predict(shuffled), bins)
    np.testing.assert_array_equal(score_rule.predict(shuffled[XS].to_numpy()), bins)
    with pytest.raises(ContractError, match="no column 'x1'"):
        score_rule.predict(shuffled[["x0", "x2"]])


def test_edges_that_win_among_several_observables_still_take_them_all(events):
    # A peak this narrow is beyond the score model.
    kept = (events["process"] != "signal") | (np.abs(np.abs(events["x1"]) - 0.4) < 0.02)
    table = rows({**events, "flat": np.ones(24_000)}, kept)
    model = model_of(table, [])
    found = sa.optimize_binning(model, ["flat", "x1"], 5)
    assert found.method == "optimised edges"
    assert found.columns == ("flat", "x1")
    bins = found.predict(np.column_stack([table["flat"], table["x1"]]))
    assert (bins[table["process"] == "signal"] >= 3).mean() > 0.9


def test_a_ring_of_signal_is_found():
    rng = np.random.default_rng(0)
    angle, is_signal = rng.uniform(0, 7, 8_000), np.arange(8_000) % 2 == 0
    radius = np.where(is_signal, rng.normal(0.2, 0.05, 8_000), rng.rayleigh(1, 8_000))
    events = {"a": radius * np.cos(angle), "b": 1e6 + radius * np.sin(angle), "r": radius}
    events |= {"process": np.where(is_signal, "signal", "b"), "weight": 0.2 - 0.19 * is_signal}
    model = model_of(events, [])
    ideal = sa.optimize_binning(model, "r", 4).sigma
    assert sa.optimize_binning(model, ["a", "b"], 4).sigma < 1.1 * ideal


def test_channels_share_a_budget_and_fixed_regions_keep_their_bins(events, regions, shared_budget):
    sizes = {name: rule.n_bins for name, rule in shared_budget.rules.items()}
    assert sizes["high"] + sizes["low"] == 8
    assert list(shared_budget.rules["control"].edges) == [-9, 0, 9]
    bins = shared_budget.predict(events)
    result = shared_budget.evaluate(regions)
    np.testing.assert_array_equal(np.array(result.channels)[bins], events["region"])
    assert direct_sigma(events, bins) == pytest.approx(shared_budget.training_sigma, rel=1e-9)
    single = sa.optimize_binning(regions, "bdt", 6, fixed=["control"], folds=None)
    assert single.n_bins == 7
    assert single.sigma < sa.quantiles(regions, "bdt", 3, of="signal", fixed=["control"]).sigma


@pytest.mark.parametrize("on", ["bdt", XS])
def test_limits_are_hard(events, model, on):
    limits = sa.BinLimits(300, 0.1, {"fakes": 60})
    bins = sa.optimize_binning(model, on, 8, limits=limits).predict(events)
    background, error = background_of(events, bins)
    fakes = events["weight"] * (events["process"] == "fakes")
    assert len(background) == 8
    assert (background >= 300).all()
    assert (error <= 0.1 * background).all()
    assert (np.bincount(bins, fakes) ** 2 >= 60 * np.bincount(bins, fakes**2)).all()


def test_no_process_goes_negative_if_that_is_asked():
    events = datasets.analysis(8_000)
    events["weight"] *= np.where((events["process"] == "fakes") & (events["bdt"] > 0.9), -1, 1)
    model = model_of(events, NORMS)
    free, limits = (
        sa.optimize_binning(model, "bdt", 6, limits=LOOSE, folds=None),
        sa.BinLimits(non_negative=True),
    )
    assert "non_negative for 'fakes'" in free.evaluate(model, limits).broken_limits
    kept = sa.optimize_binning(model, "bdt", 6, limits=limits, folds=None)
    assert kept.evaluate(model).yields.min() >= 0


@pytest.mark.parametrize(
    ("limits", "binding"),
    [
        (sa.BinLimits(min_background=9_000), "binds is min_background=9000. Ask for at most 5"),
        (sa.BinLimits(max_mc_error=0.02), "binds is max_mc_error=0.02"),
        (sa.BinLimits(min_effective_count=1e5), "binds is min_effective_count=100000. Not even"),
        (sa.BinLimits(min_effective_count={"top": 900}), "min_effective_count=900 for 'top'"),
    ],
)
def test_impossible_limits_are_refused_by_name(model, limits, binding):
    with pytest.raises(RefusalError, match=binding) as caught:
        sa.optimize_binning(model, "bdt", 8, limits=limits)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_discrete_observable_keeps_equal_values_together(events):
    model = model_of({**events, "jets": np.clip(events["x0"].round(), 0, 2).astype(int)})
    assert list(sa.optimize_binning(model, "jets", 3).edges[1:-1]) == [0.5, 1.5]
    with pytest.raises(RefusalError, match="allow only 3"):
        sa.optimize_binning(model, "jets", 4)


def test_auto_takes_the_fewest_bins_that_are_enough(model):
    scan = sa.scan_bins(model, "bdt", limits=sa.BinLimits(min_background=3_000))
    chosen = sa.optimize_binning(model, "bdt", "auto", limits=sa.BinLimits(min_background=3_000))
    assert scan.n_bins[-1] == 16
    assert 1 < chosen.n_bins < 16
    assert chosen.sigma == scan.smallest().sigma <= 1.02 * np.exp(0.03) * scan.sigma.min()
    assert scan.sigma[scan.n_bins.index(chosen.n_bins) - 1] > 1.02 * scan.sigma.min()


def test_auto_quotes_the_sigma_of_new_events_and_not_the_luckiest_of_many():
    models = [model_of(datasets.analysis(4_000, seed)) for seed in range(40)]
    found = [sa.optimize_binning(model, "bdt", folds=5) for model in models]
    # Every sample serves on both sides, so that its own fluctuation cancels.
    on_new_events = [
        binning.evaluate(models[at - step]).sigma
        for at, binning in enumerate(found)
        for step in range(1, 9)
    ]
    bias = np.log([binning.sigma for binning in found]).mean() - np.log(on_new_events).mean()
    assert abs(bias) < 0.035


def test_without_folds_the_training_sigma_is_quoted(model):
    unvalidated = sa.optimize_binning(model, "bdt", folds=None)
    assert unvalidated.sigma == unvalidated.training_sigma


def test_transfo_d_matches_a_loop_over_events(events):
    few = rows(events, slice(2_000))
    is_signal, weight = few["process"] == "signal", few["weight"]
    shares = weight * np.where(is_signal, 5 / weight[is_signal].sum(), 3 / weight[~is_signal].sum())
    bins, closed, running = np.zeros(2_000, int), 0, 0.0
    for row in np.argsort(-few["bdt"]):
        bins[row], running = closed, running + shares[row]
        if running > 1:
            closed, running = closed + 1, 0.0
    found = sa.transfo_d(model_of(few), "bdt", 5, 3)
    np.testing.assert_array_equal(found.predict(few), bins.max() - bins)


def test_simple_baselines(model):
    np.testing.assert_allclose(sa.equal_width(model, "bdt", 4).edges, [0, 0.25, 0.5, 0.75, 1])
    background = sa.quantiles(model, "bdt", 5).evaluate(model).background
    np.testing.assert_allclose(background, background.mean(), rtol=0.02)
    assert list(sa.equal_width(model, "bdt", 4).predict([-1e18, 0.25, 1e18])) == [0, 1, 3]


def test_compare_never_flatters_the_training_events(model, edges):
    binnings = {"<TransfoD>": sa.transfo_d(model, "bdt"), "ours": edges}
    own = sa.compare(model, binnings)
    assert (own["ours"].sigma, own["ours"].events) == (edges.sigma, "cross-validated")
    assert "&lt;TransfoD&gt;" in own._repr_html_()
    assert "ours" in str(own)
    tables = [sa.compare(model_of(datasets.analysis(24_000, s)), binnings) for s in range(1, 25)]
    assert tables[0]["ours"].events == "new"
    ratios, errors = np.array([(t["ours"].ratio, t["ours"].ratio_error) for t in tables]).T
    assert 0.6 < errors.mean() / ratios.std(ddof=1) < 1.7


def test_results_are_repeatable_and_survive_pickling(events, model, score_rule):
    assert sa.optimize_binning(model, XS, np.int64(8)).to_json() == score_rule.to_json()
    for value in (model, score_rule, score_rule.evaluate(model), sa.BinLimits()):
        assert pickle.loads(pickle.dumps(value)).to_dict() == copy.deepcopy(value).to_dict()
        assert len(repr(value)) < 300


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"on": "nn"}, "no column 'nn'"),
        ({"on": []}, "at least one"),
        ({"n_bins": 2**62}, "at most 128"),
        ({"n_bins": 2}, "shared by 3 channels"),
        ({"folds": 1}, "folds"),
        ({"fixed": ["sideband"]}, "'sideband'"),
        ({"fixed": ["low", "high", "control"]}, "every channel is fixed"),
        ({"on": {"low": "bdt"}}, "no observable for 'control', 'high'"),
        ({"on": XS, "fixed": {"low": [0, 1, 2]}}, "EdgeRule"),
        ({"limits": sa.BinLimits(min_effective_count={"tpo": 1})}, "'tpo'"),
    ],
)
def test_bad_requests_name_their_cause(regions, options, cause):
    with pytest.raises(ContractError, match=cause):
        sa.optimize_binning(regions, **{"on": "bdt", "n_bins": 6, **options})


def test_too_few_bins_for_the_floating_yields_are_refused(events):
    floating = [sa.Normalization(name, name, None) for name in ("top", "fakes")]
    with pytest.raises(RefusalError, match="use more bins"):
        sa.optimize_binning(model_of(events, floating), "bdt", 2)
