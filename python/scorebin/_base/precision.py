"""Recognising numbers that were rounded before they became float64.

Rounding must not count as a direction of the scores. A few dozen rows are enough to tell.
"""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats

FLOAT32_EPSILON = 2.0**-23
_PROBE_ROWS = 48
# Beyond this many digits a number may be a float64 that happens to print briefly.
_MOST_DIGITS = 13
# Coarser numbers, and those with few distinct values, are taken to be exact.
_COARSEST = 2e-3
_FEWEST_VALUES = 16


def rounding_of(blocks: Sequence[NDArray[Any]]) -> float:
    """The relative spacing of a table that went through float32 or text; zero if it did not."""
    probe = np.hstack([one[:: len(one) // _PROBE_ROWS + 1] for one in blocks], dtype=np.float64)
    return FLOAT32_EPSILON if _was_float32(probe) else _decimal_spacing(probe)


def _was_float32(probe: Floats) -> bool:
    """Whether some column uses the last bit of float32, and none beyond."""
    used_bits = np.bitwise_or.reduce(probe.view(np.uint64)).tolist()
    return any(
        # Whole numbers of that length are exact.
        bits % 2**30 == 2**29 and (probe[:, column] % 1).any()
        for column, bits in enumerate(used_bits)
    )


def _decimal_spacing(probe: Floats) -> float:
    """A text file rounds every column, to some number of digits or of decimals."""
    if any(float(f"{value:.{_MOST_DIGITS}g}") != value for value in map(float, probe.flat)):
        return 0.0
    spacings = [0.0]
    for column in probe.T:
        values = np.unique(column[column != 0])
        if len(values) < _FEWEST_VALUES or not (values % 1).any():
            continue
        numbers = [Decimal(repr(value)).normalize() for value in values.tolist()]
        leading = np.array([number.adjusted() for number in numbers])
        last = np.array([number.as_tuple().exponent for number in numbers], dtype=int)
        n_digits = (leading - last).max() + 1
        units = 10.0 ** np.maximum(leading - n_digits + 1, last.min())
        size = np.abs(values).max()
        spacing = float(np.linalg.norm(units / size) / np.linalg.norm(values / size))
        # Up to nine digits are what float32 prints, and more than it holds.
        spacings.append(max(spacing, FLOAT32_EPSILON) if n_digits <= 9 else spacing)
    return max(spacing for spacing in spacings if spacing <= _COARSEST)
