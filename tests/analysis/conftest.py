import pytest

from scorebin import analysis as sa
from scorebin import datasets

from .models import XS, model_of, with_regions


@pytest.fixture(scope="session")
def events():
    return with_regions(datasets.analysis(24_000))


@pytest.fixture(scope="session")
def model(events):
    return model_of(events)


@pytest.fixture(scope="session")
def regions(events):
    return model_of(events, channel="region")


@pytest.fixture(scope="session")
def edges(model):
    return sa.optimize_binning(model, "bdt", 8)


@pytest.fixture(scope="session")
def score_rule(model):
    return sa.optimize_binning(model, XS, 8)


@pytest.fixture(scope="session")
def shared_budget(regions):
    on = {"high": "bdt", "low": ["x0", "x1"], "control": "x1"}
    return sa.optimize_binning(regions, on, 8, fixed={"control": [-9, 0, 9]})
