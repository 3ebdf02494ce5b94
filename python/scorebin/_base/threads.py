"""How many threads the core and BLAS use."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock, current_thread
from typing import Any, TypeVar

from scorebin import _core
from scorebin._base.settings import as_integer

MAX_THREADS = 1024
# On smaller arrays NumPy hardly lets go of the interpreter, so threads only wait for each other.
_LARGE_ARRAY = 10_000
_WORKERS = "scorebin-python"

T = TypeVar("T")
R = TypeVar("R")

_lock, _limit = Lock(), ExitStack()
_n_holders = 0


def set_threads(n_threads: int | None) -> None:
    """Set the number of threads for every call in this process. Results do not depend on it.

    Parameters
    ----------
    n_threads
        None restores the default: ``RAYON_NUM_THREADS``, or else ``OMP_NUM_THREADS``, or else all
        the cores that the process's affinity and quota allow.
    """
    _core.set_threads(
        None if n_threads is None else as_integer(n_threads, "n_threads", 1, MAX_THREADS)
    )


def get_threads() -> int:
    """Return the number of threads that a call uses unless it is told otherwise."""
    return _core.default_threads()


def vector_bits() -> int:
    """Return the width of the vector instructions in use, which ``SCOREBIN_VECTOR_BITS`` caps."""
    return _core.VECTOR_BITS


def in_parallel(work: Callable[[T], R], items: Iterable[T], size: float) -> list[R]:
    """Map in order, on all threads if the arrays of one job have a large ``size``."""
    from concurrent.futures import ThreadPoolExecutor

    items, is_nested = list(items), current_thread().name.startswith(_WORKERS)
    if (n_threads := min(get_threads(), len(items))) < 2 or size < _LARGE_ARRAY or is_nested:
        return list(map(work, items))
    with (
        serial_blas(),
        ThreadPoolExecutor(n_threads, _WORKERS, _core.set_inline, (True,)) as pool,
    ):
        return list(pool.map(work, items))


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread while a search, a fit or a Dask task runs.

    They make thousands of small products between calls of the core. BLAS threads gain nothing on
    them, spin against the core's threads, and would make sums depend on the thread count. The limit
    is global, so the first job to start sets it and the last to end lifts it.
    """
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
