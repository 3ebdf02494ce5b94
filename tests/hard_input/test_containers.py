"""Tables and settings as people hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scorebin as sq
from scorebin import certify, information, ratios

from .calls import (
    CEILINGS,
    LABELS,
    MATRICES,
    PROFILED,
    REPORTS,
    SOLVERS,
    S,
    budget,
    each,
    partition,
    rule,
)

WEIGHTS = np.random.default_rng(2).lognormal(sigma=0.5, size=300)
NAMES = ["mu", "a", "b"]
FRAME = pd.DataFrame(S, columns=NAMES)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def unaligned(array):
    shifted = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not shifted.flags.aligned
    return shifted


def tensor(array):
    torch = pytest.importorskip("torch")
    return torch.tensor(array, requires_grad=array.dtype.kind == "f")


def frame_or_series(frame, series):
    return lambda x: series(x) if x.ndim == 1 else frame(dict(zip(NAMES, x.T, strict=True)))


HOLDERS = {
    "list": np.ndarray.tolist,
    "pandas": frame_or_series(pd.DataFrame, pd.Series),
    "nullable pandas": lambda x: frame_or_series(pd.DataFrame, pd.Series)(x).convert_dtypes(),
    "polars": frame_or_series(pl.DataFrame, pl.Series),
    "arrow": frame_or_series(pa.table, lambda x: pa.chunked_array([x[:7], x[7:]])),
    "tensor": tensor,
    "fortran": np.asfortranarray,
    "strided": lambda x: x[::-1].repeat(2, axis=0)[::-2],
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.masked_invalid,
    "memory-mapped": None,
}


@pytest.fixture(params=HOLDERS)
def hold(request, tmp_path):
    def mapped(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return HOLDERS[request.param] or mapped


def test_solvers(hold):
    for solve in (SOLVERS | CEILINGS).values():
        assert np.array_equal(solve(hold(S), hold(WEIGHTS)).labels, solve(S, WEIGHTS).labels)
    assert budget(hold(S)).train_retention == pytest.approx(budget(S).train_retention)
    seeded = partition(hold(S), initial_labels=hold(LABELS))
    assert np.array_equal(seeded.labels, partition(S, initial_labels=LABELS).labels)


def test_reports(hold):
    for name, report in (REPORTS | MATRICES).items():
        labels = LABELS if name == "fractional" else hold(LABELS)
        assert np.array_equal(report(hold(S), labels, hold(WEIGHTS)), report(S, LABELS, WEIGHTS))


def test_rules(hold):
    fitted = rule(S)
    assert np.array_equal(fitted.result.predict_scores(hold(S)), fitted.labels)
    assert fitted.result.evaluate_scores(hold(S)).retention == pytest.approx(fitted.retention)
    assert np.array_equal(fitted.result.transform.apply(hold(S)), fitted.result.transform.apply(S))


def test_score_models(hold):
    shapes = np.exp(S)
    for scores in (
        lambda table: sq.scores_from_components(table, [1, 2, 3]),
        ratios.MixtureParameterization([0.2, 0.3, 0.5]).scores,
        lambda table: ratios.ratio_closure_report(table, WEIGHTS).normalizers,
        lambda table: sq.ObservationSample(table).observations,
        lambda table: information.efficient_scores(table, interest=1),
    ):
        assert np.array_equal(scores(hold(shapes)), scores(shapes))


def test_a_vector_is_one_column(hold):
    column = S[:, :1]
    fitted = rule(hold(column[:, 0].copy()))
    assert np.array_equal(fitted.labels, rule(column).labels)
    assert (
        sq.information_report(hold(column[:, 0].copy()), fitted.labels).retention
        == fitted.retention
    )


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize("criterion", [None, sq.ProfiledDOptimality("mu")])
def test_prediction_matches_columns_by_name(kind, criterion, tmp_path):
    fitted = sq.fit_quantizer(FRAME, n_bins=5, criterion=criterion)
    assert fitted.schema.parameters == tuple(NAMES)
    other = {"b": S[:, 2], "process": ["top"] * 300, "mu": S[:, 0], "a": S[:, 1]}
    rules = [fitted, sq.Quantizer.load(fitted.quantizer.save(tmp_path / "rule"))]
    if criterion is None:
        rules.append(sq.optimize_partition(FRAME, n_bins=5).compile_quantizer())
    for one in rules:
        assert np.array_equal(one.predict_scores(kind(other)), one.predict_scores(S))
        assert one.evaluate_scores(kind(other)).retention == one.evaluate_scores(S).retention
        with pytest.raises(sq.ContractError, match="no column 'a'"):
            one.predict_scores(kind({"b": S[:, 2], "mu": S[:, 0], "c": S[:, 1]}))


@pytest.mark.parametrize("wrap", [pd.DataFrame, sq.ScoreSample])
def test_validation_matches_columns_by_name(wrap):
    fitted = sq.fit_quantizer(wrap(FRAME), validation=wrap(FRAME.iloc[:, ::-1]), n_bins=5)
    assert fitted.validation_report.retention == pytest.approx(fitted.train_report.retention)


def test_a_transform_matches_columns_by_name():
    transform = sq.fit_quantizer(FRAME, n_bins=5).transform
    assert np.array_equal(transform.apply(FRAME.iloc[:, ::-1]), transform.apply(S))


@each("solve", SOLVERS | CEILINGS)
def test_numpy_integers_as_bin_counts(solve):
    assert np.array_equal(solve(S, n_bins=np.uint8(5)).labels, solve(S).labels)


@pytest.mark.parametrize(
    "config", [sq.DExchangeConfig, sq.MahalanobisLloydConfig, sq.KMeansConfig, sq.SoftVoronoiConfig]
)
def test_numpy_integers_as_seeds(config):
    given, plain = (rule(S, config=config(seed=seed, max_iter=50)) for seed in (np.int64(3), 3))
    assert np.array_equal(given.labels, plain.labels)


@pytest.mark.parametrize("interest", [1, [1], "a", ["a"], np.int32(1)])
def test_forms_of_interest(interest):
    def figures(table, interest):
        criterion = sq.ProfiledDOptimality(interest)
        return [
            sq.optimize_partition(table, n_bins=5, criterion=criterion).objective,
            sq.fit_quantizer(table, n_bins=5, criterion=criterion).retention,
            sq.efficient_score_bound(table, n_bins=5, interest=interest).upper_bound,
            sq.profiled_information_report(table, LABELS, interest=interest).objective,
            sq.retention_uncertainty(table, LABELS, criterion=criterion).estimate,
            certify.exchange_stability_report(table, LABELS, criterion=criterion).best_gain,
            information.efficient_scores(table, interest=interest)[0, 0],
        ]

    assert figures(FRAME, interest) == figures(S, (1,))


@pytest.mark.parametrize(
    ("given", "criterion"),
    [
        ({}, sq.DOptimality()),
        ({"criterion": PROFILED}, PROFILED),
        ({"criterion": sq.NormalizedTrace()}, sq.NormalizedTrace()),
        ({"config": sq.KMeansConfig()}, sq.NormalizedTrace()),
        ({"config": sq.SoftVoronoiConfig(max_iter=20)}, sq.DOptimality()),
        ({"config": sq.MahalanobisLloydConfig()}, sq.DOptimality()),
    ],
)
def test_the_other_arguments_of_a_fit_default_to_match(given, criterion):
    fitted = sq.fit_quantizer(S, n_bins=5, **given)
    assert fitted.criterion == criterion
    assert fitted.retention > 0.5


@each("solve", SOLVERS | CEILINGS)
def test_results_are_out_of_reach_of_later_edits(solve):
    scores, weights = S.copy(), WEIGHTS.copy()
    found = solve(scores, weights)
    scores[:], weights[:] = np.nan, -1
    clean = solve(S, WEIGHTS)
    assert getattr(found, "result", found).to_dict() == getattr(clean, "result", clean).to_dict()


def test_editing_a_partitions_labels_leaves_its_reports_alone():
    edited = partition(S).result
    edited.labels[:] = 0
    assert edited.geometry.voronoi_consistent
    assert np.array_equal(edited.compile_quantizer().predict_scores(S), partition(S).labels)


@pytest.mark.parametrize("batch", [S[:0], FRAME[:0], pl.DataFrame(S[:0]), pa.table(FRAME[:0])])
def test_a_batch_without_rows_has_no_labels(batch):
    labels = sq.fit_quantizer(FRAME, n_bins=5).predict_scores(batch)
    assert (labels.shape, labels.dtype) == ((0,), np.int32)


def test_a_profiled_rule_reports_on_rows_that_cannot_be_profiled():
    fitted = rule(S, criterion=PROFILED).result
    assert fitted.evaluate_scores(S[:2]).effective_rank == 2
