import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

from scorebin import analysis as sa
from scorebin.cli import main

from .analysis.test_datacards import SHAPES, written
from .analysis.test_workspaces import generated


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def workspace(tmp_path):
    (path := tmp_path / "in.json").write_text(json.dumps(generated(0, (7, 5))), "utf-8-sig")
    return path


def test_a_workspace_becomes_a_workspace(workspace, tmp_path):
    said = run(
        "rebin",
        workspace,
        "-o",
        tmp_path / "out.json",
        "--bins",
        5,
        "--objective",
        "limit",
        "--json",
    )
    expected = sa.rebin(generated(0, (7, 5)), 5, objective="limit")
    assert json.loads((tmp_path / "out.json").read_text()) == expected.to_pyhf()
    assert json.loads(said.stdout)["edges"] == {
        name: list(own) for name, own in expected.edges.items()
    }


def test_cards_become_cards_with_a_report(tmp_path):
    card, masses = written(tmp_path / "in", SHAPES), ["--mass", 100, "--mass", 200]
    said = run(
        "rebin", card, "-o", tmp_path / "out", *masses, "--bins", 3, "--report", tmp_path / "r.html"
    )
    assert "given bins" in said.stdout
    assert 'alt="limits"' in (tmp_path / "r.html").read_text("utf-8")
    assert json.loads(run("inspect", tmp_path / "out" / "card.txt", *masses, "--json").stdout)[
        "channels"
    ] == {"sr": 3}


def test_nothing_reveals_the_data_unless_asked(workspace, tmp_path):
    def everything_said():
        rebinned = run(
            "rebin", workspace, "-o", tmp_path / "out.json", "--report", tmp_path / "r.html"
        )
        return run("inspect", workspace).stdout, rebinned.stdout, (tmp_path / "r.html").read_bytes()

    before, spec = everything_said(), generated(0, (7, 5))
    spec["observations"][0]["data"][-1] += 100
    workspace.write_text(json.dumps(spec))
    assert everything_said() == before
    found, likelihood = (
        json.loads(run("inspect", workspace, "--unblind", "--json").stdout),
        sa.BinnedModel.from_pyhf(spec).likelihood(),
    )
    assert found["observed"]["mu"]["limit"] == pytest.approx(
        likelihood.upper_limit(likelihood.observed).observed
    )
    assert found["expected"]["mu"]["limit"] == pytest.approx(
        likelihood.upper_limit().median, rel=1e-4
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rebin in.json -o in.json", "is an input"),
        ("rebin in.json -o out.json --report ./in.json", "is an input"),
        ("rebin cards/card.txt -o cards --mass 100", "is an input"),
        ("rebin cards/card.txt -o out --mass 100 --report cards/shapes.root", "is an input"),
        ("rebin in.json -o out.json --bins 99", "too many"),
        ("rebin in.json -o out.json --objective best", "'best' is not one of"),
        ("inspect cards/card.txt", "needs --mass"),
        ("inspect cards/shapes.root", "not a datacard"),
        ("inspect missing.json", "does not exist"),
        ("inspect in.json cards/card.txt", "comes alone"),
    ],
)
def test_bad_input_ends_in_one_line_and_changes_no_input(
    workspace, tmp_path, monkeypatch, arguments, cause
):
    inputs = [workspace, *written(tmp_path / "cards", SHAPES).parent.iterdir()]
    before = [path.read_bytes() for path in inputs]
    monkeypatch.chdir(tmp_path)
    said = run(*arguments.split())
    assert said.exit_code
    assert re.fullmatch(f"Error: .*{cause}.*\n", said.output)
    assert [path.read_bytes() for path in inputs] == before


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs a browser")
def test_a_browser_shows_the_report_with_names_as_text(tmp_path):
    name, rng = "<script>document.title='ran'</script><b>$é", np.random.default_rng(0)

    def sample(total, power):
        return {
            name: rng.uniform(size=3_000) ** power,
            "w": np.full(3_000, total / 3_000),
            "c": [name] * 3_000,
        }

    variation = sa.SampleVariation(name, {name: sample(2_000, 2.2)})
    model = sa.Model(
        {"s": sample(50, 0.3), name: sample(2_000, 2)},
        weight="w",
        channel="c",
        signal="s",
        systematics=[variation],
    )
    probe = """<script>onload = () => document.body.dataset.seen = JSON.stringify([
        [...document.images].map(one => one.naturalWidth > 0),
        document.querySelectorAll("b").length,
        performance.getEntriesByType("resource").length,
        document.body.scrollWidth <= innerWidth])</script>"""
    (page := tmp_path / "report.html").write_text(
        sa.optimize_binning(model, name, 4).report(model) + probe, "utf-8"
    )
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}",
    ]
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()],
        capture_output=True,
        check=True,
        timeout=120,
    ).stdout.decode()
    assert 'data-seen="[[true,true,true],0,0,true]"' in shown
    assert "<title>4 bins of &lt;script&gt;" in shown
