"""The message for an optional package that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Extra = Literal["dask", "hep", "plot", "sklearn", "torch"]


@contextmanager
def needs_extra(extra: Extra) -> Iterator[None]:
    """Name the install command if an import in the block fails."""
    try:
        yield
    except ImportError as error:
        raise type(error)(
            f"{error}. This part of scorebin needs its {extra!r} extra: in a clone of scorebin, "
            f'run  pip install ".[{extra}]"',
            name=error.name,
        ) from error
