"""Saved rules: round trips, the pinned sample of format 1, and damaged files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scorebin as sq
from scorebin._scores.rule import storage
from scorebin.ratios import RatioProvenance

DATA = Path(__file__).parents[1] / "data"
S = np.random.default_rng(0).normal(size=(300, 3))
NEW = np.random.default_rng(1).normal(size=(2000, 3))
PROVENANCE = sq.ScoreProvenance(
    "estimated_ratio",
    'μ "fit"\n</script>',
    (1.0, 0.5, 0.5),
    {"runs": [[1, 2], [3]]},
    RatioProvenance(training_priors=((0.5, 0.5),), gauges=("a", "a")),
)
SAMPLE = sq.ScoreSample(S, schema=("μ", "a", "b"), provenance=PROVENANCE)
SOFT = sq.SoftVoronoiConfig(whiten=False, max_iter=20)
FITS = {
    "plain": {},
    "kmeans": {"config": sq.KMeansConfig()},
    "profiled": {"criterion": sq.ProfiledDOptimality("μ")},
    "soft": {"criterion": sq.ProfiledDOptimality([1, 0]), "config": SOFT},
}


@pytest.fixture(scope="module")
def rule():
    return sq.fit_quantizer(SAMPLE, n_bins=5).quantizer


@pytest.mark.parametrize("name", ["rule", "rule.json", "new/folder/rule.v2", "rule.sqz"])
@pytest.mark.parametrize("fit", FITS)
def test_round_trip_is_exact(fit, name, tmp_path):
    rule = sq.fit_quantizer(SAMPLE, n_bins=5, **FITS[fit]).quantizer
    assert rule.save(str(tmp_path / name)) == tmp_path / name
    loaded = sq.Quantizer.load(tmp_path / name)
    assert loaded.to_dict() == rule.to_dict()
    assert loaded.provenance == PROVENANCE
    assert np.array_equal(loaded.predict_scores(NEW), rule.predict_scores(NEW))
    assert zipfile.is_zipfile(tmp_path / name) == name.endswith(".sqz")


def test_a_name_is_found_with_or_without_scorequants_suffix(rule, tmp_path):
    for saved, asked in [("a", "a.sqz"), ("b.sqz", "b")]:
        rule.save(tmp_path / saved)
        assert sq.Quantizer.load(tmp_path / asked).n_bins == 5
    with pytest.raises(FileNotFoundError):
        sq.Quantizer.load(tmp_path / "c")


@pytest.mark.parametrize(
    "criterion",
    [sq.DOptimality(np.eye(3)), sq.ProfiledDOptimality("μ", {"b": 0.1}, np.ones((3, 3)))],
)
def test_only_json_holds_a_prior(criterion, tmp_path):
    rule = sq.fit_quantizer(SAMPLE, n_bins=4, criterion=criterion).quantizer
    assert sq.Quantizer.load(rule.save(tmp_path / "rule.json")).criterion == rule.criterion
    with pytest.raises(sq.RefusalError, match=r"cannot hold.*\.json"):
        rule.save(tmp_path / "rule.sqz")
    assert [path.name for path in tmp_path.iterdir()] == ["rule.json"]


def test_format_1_stays_readable():
    rule = sq.Quantizer.load(DATA / "rule_v1.json")
    saved = json.loads((DATA / "rule_v1.json").read_text())
    offsets = (NEW @ saved["matrix"])[:, None] - saved["centers"]
    expected = np.einsum("nki,ij,nkj->nk", offsets, saved["metric"], offsets).argmin(axis=1)
    frame = pd.DataFrame(NEW, columns=saved["parameters"]).iloc[:, ::-1]
    assert np.array_equal(rule.predict_scores(frame), expected)
    assert len(set(expected)) == 4
    assert rule.criterion == sq.ProfiledDOptimality(0, {2: 0.1})


def test_whole_numbers_may_have_a_decimal_point(tmp_path):
    path = tmp_path / "rule.json"
    path.write_text(json.dumps(json.loads((DATA / "rule_v1.json").read_text(), parse_int=float)))
    assert sq.Quantizer.load(path).criterion == sq.ProfiledDOptimality(0, {2: 0.1})


def test_unknown_keys_are_ignored_at_any_depth(rule, tmp_path):
    path = rule.save(tmp_path / "rule.json")
    saved = json.loads(path.read_text())
    provenance = saved["provenance"]
    for section in (saved, saved["criterion"], saved["transform"], provenance, provenance["ratio"]):
        section["added_later"] = 1
    path.write_text(json.dumps(saved))
    assert sq.Quantizer.load(path).to_dict() == rule.to_dict()


def test_format_1_is_still_what_is_written(tmp_path):
    path = sq.Quantizer.load(DATA / "rule_v1.json").save(tmp_path / "again.json")
    assert path.read_text() == (DATA / "rule_v1.json").read_text()


def test_a_float32_rule_that_scorequant_wrote():
    rule = sq.Quantizer.load(DATA / "scorequant_0.4.0.sqz")
    assert rule.schema.parameters == ("mu", "a", "b")
    assert rule.predict_scores(S[:12]).tolist() == [3, 3, 4, 2, 2, 1, 0, 3, 4, 2, 2, 3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again(encoding, rule, tmp_path):
    path = rule.save(tmp_path / "rule.json")
    text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
    path.write_text(text, encoding, newline="\r\n")
    assert sq.Quantizer.load(path).to_dict() == rule.to_dict()


def test_a_failed_save_leaves_the_old_file(rule, tmp_path, monkeypatch):
    path = tmp_path / "rule.json"
    path.write_text("old")

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        rule.save(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_metadata_that_json_cannot_hold(tmp_path):
    sample = sq.ScoreSample(S, provenance=sq.ScoreProvenance(metadata={"model": object()}))
    with pytest.raises(sq.ContractError, match="provenance cannot be saved"):
        sq.fit_quantizer(sample, n_bins=4).quantizer.save(tmp_path / "rule")


@pytest.mark.parametrize("name", ["rule.json", "rule.sqz"])
def test_truncated_files(name, rule, tmp_path):
    path = rule.save(tmp_path / name)
    content = path.read_bytes()
    for length in range(0, len(content) - 1, 97):
        path.write_bytes(content[:length])
        with pytest.raises(sq.ContractError, match="truncated"):
            sq.Quantizer.load(path)


@pytest.mark.parametrize("name", ["rule.json", "rule.sqz"])
def test_a_flipped_byte_is_refused_or_gives_a_working_rule(name, rule, tmp_path):
    path = rule.save(tmp_path / name)
    content = path.read_bytes()
    for at in range(0, len(content), 7):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x14]) + content[at + 1 :])
        try:
            labels = sq.Quantizer.load(path).predict_scores(S)
        except sq.ContractError:
            continue
        # Only the archive has checksums.
        assert name == "rule.json" or np.array_equal(labels, rule.predict_scores(S))


def test_every_part_is_needed(rule, tmp_path):
    path = rule.save(tmp_path / "rule.json")
    saved = json.loads(path.read_text())
    for name in saved:
        path.write_text(json.dumps({key: saved[key] for key in saved if key != name}))
        with pytest.raises(sq.ContractError, match=f"lacks the part '{name}'"):
            sq.Quantizer.load(path)


DAMAGED_ARRAYS = [
    ("centers", np.full((5, 3), np.nan), "centers must be finite"),
    ("centers", np.ones((5, 2)), "centers has shape"),
    ("centers", np.ones(5), "centers must be a matrix"),
    ("centers", np.ones((5000, 3)), "centers has shape"),
    ("metric", np.eye(2), "metric has shape"),
    ("metric", np.diag([1.0, 1, -1]), "indefinite"),
    ("metric", np.tri(3), "symmetric"),
    ("metric", np.zeros((3, 3)), "metric is zero"),
]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        *[(name, array.tolist(), message) for name, array, message in DAMAGED_ARRAYS],
        ("matrix", [[1, 2, 3], [4]], "rectangular"),
        ("matrix", [["1"]], "text"),
        ("format_version", 2, "format_version is 2"),
        ("format", "other", "its format is 'other'"),
        ("parameters", ["a"], "1 parameters for 3 columns"),
        ("parameters", 3, "sequence of names"),
        ("criterion", {"name": "e_optimality"}, "criterion's name"),
        ("criterion", {"name": "profiled_d_optimality", "interest": [7]}, "column 7"),
        ("transform", [], "lacks the part"),
    ],
)
def test_damaged_json(name, value, message, rule, tmp_path):
    path = rule.save(tmp_path / "rule.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {name: value}))
    with pytest.raises(sq.ContractError, match=message):
        sq.Quantizer.load(path)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def huge_header():
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        *[(f"{name}.npy", npy(array), message) for name, array, message in DAMAGED_ARRAYS],
        ("metric.npy", None, "lacks the part 'metric.npy'"),
        ("manifest.json", None, "lacks the part 'manifest.json'"),
        ("manifest.json", b'{"format_version": 2}', "format_version is 2"),
        ("centers.npy", npy(np.array([{}], dtype=object)), "not floats"),
        ("centers.npy", huge_header(), "stated shape"),
        ("centers.npy", b"text", "not a NumPy array"),
        ("centers.npy", 40 * 2**20, "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged_archives(name, content, message, rule, tmp_path):
    path = rule.save(tmp_path / "rule.sqz")
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist() if member != name}
    if content is not None:
        members[name] = bytes(content)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for member, packed in members.items():
            archive.writestr(member, packed)
    with pytest.raises(sq.ContractError, match=message):
        sq.Quantizer.load(path)


def test_a_file_past_the_limit_is_not_read(rule, tmp_path, monkeypatch):
    path = rule.save(tmp_path / "rule.json")
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 100)
    with pytest.raises(sq.ContractError, match="the limit is 100"):
        sq.Quantizer.load(path)
