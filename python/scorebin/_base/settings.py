"""Checks of a call's single values: counts, numbers, flags and choices."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from scorebin.errors import ContractError

MAX_BINS = 4096

Function = TypeVar("Function")
Choice = TypeVar("Choice", bound=str)


def listed(names: Sequence[str], limit: int = 12) -> str:
    """Quote names for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(repr, names[:limit])) + more


def as_callable(value: Function, name: str) -> Function:
    """Check that an argument is a function."""
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {type(value).__name__}")
    return value


def as_integer(value: Any, name: str, minimum: int, maximum: int) -> int:
    """Check a Python or NumPy integer against an inclusive range."""
    if isinstance(value, bool | np.bool_) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r:.40}")
    number = operator.index(value)
    if number < minimum:
        raise ContractError(f"{name} must be at least {minimum:,}, not {number:,}")
    if number > maximum:
        raise ContractError(f"{name} must be at most {maximum:,}, not {number:,}")
    return number


def as_bin_count(n_bins: Any) -> int:
    """Check a number of bins."""
    return as_integer(n_bins, "n_bins", 1, MAX_BINS)


def as_number(
    value: Any,
    name: str,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    *,
    above: float = -math.inf,
    below: float = math.inf,
) -> float:
    """Check a finite real number: ``minimum`` and ``maximum`` are inclusive, the others strict."""
    if isinstance(value, bool | np.bool_ | np.complexfloating | str | bytes) or not hasattr(
        type(value), "__float__"
    ):
        raise TypeError(f"{name} must be a real number, not {value!r:.40}")
    number = float(value)
    for holds, rule, limit in (
        (math.isfinite(number), "finite", None),
        (number >= minimum, "at least", minimum),
        (number <= maximum, "at most", maximum),
        (number > above, "above", above),
        (number < below, "below", below),
    ):
        if not holds:
            wanted = rule if limit is None else f"{rule} {limit:g}"
            raise ContractError(f"{name} must be {wanted}, not {number:g}")
    return number


def as_flag(value: Any, name: str) -> bool:
    """Check a Python or NumPy boolean."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r:.40}")
    return bool(value)


def as_choice(value: Any, name: str, choices: Sequence[Choice]) -> Choice:
    """Check that a setting is one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ContractError(f"{name} must be one of {listed(choices)}, not {value!r:.40}")
    return choices[choices.index(value)]


def as_rank_tolerance(rank_rtol: Any) -> float | None:
    """Check a relative rank threshold; None stays None."""
    return None if rank_rtol is None else as_number(rank_rtol, "rank_rtol", 0, below=1)
