"""Files that a release saved open in every later version, and give the labels that they gave."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scorebin as sq
from scorebin import analysis as sa

FOLDER = Path(__file__).parent / "data" / "released"
EVENTS = pd.read_csv(FOLDER / "labels.csv", engine="pyarrow")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("rule_*.json")), ids=lambda path: path.stem)
def test_a_saved_rule(path, tmp_path):
    rule = sq.Quantizer.load(path)
    labels = rule.predict_scores(EVENTS[["x0", "x1", "x2"]].to_numpy())
    np.testing.assert_array_equal(labels, EVENTS[path.stem])
    assert json.loads(rule.save(tmp_path / "again").read_text()) == json.loads(path.read_text())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("binning_*.json")), ids=lambda path: path.stem)
def test_a_saved_binning(path):
    saved, loaded = json.loads(path.read_text()), sa.Binning.load(path)
    for binning in (loaded, sa.Binning.from_json(loaded.to_json())):
        np.testing.assert_array_equal(binning.predict(EVENTS), EVENTS[path.stem])
        for name in (
            "method",
            "sigma",
            "sigma_error",
            "held_out",
            "training_sigma",
            "certified_gap",
        ):
            assert getattr(binning, name) == saved[name]
        assert binning.limits.to_dict().items() >= saved["limits"].items()
        assert list(binning.fixed) == saved["fixed"]
        assert [one.method for one in binning.candidates] == [
            c["method"] for c in saved["candidates"]
        ]


def test_every_file_has_its_labels():
    assert {path.stem for path in FOLDER.glob("*.json")} == set(EVENTS.columns[5:])
