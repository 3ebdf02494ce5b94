"""Long calls draw one bar where a person is watching, and nothing anywhere else."""

import io
import sys
import threading

import numpy as np
import pytest

import scorebin as sq
from scorebin._base import progress as _progress
from scorebin._scores.fit import budget

SCORES = np.random.default_rng(0).normal(size=(2000, 2))


class Screen(io.StringIO):
    """A terminal that lets a test wait until some text has been drawn."""

    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def shows(self, text):
        with self.changed:
            return self.changed.wait_for(lambda: text in self.getvalue(), timeout=30)


class Notebook(Screen):
    __module__ = "ipykernel.iostream"

    def isatty(self):
        return False


@pytest.fixture(autouse=True)
def no_delay(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY", 0.0)
    monkeypatch.setattr(_progress, "_REFRESH", 0.002)


def watch(monkeypatch, kind=Screen):
    monkeypatch.setattr(sys, "stderr", screen := kind())
    return screen


@pytest.mark.parametrize("kind", [Screen, Notebook])
def test_nested_calls_share_the_outer_bar(monkeypatch, kind):
    screen, fit = watch(monkeypatch, kind), budget.fit_quantizer
    counts = iter(["0/3", "1/3", "2/3"])

    def fit_once_drawn(*arguments, **options):
        assert screen.shows(next(counts))
        return fit(*arguments, **options)

    monkeypatch.setattr(budget, "fit_quantizer", fit_once_drawn)
    sq.scan_bin_budget(SCORES, n_bins=[3, 4, 5], criterion=sq.ProfiledDOptimality(0))
    lines = [line for line in screen.getvalue().split("\r") if line.strip()]
    assert all(line.startswith("scan_bin_budget") for line in lines)
    assert "\n" not in screen.getvalue()
    assert screen.getvalue().endswith(" \r"), "the bar is wiped at the end"


def test_the_core_reports_its_steps_and_stops_on_an_error(monkeypatch):
    def interrupt(done, planned):
        if 0 < done < planned > 10**6:
            raise KeyboardInterrupt

    watch(monkeypatch)
    monkeypatch.setattr(_progress, "count_steps", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sq.fit_quantizer(SCORES, n_bins=4, config=sq.SoftVoronoiConfig(max_iter=10**6))
    assert "scorebin-progress" not in [thread.name for thread in threading.enumerate()]


def test_pipes_and_other_threads_are_silent(monkeypatch):
    def has_bar():
        with _progress.progress("call"):
            found.append(_progress._current.get() is not None)

    found = []
    watch(monkeypatch, io.StringIO)
    has_bar()
    monkeypatch.setattr(sys, "stderr", None)
    has_bar()
    watch(monkeypatch)
    (thread := threading.Thread(target=has_bar)).start()
    thread.join()
    has_bar()
    assert found == [False, False, False, True]


def test_a_short_call_draws_nothing(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY", 600)
    screen = watch(monkeypatch)
    sq.fit_quantizer(SCORES, n_bins=4)
    assert screen.getvalue() == ""
