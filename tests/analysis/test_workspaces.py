import copy

import numpy as np
import pyhf
import pytest

from scorebin import ContractError
from scorebin import analysis as sa

from .peers import PyhfFit, minuit_interval, pyhf_sigma

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def generated(seed, sizes=(3, 2)):
    """Every kind of modifier that can be merged, with random sizes and counts."""
    rng, channels, observations = np.random.default_rng(seed), [], []

    def sample(name, channel, yields, *extra):
        tilt = rng.normal(0, 0.05, len(yields))
        modifiers = [
            modifier("lumi", "lumi"),
            modifier(
                f"norm{rng.integers(2)}",
                "normsys",
                {"lo": rng.uniform(0.8, 0.95), "hi": rng.uniform(1.05, 1.3)},
            ),
            modifier(
                rng.choice(["norm0", "shape"]).item(),
                "histosys",
                {"lo_data": list(yields * (1 - 0.8 * tilt)), "hi_data": list(yields * (1 + tilt))},
            ),
        ]
        kind, title = (
            ("shapesys", f"own_{channel}") if name == "fakes" else ("staterror", f"stat_{channel}")
        )
        errors = modifier(title, kind, list(yields * rng.uniform(0.02, 0.15, len(yields))))
        return {"name": name, "data": list(yields), "modifiers": [*modifiers, errors, *extra]}

    for at, size in enumerate(sizes):
        signal, top, fakes = (
            np.sort(rng.uniform(5, 30, size)) / (1 + 9 * at),
            rng.uniform(30, 200, size),
            rng.uniform(5, 30, size),
        )
        name = f"region{at}"
        samples = [
            sample("signal", name, signal, modifier("mu", "normfactor")),
            sample("top", name, top, modifier("k", "normfactor")),
            sample("fakes", name, fakes),
        ]
        channels.append({"name": name, "samples": samples})
        observations.append({"name": name, "data": rng.poisson(2 * signal + top + fakes).tolist()})
    lumi = {"name": "lumi", "inits": [1], "auxdata": [1], "sigmas": [0.03], "bounds": [[0.5, 1.5]]}
    config = {"poi": "mu", "parameters": [lumi, {"name": "mu", "bounds": [[-20, 20]]}]}
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "m", "config": config}],
        "version": "1.0.0",
    }


