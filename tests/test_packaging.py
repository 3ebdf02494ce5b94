"""What importing scorebin loads, and what a missing extra says."""

import dataclasses
import importlib
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_args

import pytest

from scorebin._base.extras import Extra

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return done.stdout + done.stderr


def test_import_loads_no_package_but_numpy():
    code = """
import sys, numpy
before = set(sys.modules)
import scorebin
print({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert run(code).strip() in ("{'scorebin'}", "{'scorebin', 'numpy'}", "{'numpy', 'scorebin'}")


def test_messages_name_only_real_extras():
    assert set(get_args(Extra)) == set(PROJECT["optional-dependencies"])


BINNING = """
from scorebin import analysis as sa, datasets
model = sa.Model(datasets.analysis(400), process="process", weight="weight", signal="signal")
binning = sa.equal_width(model, "x0", 1)
"""


@pytest.mark.parametrize(
    ("package", "extra", "code"),
    [
        ("sklearn", "sklearn", "import scorebin.sklearn"),
        ("dask", "dask", "import scorebin.dask"),
        ("matplotlib", "plot", "import scorebin.plotting"),
        ("matplotlib", "plot", "import scorebin.analysis.plotting"),
        ("torch", "torch", "from scorebin.decorrelation import DisCo"),
        ("hist", "hep", BINNING + "binning.to_hist(model)"),
    ],
    ids=["sklearn", "dask", "plotting", "analysis.plotting", "torch", "hist"],
)
def test_a_missing_extra_names_its_command(package, extra, code):
    said = run(f"import sys; sys.modules[{package!r}] = None\n{code}").splitlines()[-1]
    assert said.startswith("ModuleNotFoundError")
    assert f'pip install ".[{extra}]"' in said


@pytest.mark.parametrize(
    "name", ["results", "_scores.measure.reports", "likelihood", "analysis", "audit"]
)
def test_results_have_html(name):
    module = importlib.import_module(f"scorebin.{name}")
    names = getattr(module, "__all__", None) or [n for n in vars(module) if n.endswith("Report")]
    classes = [each for each in map(vars(module).get, names) if dataclasses.is_dataclass(each)]
    assert classes
    assert [each for each in classes if not hasattr(each, "_repr_html_")] == []
