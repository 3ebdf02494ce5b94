"""Criteria, configs, schemas and provenance."""

import copy
import dataclasses
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import scorebin as sq
from scorebin._scores.data.criteria import resolve_criterion

SCHEMA = sq.ScoreSchema(("mu", "a", "b"))
VALUES = [
    sq.DOptimality(),
    sq.DOptimality(np.eye(2)),
    sq.DOptimality({"a": [1, 0], "b": [0, 1]}),
    sq.ProfiledDOptimality(0),
    sq.ProfiledDOptimality("mu", {"a": 0.1}, np.eye(3)),
    sq.NormalizedTrace(),
    sq.DExchangeConfig(seed=np.int64(3)),
    sq.MahalanobisLloydConfig(),
    sq.KMeansConfig(),
    sq.SoftVoronoiConfig(max_steps=5),
    sq.ScalarDPConfig(),
    sq.ExecutionConfig(n_threads=1),
    SCHEMA,
    sq.ScoreProvenance("exact", reference_point=np.ones(2), metadata={"x": np.inf}),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_values_compare_hash_and_serialise(value):
    for twin in (copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert twin == value
        assert hash(twin) == hash(value)
    assert VALUES.count(value) == 1
    assert json.loads(json.dumps(value.to_dict(), allow_nan=False)) == value.to_dict()


def test_plain_criteria_have_scorequants_dicts():
    assert sq.DOptimality().to_dict() == {"name": "d_optimality"}
    assert sq.ProfiledDOptimality([1]).to_dict() == {
        "name": "profiled_d_optimality",
        "interest": [1],
    }


@pytest.mark.parametrize("weights", [None, [1.0, 2.0]])
def test_a_samples_weights_cannot_be_edited(weights):
    with pytest.raises(ValueError, match="read-only"):
        sq.ScoreSample([1.0, 2.0], weights).weights[0] = 5


def test_html_is_escaped():
    assert "<script>" not in sq.ScoreSchema(["<script>"])._repr_html_()


@pytest.mark.parametrize("interest", [0, [0], "mu", ("mu",), np.int64(0), np.array([0])])
def test_forms_of_interest(interest):
    resolved = resolve_criterion(sq.ProfiledDOptimality(interest), 3, SCHEMA)
    assert resolved == (sq.ProfiledDOptimality((0,)), (0,), None)


def test_constraints_add_to_the_prior():
    criterion = sq.ProfiledDOptimality("mu", {"a": 0.5, 2: 0.25}, np.eye(3))
    resolved = resolve_criterion(criterion, 3, SCHEMA)
    assert np.array_equal(resolved.prior, np.diag([1, 5, 17]))
    assert resolved.criterion == sq.ProfiledDOptimality(0, {1: 0.5, 2: 0.25}, np.eye(3))
    assert np.array_equal(resolve_criterion(resolved.criterion, 3, None).prior, resolved.prior)


def test_a_prior_with_names_is_placed_by_name():
    prior = pd.DataFrame([[2, 1], [1, 3]], columns=["b", "mu"], index=["b", "mu"])
    for criterion in (sq.DOptimality(prior), sq.ProfiledDOptimality(0, prior=prior)):
        assert criterion.to_dict()["prior"] == {"b": [2, 1], "mu": [1, 3]}
        for twin in (criterion, dataclasses.replace(criterion)):
            placed = resolve_criterion(twin, 3, SCHEMA).prior
            assert placed.tolist() == [[3, 0, 1], [0, 0, 0], [1, 0, 2]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sq.ProfiledDOptimality(3), "column 3"),
        (lambda: sq.ProfiledDOptimality(-1), "at least 0"),
        (lambda: sq.ProfiledDOptimality([0, 0]), "unique"),
        (lambda: sq.ProfiledDOptimality([0, 1, 2]), "no nuisance"),
        (lambda: sq.ProfiledDOptimality("nu"), "unknown parameter 'nu'"),
        (lambda: sq.ProfiledDOptimality(0, {"mu": 1}), "parameter of interest"),
        (lambda: sq.ProfiledDOptimality(0, {"a": 0}), "constraint on 'a'"),
        (lambda: sq.ProfiledDOptimality(0, {"a": 1, 1: 2}), "both by name and by index"),
        (lambda: sq.DOptimality(np.eye(2)), r"shape \(2, 2\)"),
        (lambda: sq.DOptimality(np.ones(3)), "square"),
        (lambda: sq.DOptimality(np.triu(np.ones((3, 3)))), "symmetric"),
        (lambda: sq.DOptimality(np.diag([1e18, 1, -1e-18])), "semi-definite"),
        (lambda: sq.DOptimality([[1, 2, 0], [2, 1, 0], [0, 0, 1]]), "semi-definite"),
    ],
)
def test_bad_criteria(make, message):
    with pytest.raises(sq.ContractError, match=message):
        resolve_criterion(make(), 3, SCHEMA)


def test_an_unknown_name_is_a_key_error():
    with pytest.raises(KeyError, match="mu"):
        SCHEMA.index("nu")


def test_max_steps_is_max_iter():
    config = sq.SoftVoronoiConfig(max_steps=7)
    assert config == sq.SoftVoronoiConfig(max_iter=7)
    assert dataclasses.replace(config, max_iter=9).max_iter == 9
    with pytest.raises(sq.ContractError, match="only one"):
        sq.SoftVoronoiConfig(max_iter=5, max_steps=7)


@pytest.mark.parametrize(
    ("config", "name", "value"),
    [
        (sq.DExchangeConfig, "seed", -1),
        (sq.DExchangeConfig, "solver_restarts", 2**62),
        (sq.DExchangeConfig, "rank_rtol", 1),
        (sq.DExchangeConfig, "gain_tolerance", np.nan),
        (sq.DExchangeConfig, "init", "best"),
        (sq.SoftVoronoiConfig, "temperature_end_ratio", 0),
        (sq.KMeansConfig, "max_iter", 0),
        (sq.ExecutionConfig, "device", "gpu"),
        (sq.ExecutionConfig, "n_threads", 0),
    ],
)
def test_bad_settings(config, name, value):
    with pytest.raises(sq.ContractError, match=name):
        config(**{name: value})
