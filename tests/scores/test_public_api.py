"""Every public name, argument and field of scorequant 0.4.0 is here, and stays here."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import scorebin as sq
from tests.interface import describe

PINNED = json.loads((Path(__file__).parents[1] / "data" / "scorequant_0.4.0_api.json").read_text())
OURS = describe("scorebin")
CHANGED_DEFAULTS = {"max_rows=20000": "max_rows=None"}
ADDED = {
    "DOptimality": ["prior=None"],
    "ExecutionConfig": ["n_threads=None"],
    "ProfiledDOptimality": ["constraints=None", "prior=None"],
    "SoftVoronoiConfig": ["max_steps=None"],
    "binned_fisher_information": [],
    "efficient_score_bound": ["tighten=False", "constraints=None", "prior=None"],
    "fisher_information": [],
    "plotting.plot_partition": ["columns=None", "ax=None"],
    "profiled_information_report": [],
    "results.PartitionResult.certified_gap": [],
    "results.PartitionResult.retention": [],
    "results.QuantizerResult.held_out": [],
    "results.QuantizerResult.retention": [],
    "retention_uncertainty": ["weights=None", "criterion=None"],
    "scan_bin_budget": ["source", "target=None"],
    "scores_from_components": ["components", "coefficients"],
}


def names(arguments):
    return [argument.partition("=")[0] for argument in arguments]


def positional(arguments):
    return names(arguments[: arguments.index("*")] if "*" in arguments else arguments)


def test_no_name_or_field_is_missing():
    assert [path for path in PINNED if path not in OURS] == []


@pytest.mark.parametrize("path", [path for path in PINNED if PINNED[path] is not None])
def test_a_call_written_for_scorequant_means_the_same(path):
    theirs, ours = PINNED[path], OURS[path]
    assert positional(ours)[: len(positional(theirs))] == positional(theirs)
    assert set(names(theirs)) <= set(names(ours))
    defaults = {CHANGED_DEFAULTS.get(one, one) for one in theirs if "=" in one}
    assert defaults <= set(ours)
    assert {one for one in ours if "=" not in one} <= {*theirs, "*"}


@pytest.mark.parametrize("path", ADDED)
def test_our_additions_stay(path):
    assert set(ADDED[path]) <= set(OURS[path] or ())


def test_errors_are_caught_by_the_handlers_of_every_scorequant_release():
    assert issubclass(sq.ContractError, ValueError)
    assert all(issubclass(sq.RefusalError, base) for base in (ValueError, RuntimeError))
    assert all(issubclass(kind, sq.ScoreQuantError) for kind in (sq.ContractError, sq.RefusalError))


def test_submodules_load_with_the_package_and_nothing_heavy_does():
    program = """
import sys, scorebin as sq
sq.information, sq.certify, sq.ratios, sq.results
print(*{"scipy", "matplotlib", "pandas", "narwhals", "torch"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
