import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from scorebin import ContractError, RefusalError, datasets
from scorebin import analysis as sa

from .models import LINEAR, QUADRATIC, eft_model, model_of
from .peers import pyhf_sigma

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

EVENTS = datasets.eft(20_000)
EDGES = np.linspace(-np.pi, np.pi, 10)
BINS = np.digitize(EVENTS["phi"], EDGES[1:-1])


def weights_at(even, odd):
    e = EVENTS
    linear = e["weight"] + even * e["lin_even"] + odd * e["lin_odd"]
    return linear + even**2 * e["quad_even"] + odd**2 * e["quad_odd"] + even * odd * e["cross"]


def evaluated(model):
    return sa.from_edges(model, "phi", EDGES).evaluate(model)


@pytest.mark.parametrize("at", [(0, 0), (0.3, -0.2)])
def test_errors_are_those_of_the_weights_slopes(at):
    point = dict(zip(LINEAR, at, strict=True))
    result = evaluated(
        model_of(EVENTS, [], signal=None, couplings=sa.Couplings(LINEAR, QUADRATIC, at=point))
    )
    slopes = np.array(
        [
            np.bincount(BINS, weights_at(*(at + step)) - weights_at(*(at - step))) / 2
            for step in np.eye(2)
        ]
    )
    variances = np.bincount(BINS, weights_at(*at) + EVENTS["weight"] ** 2)
    expected = np.linalg.inv(slopes / variances @ slopes.T).diagonal() ** 0.5
    assert list(result.sigmas.values()) == pytest.approx(expected, rel=1e-9)


def test_intervals_include_the_quadratic_terms():
    events = {
        name: column * 1e-3 if name in ("weight", "lin_even", "quad_even") else column
        for name, column in EVENTS.items()
    }
    couplings = sa.Couplings({"even": "lin_even"}, {("even", "even"): "quad_even"})
    interval = (
        evaluated(model_of(events, [], signal=None, couplings=couplings))
        .likelihood()
        .fit()
        .interval("even")
    )
    counts = np.bincount(BINS, events["weight"])

    def excess(even):
        means = 1e-3 * np.bincount(BINS, weights_at(even, 0))
        return 2 * (means - counts + counts * np.log(counts / means)).sum() - 1

    assert [interval.lower, interval.upper] == pytest.approx(
        [brentq(excess, 0, end) for end in (-50, 50)], rel=5e-3
    )
    assert interval.upper > -1.3 * interval.lower


@pytest.mark.parametrize("nominal", [(0, 0), (1, 0)])
def test_benchmark_points_give_the_terms(nominal):
    points = pd.DataFrame(
        [nominal, (2, 0), (0, 1), (1, 1), (-2, 1), (0.5, -3), (3, 3)],
        list("abcdefg"),
        ["even", "odd"],
    )
    events = EVENTS | {name: weights_at(*point) for name, point in points.iterrows()}
    model = model_of(
        events, [], weight="a", signal=None, couplings=sa.Couplings.from_points(points)
    )
    found = evaluated(model).likelihood().yields({"even": -0.7, "odd": 2})
    np.testing.assert_allclose(found, np.bincount(BINS, weights_at(-0.7, 2)), rtol=1e-9)
    with pytest.raises(ContractError, match="5 points do not determine the 6 terms"):
        sa.Couplings.from_points(points[:5])


def test_a_table_without_the_terms_has_none():
    tables = dict(list(pd.DataFrame(EVENTS).groupby("process")))
    tables["top"] = tables["top"][["weight", "energy", "phi"]]
    assert evaluated(eft_model(tables)).sigmas == pytest.approx(evaluated(eft_model(EVENTS)).sigmas)


@pytest.mark.parametrize(("shape", "ratio"), [(None, 0.8), ("grid", 0.95)])
def test_bins_find_terms_that_sum_to_zero(shape, ratio):
    model, new = eft_model(EVENTS), eft_model(datasets.eft(100_000, 1))
    found = sa.optimize_binning(model, ["energy", "phi"], 8, shape=shape, folds=3)
    assert found.evaluate(new).sigma < ratio * sa.equal_width(model, "phi", 8).evaluate(new).sigma


def test_exports_hold_what_their_formats_can(tmp_path):
    linear, quadratic = eft_model(EVENTS, sa.Couplings(LINEAR)), eft_model(EVENTS)
    binning = sa.optimize_binning(linear, "phi", 6)
    assert pyhf_sigma(binning.to_pyhf(linear), 0) == pytest.approx(
        binning.evaluate(linear).sigmas["even"], rel=1e-3
    )
    assert "diboson_even_odd_term" in binning.to_hist(quadratic)
    with pytest.raises(RefusalError, match="the square of 'even'"):
        binning.to_pyhf(quadratic)
    with pytest.raises(RefusalError, match="total that is not positive"):
        binning.to_datacard(tmp_path, linear)
    with pytest.raises(ContractError, match="'even' is a coupling"):
        sa.optimize_binning(linear, "phi", 6, objective="limit")
    with pytest.raises(ContractError, match="'third', which has no linear term"):
        sa.Couplings(LINEAR, {("even", "third"): "cross"})
