"""Cards against the likelihood of Combine's manual, written out and minimised by Minuit."""

import hist
import numpy as np
import pytest
import uproot
from iminuit import Minuit

from scorebin import ContractError
from scorebin import analysis as sa

COUNTING = """\
imax 2
jmax *
kmax *
bin a b
observation 12 48
bin      a    a    b    b
process  sig  bkg  sig  bkg
process  0    1    0    1
rate     4    6    1    40   # expected
lumi  lnN    1.1  -    1.1  0.9/1.3
few   gmN 12 -    0.5  -    -
scale rateParam b bkg 1.2 [0,5]
scale param 1.2 0.3
theory group = lumi
"""
SHAPES = """\
# A comment, which a rebinned card keeps: ±
imax 1
shapes *   *  shapes.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC
shapes sig sr shapes.root sr/sig$MASS
bin sr
observation -1
bin     sr   sr
process sig  bkg
process 0    1
rate    -1   -1
jes  shape  -    0.5
lumi lnN    1.05 1.05
* autoMCStats 0
"""
EDGES = np.linspace(0, 60, 7)
NOMINAL = np.array([300.0, 180, 100, 60, 30, 20])
FILE = {
    "bkg": NOMINAL,
    "bkg_jesUp": NOMINAL * np.linspace(1, 1.4, 6),
    "bkg_jesDown": NOMINAL * np.linspace(1.05, 0.7, 6),
    "sig100": np.array([1.0, 8, 20, 8, 1, 0]),
    "sig200": np.array([0.0, 0, 1, 3, 8, 12]),
    "data_obs": np.array([290.0, 190, 104, 70, 44, 37]),
}


def written(folder, text):
    folder.mkdir(exist_ok=True)
    with uproot.recreate(folder / "shapes.root") as file:
        for name, yields in FILE.items():
            histogram = hist.new.Variable(EDGES).Weight()
            histogram[...] = np.column_stack([yields, 0.2 * yields])
            file[f"sr/{name}"] = histogram
    (folder / "card.txt").write_text(text, encoding="utf-8")
    return folder / "card.txt"


def step(x):
    return np.sign(x) if abs(x) >= 1 else (3 * x**5 - 10 * x**3 + 15 * x) / 8


def log_normal(x, down, up):
    return np.exp(x * (np.log(up / down) + step(2 * x) * np.log(up * down)) / 2)


def poisson(means, counts):
    return 2 * np.sum(means - counts * np.log(means))


def assert_same_fit(model, deviance, start):
    minuit = Minuit(deviance, start)
    minuit.errors, minuit.tol = 0.1, 1e-3
    minuit.migrad().minos("x0")
    likelihood = model.likelihood()
    interval = likelihood.fit(likelihood.observed).interval("r")
    ends = minuit.values[0] + np.array([0, minuit.merrors[0].lower, minuit.merrors[0].upper])
    assert [interval.estimate, interval.lower, interval.upper] == pytest.approx(ends, abs=5e-3)


def test_a_counting_card(tmp_path):
    def deviance(point):
        r, lumi, few, scale = point
        means = r * 1.1**lumi * np.array([4, 1]) + [
            0.5 * few,
            40 * scale * log_normal(lumi, 0.9, 1.3),
        ]
        return (
            poisson(means, np.array([12, 48]))
            + poisson(few, 12)
            + lumi**2
            + ((scale - 1.2) / 0.3) ** 2
        )

    model = sa.BinnedModel.from_datacard(written(tmp_path, COUNTING))
    assert_same_fit(model, deviance, [1, 0, 12, 1.2])
    assert "theory" in model.likelihood().fit().grouped_impacts()


@pytest.mark.parametrize("kind", ["shape", "shapeN"])
def test_a_template_card(tmp_path, kind):
    sides = [FILE[f"bkg_jes{side}"] for side in ("Down", "Up")]
    low, high = (side.sum() / NOMINAL.sum() for side in sides)
    into = np.log if kind == "shapeN" else np.asarray
    down, up = into(sides[0] / low) - into(NOMINAL), into(sides[1] / high) - into(NOMINAL)

    def deviance(point):
        (r, jes, lumi), pulls = point[:3], point[3:]
        shape = into(NOMINAL) + jes / 4 * (up - down + step(jes) * (up + down))
        shape = np.exp(shape) * NOMINAL.sum() / np.exp(shape).sum() if kind == "shapeN" else shape
        factors = 1.05**lumi * np.array([r, log_normal(jes, low**0.5, high**0.5)])
        errors = np.sqrt(0.2 * factors**2 @ [FILE["sig200"], NOMINAL])
        return (
            poisson(factors @ [FILE["sig200"], shape] + pulls * errors, FILE["data_obs"])
            + point[1:] @ point[1:]
        )

    card = written(tmp_path, SHAPES.replace("jes  shape ", f"jes  {kind} "))
    assert_same_fit(sa.BinnedModel.from_datacard(card, mass=200), deviance, [1] + [0] * 8)


def test_a_rebinned_card_keeps_its_lines_and_all_its_masses(tmp_path):
    card = written(tmp_path / "in", SHAPES.replace("\n", "\r\n"))
    family = sa.BinnedModel.from_datacard(card, mass=[100, 200])
    binning = sa.rebin(family, 3, objective="limit")
    (new,) = binning.to_datacard(tmp_path / "out")
    assert new.read_bytes() == card.read_bytes()
    for mass, limit in binning.evaluate().expected_limits.items():
        likelihood = sa.BinnedModel.from_datacard(new, mass=mass).likelihood()
        assert likelihood.upper_limit().median == pytest.approx(limit, rel=1e-4)
    np.testing.assert_array_equal(
        likelihood.observed,
        np.add.reduceat(FILE["data_obs"], (binning.edges[:-1] // 10).astype(int)),
    )
    with pytest.raises(ContractError, match="is an input of the model"):
        binning.to_datacard(card.parent)


def test_a_card_from_events_gives_their_error(regions, shared_budget, tmp_path):
    read = sa.BinnedModel.from_datacard(shared_budget.to_datacard(tmp_path, regions))
    assert read.likelihood().fit().errors[0] == pytest.approx(
        shared_budget.training_sigma, rel=0.01
    )


def test_cards_are_one_fit_and_processes_may_have_strengths(tmp_path):
    cards = [written(tmp_path, SHAPES), tmp_path / "counts.txt"]
    cards[1].write_text(COUNTING.replace("sig", "other"))
    model = sa.BinnedModel.from_datacard(cards, mass=100, signal={"r1": "sig", "r2": "other"})
    assert model.parameters == ("r1", "r2", "jes", "lumi", "few", "scale")
    assert list(sa.rebin(model, 5).evaluate().sigmas) == ["r1", "r2"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("sr/sig$MASS", "w:signal", "parametric shape"),
        ("lumi lnN", "lumi lnU", "'lnU', which is not modelled"),
        ("* autoMCStats 0", "k rateParam * bkg (@0*2) lumi", "formula"),
        ("1.05 1.05", "1.05", "line 12.*needs 2 entries"),
        ("1.05 1.05", "1,05 1.05", "'1,05' where a number belongs"),
        ("jes  shape", "jer  shape", "no histogram 'sr/bkg_jerDown'"),
        ("-1   -1", "-1   500", "690 events, but its rate is 500"),
        ("shapes.root $C", "other.root $C", "other.root does not exist"),
        ("rate ", "#", "not a datacard"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(tmp_path, old, new, cause):
    with pytest.raises(ContractError, match=cause):
        sa.BinnedModel.from_datacard(written(tmp_path, SHAPES.replace(old, new)), mass=100)
