import copy
import pickle

import numpy as np
import pandas as pd
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from iminuit import Minuit
from scipy.optimize import minimize
from scipy.special import lambertw, xlogy

from scorebin import ContractError, datasets
from scorebin.likelihood import TemplateModel

TEMPLATES = {"signal": [1.0, 4.0, 12.0, 9.0], "top": [200.0, 90, 30, 6], "fakes": [20.0, 22, 18, 9]}
COUNTS = np.array([231.0, 109, 66, 29])


def plain_deviance(yields, counts):
    return 2 * np.sum(yields - counts + xlogy(counts, counts) - xlogy(counts, yields))


@pytest.mark.parametrize("count", [1e-3, 1, 7, 4e4, 1e12])
def test_one_bin_interval_is_lamberts_w(count):
    fit = TemplateModel([[5.0]]).fit([count])
    interval = fit.interval()
    assert fit.converged
    assert interval.converged
    assert fit.estimates[0] == pytest.approx(count / 5, rel=1e-7)
    assert interval.fisher_half_width == pytest.approx(count**0.5 / 5, rel=1e-7)
    if count > 1e6:
        assert interval.half_width == pytest.approx(count**0.5 / 5, rel=1e-7)
        return
    ends = [-count / 5 * lambertw(-np.exp(-1 - 0.5 / count), branch).real for branch in (0, -1)]
    assert [interval.lower, interval.upper] == pytest.approx(ends, rel=1e-8, abs=1e-11)


def test_no_counts_at_all():
    fit = TemplateModel(TEMPLATES).fit(np.zeros(4))
    interval = fit.interval("signal")
    assert fit.converged
    assert fit.at_boundary.all()
    assert (interval.lower, interval.lower_at_boundary) == (0, True)
    assert interval.upper == pytest.approx(0.5 / 26, rel=1e-7)


def test_estimates_and_ends_match_minos():
    matrix = np.column_stack(list(TEMPLATES.values()))
    minuit = Minuit(
        lambda c: plain_deviance(matrix @ c, COUNTS) + ((c[2] - 1) / 0.3) ** 2, np.ones(3)
    )
    minuit.limits, minuit.tol = (1e-9, None), 1e-6
    minuit.migrad().minos()
    fit = TemplateModel(TEMPLATES, constraints={"fakes": 0.3}).fit(COUNTS)
    assert fit.estimates == pytest.approx(np.array(minuit.values), abs=1e-4)
    assert fit.deviance == pytest.approx(minuit.fval, abs=1e-7)
    for index, error in enumerate(minuit.merrors.values()):
        interval = fit.interval(index)
        assert interval.lower - interval.estimate == pytest.approx(error.lower, rel=3e-3)
        assert interval.upper - interval.estimate == pytest.approx(error.upper, rel=3e-3)


def test_scan_with_simulation_error_and_a_shape_matches_pyhf():
    signal, background = np.array(TEMPLATES["signal"]), np.array(TEMPLATES["top"])
    slope, errors = np.array([-8.0, 2, 3, 1]), np.array([6.0, 4, 2, 1.5])
    model = TemplateModel(
        {"mu": signal, "shape": slope},
        {"shape": 0},
        expected=signal + background,
        constraints={"shape": 1},
        variances=errors**2,
    )
    counts = np.array([190.0, 101, 52, 0])

    def shape(name, change):
        data = {"hi_data": list(background + change), "lo_data": list(background - change)}
        return {"name": name, "type": "histosys", "data": data}

    shifts = [shape(f"bin{at}", change) for at, change in enumerate(np.diag(errors))]
    strength = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "s", "data": list(signal), "modifiers": [strength]},
        {"name": "b", "data": list(background), "modifiers": [shape("shape", slope), *shifts]},
    ]
    pdf = pyhf.Model({"channels": [{"name": "c", "samples": samples}]}, poi_name="mu")
    data = [*counts, *pdf.config.auxdata]
    values = [0.2, 0.8, 1.5]
    fits = [pyhf.infer.mle.fixed_poi_fit(mu, data, pdf, return_fitted_val=True) for mu in values]
    theirs = np.array([float(np.squeeze(fit[1])) for fit in fits])
    ours = model.fit(counts).scan("mu", values).deviance
    assert ours - ours[0] == pytest.approx(theirs - theirs[0], abs=1e-4)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), size=st.sampled_from([0.3, 3.0, 300.0]), free=st.booleans())
