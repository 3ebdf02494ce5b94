import dask
import pytest


@pytest.fixture(autouse=True)
def small_sample():
    """Make the fits gather far fewer rows than the tests' tables have."""
    with dask.config.set({"scorebin.sample-rows": 8000}):
        yield
