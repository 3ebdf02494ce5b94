"""One progress bar for each long call, in a terminal or a notebook and nowhere else.

The outermost call owns the bar, and the outermost loop in it owns the count. The work only writes
numbers down; a thread of its own draws them, so the clock runs on inside any library call.
"""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

DELAY = 1.5
"""Seconds before a bar appears."""
_REFRESH = 0.2

P = ParamSpec("P")
T = TypeVar("T")


class _Bar:
    def __init__(self, title: str) -> None:
        self.title, self.note = title, ""
        self.count = (0, 0)
        self.has_loop = False
        self.is_over = threading.Event()

    def draw(self) -> None:
        if self.is_over.wait(DELAY):
            return
        from tqdm import tqdm

        clock = "{desc} [{elapsed}{postfix}]"
        meter = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
        with tqdm(desc=self.title, bar_format=clock, leave=False, dynamic_ncols=True) as bar:
            if bar.disable:  # By TQDM_DISABLE in the environment.
                return
            bar.start_t -= DELAY
            while True:
                bar.n, bar.total = self.count
                bar.bar_format = meter if self.count[1] > 1 else clock
                bar.set_postfix_str(self.note)
                if self.is_over.wait(_REFRESH):
                    return


_current: ContextVar[_Bar | None] = ContextVar("scorebin progress", default=None)


def _is_watched() -> bool:
    """Whether a person sees standard error, and no other thread or process draws on it too."""
    stream, processes = sys.stderr, sys.modules.get("multiprocessing")
    if threading.current_thread() is not threading.main_thread() or (
        processes and processes.current_process().name != "MainProcess"
    ):
        return False
    if type(stream).__module__.startswith("ipykernel"):
        return True
    return hasattr(stream, "isatty") and not getattr(stream, "closed", False) and stream.isatty()


@contextmanager
def progress(title: str) -> Iterator[None]:
    """Show a bar if the block takes long, unless an enclosing block has one."""
    if _current.get() is not None or not _is_watched():
        yield
        return
    bar = _Bar(title)
    painter = threading.Thread(target=bar.draw, name="scorebin-progress", daemon=True)
    token = _current.set(bar)
    try:
        painter.start()
        yield
    finally:
        bar.is_over.set()
        _current.reset(token)
        painter.join()


def shows_progress(call: Callable[P, T]) -> Callable[P, T]:
    """Give a public call a bar under its own name."""

    @wraps(call)
    def watched(*arguments: P.args, **options: P.kwargs) -> T:
        with progress(call.__name__):
            return call(*arguments, **options)

    return watched


def counted(items: Collection[T]) -> Iterator[T]:
    """Iterate, and count the items on the bar unless an enclosing loop is being counted."""
    bar = _current.get()
    if bar is None or bar.has_loop:
        yield from items
        return
    bar.has_loop = True
    try:
        for done, item in enumerate(items):
            bar.count = done, len(items)
            yield item
    finally:
        bar.has_loop, bar.count = False, (0, 0)


def count_steps(done: int, planned: int) -> None:
    """Count steps, unless a loop is being counted. The core calls this twenty times a second."""
    bar = _current.get()
    if bar is not None and not bar.has_loop:
        bar.count = (done, planned) if done < planned else (0, 0)


def note(text: str) -> None:
    """Say beside the bar what is going on."""
    if (bar := _current.get()) is not None:
        bar.note = text