def test_sparse_fits_are_global_minima(seed, size, free):
    rng = np.random.default_rng(seed)
    matrix = size * (rng.uniform(size=(6, 3)) ** 3 + 0.01)
    counts = rng.poisson(matrix @ rng.uniform(0, 2, 3)).astype(float)
    fit = TemplateModel(matrix, bounds={0: (None, None)} if free else None).fit(counts)
    peer = minimize(
        lambda c: plain_deviance(np.maximum(matrix @ c, 1e-300), counts),
        np.ones(3),
        method="SLSQP",
        bounds=[(None if free else 0, None), (0, None), (0, None)],
        constraints={"type": "ineq", "fun": lambda c: matrix @ c},
    )
    yields = matrix @ fit.estimates
    assert fit.converged
    assert yields.min() > -1e-7
    assert plain_deviance(np.maximum(yields, 0), counts) == pytest.approx(fit.deviance, abs=1e-6)
    assert fit.deviance <= peer.fun + 1e-6
    interval = fit.interval()
    assert interval.converged
    ends = fit.scan(0, [interval.lower, interval.upper]).deviance
    assert interval.lower_at_boundary or ends[0] == pytest.approx(1, abs=1e-6)
    assert ends[1] == pytest.approx(1, abs=1e-6)


def test_background_only_data_give_a_one_sided_interval():
    model = TemplateModel(TEMPLATES)
    fit = model.fit(model.yields({"signal": 0}))
    interval = fit.interval("signal", 0.9)
    assert fit.estimates[0] == 0
    assert list(fit.at_boundary) == [True, False, False]
    assert (interval.lower, interval.lower_at_boundary) == (0, True)
    assert not interval.upper_at_boundary
    assert fit.scan("signal", [interval.upper]).deviance[0] == pytest.approx(2.7055435)
    assert np.isinf(fit.scan("signal", [-0.1]).deviance[0])


def test_a_free_signal_stops_where_an_empty_bin_would_go_negative():
    model = TemplateModel([[2.0], [1.0]], [0], expected=[1.0, 5.0])
    interval = model.fit([0, 5]).interval()
    assert interval.estimate == pytest.approx(-0.5)
    assert interval.lower == pytest.approx(-0.5)
    assert interval.lower_at_boundary


@pytest.mark.parametrize("seed", range(20))
def test_an_estimate_on_the_edge_of_the_possible_still_has_an_interval(seed):
    rng = np.random.default_rng(seed)
    matrix = 0.05 * (rng.uniform(size=(10, 7)) ** 4 + 1e-3)
    matrix[:, 1] = matrix[:, 0] * (1 + 1e-5 * rng.normal(size=10))
    variances = matrix.sum(axis=1) * rng.uniform(size=10) * (np.arange(10) < 6)
    fit = TemplateModel(matrix, variances=variances, bounds={0: (None, None)}).fit(np.zeros(10))
    upper = fit.interval().upper
    assert fit.scan(0, [upper]).deviance[0] == pytest.approx(1, abs=1e-6)


def test_a_bin_that_expects_and_sees_nothing_changes_nothing():
    padded = {name: [0.0, *column] for name, column in TEMPLATES.items()}
    with_bin = TemplateModel(padded).fit([0, *COUNTS]).interval("signal")
    assert with_bin == TemplateModel(TEMPLATES).fit(COUNTS).interval("signal")


