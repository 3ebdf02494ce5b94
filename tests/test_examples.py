"""The profiled-binning study: the calls that scorequant's users make, and the published figures."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import scorebin as sq
from examples import atlas_monoz
from examples import nuisance_profiled_ds as study
from examples.synthetic_problems import signal_background_shape


@pytest.fixture(scope="module")
def small():
    return signal_background_shape(
        background_rates=(1.0, 4.0), n_bins=4, sizes=(900, 300, 1500), seed=50
    )


def partition(problem, criterion, **options):
    train, config = problem.train, sq.DExchangeConfig(seed=11)
    return sq.optimize_partition(
        train.scores, weights=train.weights, n_bins=4, criterion=criterion, config=config, **options
    )


@pytest.fixture(scope="module")
def plain(small):
    return partition(small, sq.DOptimality())


@pytest.fixture(scope="module")
def profiled(small):
    return partition(small, sq.ProfiledDOptimality(small.interest))


@pytest.fixture(scope="module")
def bound(small):
    train = small.train
    return sq.efficient_score_bound(
        train.scores, interest=small.interest, weights=train.weights, n_bins=4
    )


@pytest.fixture(scope="module")
def initialized(small, bound):
    return partition(small, sq.ProfiledDOptimality(small.interest), initial_labels=bound.labels)


def test_profiling_only_removes_information(small):
    train = small.train
    assert (small.interest, small.nuisance, train.scores.shape[1]) == ((0,), (1, 2), 3)
    kept = study.unbinned_profiled_information(train.scores, train.weights, interest=small.interest)
    assert 0 < kept < sq.fisher_information(train.scores, train.weights)[0, 0]


def test_each_criterion_wins_on_its_own_measure(small, plain, profiled):
    d, ds = (study.judge(small, small.train, result.labels) for result in (plain, profiled))
    assert d.full_retention > ds.full_retention
    assert ds.profiled_retention > d.profiled_retention
    agreement = study.partition_agreement(plain.labels, profiled.labels, 4)
    assert agreement == pytest.approx(adjusted_rand_score(plain.labels, profiled.labels))
    assert 0.2 < agreement < 0.95
    assert study.interval_runs(small.train.observations, profiled.labels) >= 4


def test_the_ceiling_bounds_the_search_and_starts_it_well(small, bound, profiled, initialized):
    train = small.train
    unbinned = study.unbinned_profiled_information(train.scores, train.weights, interest=(0,))
    assert bound.efficient_scores.shape == (900, 1)
    assert bound.gap_to(profiled) >= -1e-9
    assert profiled.retention <= np.exp(bound.upper_bound) / unbinned + 1e-9
    assert initialized.objective >= profiled.objective - 1e-12
    assert bound.gap_to(initialized) <= bound.gap_to(profiled) + 1e-12
    assert initialized.accepted_moves < profiled.accepted_moves
    with pytest.raises(ValueError, match="no canonical inductive compilation"):
        initialized.compile_quantizer()


def test_rules_keep_their_advantages_on_new_rows(small):
    source = sq.ScoreSample(small.train.scores, small.train.weights)
    soft = sq.SoftVoronoiConfig(seed=11, initializer_restarts=4, max_steps=120, record_every=60)
    rules = (
        sq.fit_quantizer(source, n_bins=4, criterion=criterion, config=config)
        for criterion, config in (
            (sq.DOptimality(), sq.DExchangeConfig(seed=11)),
            (sq.ProfiledDOptimality(small.interest), soft),
        )
    )
    d, ds = (study.judge(small, small.test, r.predict_scores(small.test.scores)) for r in rules)
    assert d.full_retention > ds.full_retention
    assert ds.profiled_retention > d.profiled_retention


def test_intervals_are_those_that_the_information_predicts(small, plain, initialized):
    labelings = {"d": ("Plain D", plain.labels), "ds": ("Profiled", initialized.labels)}
    rows = {row.key: row for row in study.interval_study(small, labelings, n_bins=4).rows}
    for row in rows.values():
        # An exact interval is wider than Fisher's by a term of order 1 / events.
        assert 0 < row.half_width - row.fisher_half_width < 3e-4 * row.fisher_half_width
    assert rows["unbinned"].half_width < rows["ds"].half_width < rows["d"].half_width


def test_the_full_study_gives_the_published_figures():
    problem = signal_background_shape()
    studies = {n_bins: study.budget_study(problem, n_bins) for n_bins in study.BUDGETS}
    _, _, initialized, ceiling, tight = np.array(
        list(study.ceiling_table(problem, studies).values())
    ).T
    assert ceiling == pytest.approx([0.95364, 0.97972, 0.98706, 0.99153, 0.99518], abs=5e-6)
    assert (initialized > np.array([0.95294, 0.97903, 0.98620, 0.99146, 0.99509]) - 5e-6).all()
    assert tight == pytest.approx(initialized, abs=1e-6)

    table = study.retention_table(problem, studies[4])
    for name, figures in {
        "Plain D": (0.94952, 0.94855),
        "Profiled, from the ceiling": (0.90115, 0.97903),
        "Plain D, compiled rule (held out)": (0.95158, 0.95005),
    }.items():
        found = table[name].full_retention, table[name].profiled_retention
        assert found == pytest.approx(figures, abs=5e-6)
    assert table["Profiled, soft rule (held out)"].profiled_retention >= 0.9735
    assert table["Profiled, default rule (held out)"].profiled_retention >= 0.980


def test_the_demo_prints_the_half_widths_and_draws(tmp_path, capsys):
    study.main(["--figure", str(tmp_path / "study.png")])
    printed = capsys.readouterr().out
    assert all(width in printed for width in ("0.0112585", "0.0115599", "0.0113786"))
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def samples(tmp_path):
    rng = np.random.default_rng(0)
    for at, process in enumerate(atlas_monoz.PROCESSES):
        frame = pd.DataFrame(rng.normal(size=(400, 9)), columns=atlas_monoz.FEATURES)
        frame.iloc[:, at] += 1.5
        frame.insert(0, "totalWeight", np.where(np.arange(400) % 20, 0.2, -0.2))
        frame.to_csv(tmp_path / f"{process}.csv", index=False)
    return tmp_path


def test_the_monoz_example_uses_every_row_and_ends_in_an_interval(samples, capsys):
    atlas_monoz.main([str(samples), "--output", str(samples / "out")])
    printed = capsys.readouterr().out
    assert "2,000 events, 100 of them with negative weights" in printed
    assert printed.count("mu = 1.00, 68% interval [0.") == 2
    spec = json.loads((samples / "out" / "workspace.json").read_text())
    assert len(spec["observations"][0]["data"]) == 8
    assert sum(spec["observations"][0]["data"]) == pytest.approx(5 * 360 * 0.2)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "ZZ events,2016\n" + text[:11], "must name totalWeight"),
        (lambda text: text.replace("\n0.2,", "\nn/a,", 1), "line 3: totalWeight"),
        (lambda text: text.replace("\n0.2,", "\n0,2,", 1), "line 3"),
    ],
)
def test_a_damaged_sample_is_refused_by_line(samples, spoil, cause):
    path = samples / "ZZ.csv"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(ValueError, match=cause):
        atlas_monoz.read_samples(samples)
