"""Install scorebin into empty environments outside the checkout, and use it as a user would."""

import argparse
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LARGEST_ARCHIVE = 5_000_000
DATA = re.compile(r"(^|/)studies/|\.(npy|npz|parquet|root|h5|lhe|hepmc|csv)(\.gz)?$")
FIXTURES = "/tests/data/released/"

SET_UP = """
import numpy as np, scorebin as sq
from scorebin import analysis as sa, datasets
scores = np.random.default_rng(0).normal(size=(500, 2))
model = sa.Model(datasets.analysis(4000), process="process", weight="weight", signal="signal")
binning = sa.optimize_binning(model, "bdt", 3)
"""
# PyTorch is large, so `make test-torch` is what installs that extra.
FEATURES = {
    "dask": """
import dask.array, distributed
lazy = dask.array.from_array(scores, chunks=(100, 2))
assert len(sq.fit_quantizer(lazy, n_bins=4).labels.compute()) == 500
""",
    "hep": "assert binning.to_hist(model); binning.to_root('templates.root', model)",
    "plot": """
from scorebin import plotting
from scorebin.analysis import plotting as _
plotting.plot_summary(sq.optimize_partition(scores, n_bins=4)).savefig("bins.png")
""",
    "sklearn": "from scorebin.sklearn import FisherBinner; FisherBinner().fit(scores)",
}


def readme_example():
    text = (ROOT / "README.md").read_text("utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[0]


def check_contents(archive):
    if archive.suffix == ".whl":
        with zipfile.ZipFile(archive) as file:
            names = file.namelist()
    else:
        with tarfile.open(archive) as file:
            names = file.getnames()
    if data := [name for name in names if DATA.search(name) and FIXTURES not in name]:
        sys.exit(f"{archive.name} carries data: {data}")
    if archive.stat().st_size > LARGEST_ARCHIVE:
        sys.exit(f"{archive.name} is larger than {LARGEST_ARCHIVE:,} bytes")
    for needed in ("scorebin/py.typed", "scorebin/_core.pyi", "/LICENSE"):
        if not any(name.endswith(needed) for name in names):
            sys.exit(f"{archive.name} lacks {needed}")


def check(requirement, code, emulator=()):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYO3_PYTHON")}
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)
        python = Path(folder, "env", "Scripts" if os.name == "nt" else "bin", "python")
        install = [python, "-m", "pip", "install", "--quiet", "--no-compile", requirement]
        install += ["--disable-pip-version-check"]
        for command in (install, [*emulator, python, "-c", code]):
            subprocess.run(command, check=True, cwd=folder, env=environment)
    print(f"ok: {requirement}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a wheel, an sdist or a git URL")
    parser.add_argument("--extras", action="store_true", help="also install each extra on its own")
    parser.add_argument("--emulator", default="", help="a command under which to run Python")
    arguments = parser.parse_args()
    source = arguments.source
    if not source.startswith("git+"):
        source = str(Path(source).resolve())
        check_contents(Path(source))
    code = readme_example()
    if arguments.emulator:
        code += (ROOT / ".ci" / "without_avx.py").read_text("utf-8")
    check(source, code, arguments.emulator.split())
    for extra, feature in FEATURES.items() if arguments.extras else ():
        check(f"{source}[{extra}]", SET_UP + feature)


if __name__ == "__main__":
    main()
