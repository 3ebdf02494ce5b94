"""Keeping BLAS on one thread while a search, a fit or a Dask task runs.

They make thousands of small products between calls of the core. BLAS threads gain nothing
on them, spin against the core's threads, and would make sums depend on the thread count.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limit = Lock(), ExitStack()
_n_holders = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """The limit is global, so the first job to start sets it and the last to end lifts it."""
    global _n_holders
    with _lock:
        if not _n_holders:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if not _n_holders:
                _limit.close()