def test_units_of_a_coefficient_do_not_matter():
    matrix, units = np.column_stack(list(TEMPLATES.values())), np.array([1e9, 1, 1e-9])
    interval = TemplateModel(matrix * units, 1 / units).fit(COUNTS).interval()
    plain = TemplateModel(matrix).fit(COUNTS).interval()
    assert [interval.lower * 1e9, interval.upper * 1e9] == pytest.approx([plain.lower, plain.upper])


def test_signed_weights_and_priors_give_the_binned_information():
    scores, weights = datasets.templates(3000, 3)
    weights[::10] *= -1
    # A luminosity, whose score is the sum of the others, needs its constraint.
    frame = pd.DataFrame(scores, columns=["a", "b", "c"]).assign(lumi=scores.sum(axis=1))
    labels = np.searchsorted(np.quantile(scores[:, 0], [0.3, 0.6, 0.8, 0.95]), scores[:, 0])
    prior = np.zeros((4, 4))
    prior[1:3, 1:3] = [[40, 10], [10, 30]]
    model = TemplateModel.from_scores(
        frame, labels, weights, constraints={"lumi": 0.02}, prior=prior, simulation_error=True
    )
    information = prior + np.diag([0, 0, 0, 0.02**-2])
    for label in range(5):
        inside = weights * (labels == label)
        slope = inside @ frame.to_numpy()
        information += np.outer(slope, slope) / (inside.sum() + inside @ inside)
    np.testing.assert_allclose(model.fit().covariance, np.linalg.inv(information), atol=1e-12)
    with pytest.raises(ContractError, match="'a', 'b', 'c', 'lumi' are identical or linearly"):
        TemplateModel.from_scores(frame, labels, weights)


def test_unbinned_interval_of_the_mixture():
    problem = datasets.signal_background_shape()
    model = TemplateModel.from_scores(
        problem.train.scores, weights=problem.train.weights, coefficients=problem.coefficients
    )
    interval = model.fit().interval()
    assert interval.estimate == pytest.approx(0.35)
    assert interval.half_width == pytest.approx(0.0112585, abs=5e-8)
    assert 1e-5 < interval.half_width / interval.fisher_half_width - 1 < 5e-5


def test_results_survive_pickling():
    model = TemplateModel(TEMPLATES)
    fit = model.fit(COUNTS)
    for value in (model, fit, fit.interval(), fit.scan()):
        assert pickle.loads(pickle.dumps(value)).to_dict() == copy.deepcopy(value).to_dict()
        assert len(repr(value)) < 300
    assert pickle.loads(pickle.dumps(fit)).interval() == fit.interval()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: TemplateModel({**TEMPLATES, "twin": TEMPLATES["top"]}), "'top', 'twin' are ident"),
        (lambda: TemplateModel({**TEMPLATES, "none": [0] * 4}), "'none' is zero"),
        (lambda: TemplateModel([[1.0, 2.0]]), "more bins"),
        (lambda: TemplateModel([[1.0], [0.0]]).fit([1, 2]), "bin 1 has 2 counts but expects none"),
        (lambda: TemplateModel([[1.0], [-0.5]]), "bin 1 expects -0.5"),
        (lambda: TemplateModel([[1.0], [np.nan]]), "row 1"),
        (lambda: TemplateModel(TEMPLATES).fit([1, 2, -3, 4]), "bin 2 has -3"),
        (lambda: TemplateModel(TEMPLATES).fit([1, 2]), "length 2"),
        (lambda: TemplateModel(TEMPLATES).fit().interval("sginal"), "sginal"),
        (lambda: TemplateModel(TEMPLATES).fit().interval(0, 95), "confidence_level"),
        (lambda: TemplateModel(TEMPLATES, bounds={"top": (2, 3)}), "bounds of 'top'"),
        (lambda: TemplateModel(TEMPLATES, constraints={"top": 0}), "constraint on 'top'"),
        (lambda: TemplateModel.from_scores([1.0, 2.0], [0, -1]), "row 1"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ContractError, match=cause):
        call()
