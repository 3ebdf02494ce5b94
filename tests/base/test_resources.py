"""Memory, threads, vector widths and files."""

import os
import stat
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import scorebin as sq
from scorebin import analysis as sa
from scorebin import datasets

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and resource limits")
PREAMBLE = """
import os, resource, numpy as np, scorebin as sq
from scorebin import analysis as sa, datasets, decorrelation
def unprivileged():
    if not os.getuid():
        os.setuid(65534)
"""


def output_of(program, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(program)]
    run = subprocess.run(command, capture_output=True, text=True, env=inherited | environment)
    assert run.returncode == 0, run.stderr[-500:]
    return run.stdout.split()


CALLS = {
    "rule": "sq.fit_quantizer(scores, n_bins=6)",
    "profiled": "sq.optimize_partition(scores, n_bins=6, criterion=sq.ProfiledDOptimality(0))",
    "signed copies": "sq.optimize_partition(scores.round(2), weights=signs, n_bins=6)",
    "scalar": "sq.optimize_partition(scores[:, 0], n_bins=64)",
    "distance": "decorrelation.distance_correlation(scores[:, 0], scores[:, 1])",
    "analysis": "sa.equal_width(model, 'bdt', 2048)",
}


@on_linux
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_running_out_of_memory_is_a_memory_error(call):
    outcomes = output_of(f"""
        whole = np.random.default_rng(0).normal(size=(1_500_000, 3)) + 1
        events = datasets.analysis(4_000) | {{"region": np.arange(4_000) // 4 % 4}}
        shapes = [sa.WeightVariation(str(at), "scale_up") for at in range(50)]
        model = sa.Model(
            events, process="process", signal="signal", weight="weight", channel="region",
            systematics=shapes,
        )
        def attempt(scores):
            signs = np.where(np.arange(len(scores)) % 20, 1.0, -1.0)
            {call}
        attempt(whole[:100_000])
        for spare in (8 * 1.3**step for step in range(30)):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + int(spare * 2**20), -1))
            try:
                attempt(whole)
            except MemoryError:
                print("refused")
            else:
                print("done")
                break
    """)
    assert outcomes[0] == "refused"
    assert outcomes[-1] == "done"


@on_linux
def test_without_threads_a_call_runs_on_the_calling_one():
    first, *others = output_of("""
        scores = np.random.default_rng(0).normal(size=(100_000, 3))
        print(sq.fit_quantizer(scores, n_bins=6).retention, flush=True)
        if os.fork() == 0:
            unprivileged()
            resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
            for n_threads in (None, 1, 3):
                execution = sq.ExecutionConfig(n_threads=n_threads)
                print(sq.fit_quantizer(scores, n_bins=6, execution=execution).retention)
        else:
            os.wait()
    """)
    assert others == [first] * 3


@on_linux
@pytest.mark.parametrize(
    ("setting", "environment", "expected"),
    [
        (3, {"RAYON_NUM_THREADS": "1"}, "3"),
        (None, {"OMP_NUM_THREADS": "1,4"}, "1"),
        (None, {"RAYON_NUM_THREADS": "1", "OMP_NUM_THREADS": "2"}, "1"),
    ],
)
def test_one_setting_gives_every_call_its_threads(setting, environment, expected):
    program = f"""
        from pathlib import Path
        sq.set_threads({setting})
        model = sa.Model(datasets.analysis(200_000), process="process", signal="signal")
        sa.optimize_binning(model, "bdt", 4)
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        print(sq.get_threads(), max(sum(name.startswith("scorebin-") for name in names), 1))
    """
    assert output_of(program, **environment) == [expected, expected]


def test_the_vector_width_can_be_capped():
    assert output_of("print(sq.vector_bits())", SCOREBIN_VECTOR_BITS="64") == ["64"]
    with pytest.raises(AssertionError, match="SCOREBIN_VECTOR_BITS must be"):
        output_of("", SCOREBIN_VECTOR_BITS="wide")


@pytest.fixture(scope="module", params=["rule", "binning"])
def saveable(request):
    if request.param == "rule":
        return sq.fit_quantizer(datasets.peak(500)[0], n_bins=4).quantizer
    model = sa.Model(datasets.analysis(500), process="process", signal="signal")
    return sa.equal_width(model, "bdt", 3)


@on_linux
def test_saving_onto_a_pipe_writes_into_it(saveable, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_bytes)
        saveable.save(pipe)
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    assert received.result() == saveable.save(tmp_path / "file").read_bytes()


def test_a_tilde_is_the_home_folder(saveable, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert saveable.save("~/saved") == tmp_path / "home" / "saved"
    assert type(saveable).load("~/saved").n_bins == saveable.n_bins
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_all_names_of_a_file_see_what_is_saved(saveable, tmp_path):
    (tmp_path / "first").write_text("old")
    os.link(tmp_path / "first", tmp_path / "second")
    saveable.save(tmp_path / "first")
    assert type(saveable).load(tmp_path / "second").n_bins == saveable.n_bins


@on_linux
def test_a_read_only_file_is_left_alone():
    assert output_of("""
        import tempfile
        from scorebin._base.files import write_file
        unprivileged()
        with tempfile.TemporaryDirectory() as folder:
            path = write_file(f"{folder}/kept", b"old")
            path.chmod(0o444)
            try:
                write_file(path, b"new")
            except PermissionError:
                print(path.read_text())
    """) == ["old"]