@pytest.mark.parametrize("seed", range(12))
def test_sigma_is_pyhfs_before_and_after_merging(seed):
    spec = generated(seed, (7, 5))
    found = sa.rebin(spec, 5, folds=None)
    assert found.given_sigma == pytest.approx(pyhf_sigma(spec), rel=1e-6)
    assert found.sigma == pytest.approx(pyhf_sigma(found.to_pyhf()), rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_significances_and_limits_are_minuits(seed):
    spec = generated(seed)
    likelihood, peer = sa.BinnedModel.from_pyhf(spec).likelihood(), PyhfFit(spec)
    interval = likelihood.fit(likelihood.observed).interval("mu")
    assert [interval.lower, interval.upper] == pytest.approx(
        minuit_interval(spec), abs=2e-3 * interval.half_width
    )
    assert likelihood.significance(likelihood.observed) == pytest.approx(
        peer.significance(), rel=2e-3
    )
    limit = likelihood.upper_limit(likelihood.observed)
    # CLs changes by about 2% when a limit does by 0.5%.
    assert [peer.cls(limit.observed)[0], peer.cls(limit.median)[1]] == pytest.approx(
        [0.05] * 2, rel=0.02
    )
    assert limit.converged


def test_the_band_is_that_of_pyhfs_hypotest():
    spec = generated(0, (2,))
    spec["measurements"][0]["config"]["parameters"][1:] = [
        {"name": "k", "fixed": True},
        {"name": "mu", "bounds": [[0, 20]]},
    ]
    likelihood, workspace = sa.BinnedModel.from_pyhf(spec).likelihood(), pyhf.Workspace(spec)
    pdf, band = workspace.model(), likelihood.upper_limit(likelihood.observed).expected
    for at in (0, 3):
        _, expected = pyhf.infer.hypotest(
            band[at], workspace.data(pdf), pdf, return_expected_set=True
        )
        assert expected[at] == pytest.approx(0.05, rel=0.01)


def test_pulls_constraints_and_impacts():
    spec = generated(1)
    likelihood, peer = sa.BinnedModel.from_pyhf(spec).likelihood(), PyhfFit(spec)
    fit, point = likelihood.fit(likelihood.observed), peer.minimum(peer.observed)[1]
    assert fit.pulls["norm0"] == pytest.approx(
        point[peer.pdf.config.par_slice("norm0")][0], abs=5e-3
    )
    assert 0 < min(fit.constraints.values()) <= max(fit.constraints.values()) < 1.1
    at = fit.names.index("shape")
    refit = likelihood.fit(likelihood.observed, fixed={"shape": fit.estimates[at] + fit.errors[at]})
    assert fit.impacts()["shape"][1] == pytest.approx(
        refit.estimates[0] - fit.estimates[0], rel=1e-4
    )
    asimov, frozen = likelihood.fit(), likelihood.fit(fixed={"norm0": 0, "norm1": 0})
    assert asimov.grouped_impacts({"norms": "norm*"})["norms"] ** 2 == pytest.approx(
        asimov.errors[0] ** 2 - frozen.errors[0] ** 2, rel=1e-4
    )


def test_a_thousand_nuisances_on_large_and_empty_bins():
    rng, edges = np.random.default_rng(0), np.arange(13.0)
    background = np.geomspace(1e9, 0.01, 12)
    shapes = [
        sa.SampleVariation(f"v{at}", {"b": (background * (1 + rng.normal(0, 0.003, 12)), edges)})
        for at in range(1000)
    ]
    model = sa.BinnedModel(
        {"s": (np.ones(12), edges, np.zeros(12)), "b": (background, edges, 0 * background)},
        signal="s",
        systematics=shapes,
    )
    counts = np.r_[rng.poisson(background[:-2] * 1.01), 0, 0]
    fit = model.likelihood().fit(counts, bounds={"mu": (0, None)})
    assert fit.converged
    assert 0 <= fit.deviance < 40


def test_channels_of_one_bin_may_be_the_bins_of_one():
    spec = generated(0, (1,) * 5)
    names = [channel["name"] for channel in spec["channels"]]
    whole = sa.rebin(spec, 4, merge={"SR": names[:4]}, fixed=names[4:], folds=None)
    assert whole.sigma == pytest.approx(pyhf_sigma(spec), rel=1e-6)
    merged = sa.rebin(spec, 2, merge={"SR": names[:4]}, fixed=names[4:], folds=None)
    exported = merged.to_pyhf()
    assert len(exported["channels"]) == 3
    assert sum(one["data"][0] for one in exported["observations"]) == sum(
        one["data"][0] for one in spec["observations"]
    )
    assert merged.sigma == pytest.approx(pyhf_sigma(exported), rel=1e-6)


def changed(change):
    spec = copy.deepcopy(generated(0))
    change(spec, spec["channels"][0]["samples"], spec["measurements"][0]["config"]["parameters"])
    return spec


@pytest.mark.parametrize(
    "change",
    [
        lambda _, samples, __: (
            samples[2]["data"].__setitem__(0, 0.0),
            samples[2]["modifiers"].pop(2),
        ),
        lambda _, __, settings: settings.append(
            {"name": "stat_region0", "sigmas": [0.2, 0.1, 0.3]}
        ),
        lambda _, __, settings: settings.append(
            {"name": "own_region0", "factors": [9, 9, 9], "auxdata": [9, 9, 9]}
        ),
        lambda _, __, settings: settings.append({"name": "stat_region0", "fixed": True}),
    ],
)
def test_unusual_workspaces_give_pyhfs_sigma_and_keep_it(change):
    spec = changed(change)
    model = sa.BinnedModel.from_pyhf(spec)
    same = sa.from_edges(model, "bin", model.edges)
    assert [same.sigma, pyhf_sigma(same.to_pyhf(model))] == pytest.approx(
        [pyhf_sigma(spec)] * 2, rel=1e-6
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda _, samples, __: samples[0]["modifiers"].append(samples[0]["modifiers"][1]),
            "twice",
        ),
        (lambda _, samples, __: samples.append(samples[0]), "'signal' 2 times"),
        (lambda spec, _, __: spec["channels"][0].update(name=None), "name is None, not text"),
        (
            lambda _, samples, __: samples[0]["modifiers"].append(
                modifier("odd", "histosys", {"lo_data": [1], "hi_data": [2]})
            ),
            "lo_data of 'odd' in the sample 'signal' .* length 1",
        ),
        (lambda spec, _, __: spec["observations"][0]["data"].append(1), "observation of 'region0'"),
        (
            lambda _, samples, __: samples[0]["modifiers"].append(
                modifier("k", "normsys", {"lo": 1, "hi": 1})
            ),
            "both a",
        ),
        (lambda _, samples, __: samples[0].pop("data"), "lacks 'data'"),
    ],
)
def test_invalid_workspaces_are_refused_by_name(change, cause):
    with pytest.raises(ContractError, match=cause):
        sa.rebin(changed(change))


def test_names_that_mean_something_to_pyhf():
    def histogram(*yields):
        return np.array(yields, float), [0, 1, 2], np.ones(2)

    channel = {"s": histogram(2, 9), "b/x": histogram(50, 20)}
    norms = [sa.Normalization("lumi", "b/x", 0.1), sa.Normalization("staterror_main", "s", 0.05)]
    model = sa.BinnedModel({"a/b": channel, "main": channel}, signal="s", systematics=norms)
    binning = sa.from_edges(model, "x", [0, 1, 2])
    assert pyhf_sigma(binning.to_pyhf(model)) == pytest.approx(binning.sigma, rel=1e-3)
