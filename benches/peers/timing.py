"""What every comparison shares: the clock, the memory and the row of the table."""

import ctypes
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """One call, timed for scorebin and for a peer in the same run.

    ``target`` is the wanted ratio of the peer's time to ours. ``quality`` and ``peer_quality``
    are the objectives, where the call has one.
    A row about memory has bytes, ``"B"``, for seconds.
    """

    call: str
    case: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float
    quality: float | None = None
    peer_quality: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def timed(call: Callable[[], T], budget: float = 1.0, patience: float = 20) -> tuple[float, T]:
    """The best warm time of ``call``, and its result. One over ``patience`` is timed once, cold."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 50):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if times[0] > patience:
            break
    return min(times), result


def extra_memory(call: Callable[[], object]) -> int:
    """The most resident memory that ``call`` adds, in bytes. It needs Linux."""

    def kibibytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that the process holds would come for free.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = kibibytes("VmRSS")
    call()
    return 1024 * (kibibytes("VmHWM") - before)
