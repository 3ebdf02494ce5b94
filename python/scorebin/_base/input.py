"""The input edge: every table, weight and label is checked here, once."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import (
    blocks_of,
    check_same_rows,
    joined,
    locate,
    named_columns,
    packed,
    pandas_index,
    real_array,
)
from scorebin._base.precision import rounding_of
from scorebin._base.settings import MAX_BINS, as_bin_count, listed
from scorebin._base.types import Floats
from scorebin.errors import ContractError

MAX_COLUMNS = 1024
MAX_ROWS = 2**31 - 1

# What pandas calls a row index that it saved to CSV or Parquet and reads back as a column.
_SAVED_INDEX_NAMES = frozenset({"", "Unnamed: 0", "__index_level_0__"})


class Table(NamedTuple):
    """A checked table of finite numbers."""

    values: Floats
    """C-contiguous and aligned, of shape [N, P]. It may be the caller's own array."""
    names: tuple[str, ...] | None
    """The column names; None for arrays and for frames with integer column labels."""
    epsilon: float
    """The machine epsilon of the coarsest float type that the numbers came in."""

    @property
    def blocks(self) -> list[NDArray[Any]]:
        return [self.values]


class HeldTable(NamedTuple):
    """A `Table` in the caller's own layout and precision. Only `finite` checks its numbers."""

    blocks: list[NDArray[Any]]
    names: tuple[str, ...] | None
    epsilon: float

    @property
    def n_columns(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def finite(self, name: str = "scores") -> "HeldTable":
        """Refuse a NaN or an infinity, and find how the numbers were rounded."""
        if any(_core.first_non_finite(block.reshape(-1)) is not None for block in self.blocks):
            check_finite(joined(self.blocks), name, self.names)
        return self._replace(epsilon=max(self.epsilon, rounding_of(self.blocks)))

    def joined(self) -> Table:
        """The same as float64 rows."""
        return Table(joined(self.blocks), self.names, self.epsilon)


def as_table(values: Any, name: str = "scores", *, columns: Sequence[str] | None = None) -> Table:
    """Check a table; a 1-D array is one column.

    With ``columns``, a table that has names is matched by name, and any other must have that
    many columns.
    """
    return hold_table(values, name, columns).finite(name).joined()


def hold_table(values: Any, name: str, columns: Sequence[str] | None) -> HeldTable:
    """Check a table as `as_table` does, but for its numbers."""
    by_name = named_columns(values, name)
    if by_name is None:
        table = _table_from_array(values, name)
    else:
        table = _table_from_columns(by_name, name, columns)
    if columns is not None and table.n_columns != len(columns):
        raise ContractError(
            f"{name} has {table.n_columns} columns, but {len(columns)} are needed: "
            f"{listed(columns)}"
        )
    return table


def _table_from_array(values: Any, name: str) -> HeldTable:
    array, epsilon = real_array(values, name)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise ContractError(f"{name} must have shape [rows, columns], not {array.shape}")
    _check_size(name, *array.shape)
    return HeldTable(blocks_of(array), None, epsilon)


def _table_from_columns(
    by_name: Mapping[Any, Any], name: str, columns: Sequence[str] | None
) -> HeldTable:
    names: tuple[str, ...] | None = None
    labels = list(by_name)
    if not all(isinstance(label, numbers.Integral) for label in labels):
        names = tuple(map(str, labels))
        if columns is not None:
            labels = [labels[at] for at in column_positions(names, columns, name)]
            names = tuple(columns)
        elif saved_index := _SAVED_INDEX_NAMES.intersection(names):
            raise ContractError(
                f"{name} has a column {min(saved_index)!r}, which looks like a saved row index: "
                "drop it, or give it a name"
            )
    _check_size(name, 1, len(labels))
    given = {f"{name} column {label!r}": by_name[label] for label in labels}
    check_same_rows(given)

    blocks: list[NDArray[Any]] = []
    coarsest = 0.0
    for title, column in given.items():
        vector, epsilon = _real_vector(column, title, len(blocks[0]) if blocks else None)
        blocks += blocks_of(vector[:, None])
        coarsest = max(coarsest, epsilon)
    return HeldTable(blocks, names, coarsest)


def column_positions(present: Sequence[str], wanted: Sequence[str], name: str) -> list[int]:
    """Find each wanted column among those present, naming any that is missing."""
    position = {column: at for at, column in enumerate(present)}
    if missing := [column for column in wanted if column not in position]:
        raise ContractError(f"{name} has no column {listed(missing)}; it has {listed(present)}")
    return [position[column] for column in wanted]


def _check_size(name: str, n_rows: int, n_columns: int = 1) -> None:
    if n_rows == 0 or n_columns == 0:
        raise ContractError(f"{name} is empty: it has no {'columns' if n_rows else 'rows'}")
    if n_rows > MAX_ROWS:
        raise ContractError(f"{name} has {n_rows:,} rows; the limit is {MAX_ROWS:,}")
    if n_columns > MAX_COLUMNS:
        hint = " (is it transposed? Each event is a row)" if n_rows < n_columns else ""
        raise ContractError(f"{name} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}{hint}")


def check_finite(array: Floats, name: str, names: tuple[str, ...] | None = None) -> None:
    """Refuse a packed array that holds a NaN or an infinity, saying where."""
    flat = array.reshape(-1)
    index = _core.first_non_finite(flat)
    if index is not None:
        found = "NaN (or a missing value)" if math.isnan(flat[index]) else "an infinity"
        raise ContractError(
            f"{name} must be finite, but has {found} at {locate(array.shape, index, names)}"
        )


def _real_vector(values: Any, name: str, length: int | None) -> tuple[NDArray[Any], float]:
    array, epsilon = real_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ContractError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if length is not None and len(array) != length:
        raise ContractError(f"{name} has length {len(array):,}, but {length:,} is needed")
    _check_size(name, len(array))
    return array, epsilon


def as_vector(values: Any, name: str, length: int | None = None) -> Floats:
    """Check a finite vector; a single column counts as one."""
    vector = packed(_real_vector(values, name, length)[0])
    check_finite(vector, name)
    return vector


def as_bin_amounts(values: Any, name: str, n_bins: int, index: Any = None) -> Floats:
    """Check a count or a variance for each bin, as `as_bin_values` does."""
    amounts = as_bin_values(values, name, n_bins, index)
    if (amounts < 0).any():
        at = int(np.argmax(amounts < 0))
        raise ContractError(f"{name} must not be negative, but bin {at} has {amounts[at]:g}")
    return amounts


def as_bin_values(values: Any, name: str, n_bins: int | None, index: Any = None) -> Floats:
    """Check a value for each bin. A pandas index must be the bins' own ``index``, or ascend."""
    own = pandas_index(values)
    if own is not None:
        is_labelled = index is not None and len(index) == len(own) and own.isin(index).all()
        if not (own.equals(index) if is_labelled else own.is_monotonic_increasing):
            raise ContractError(
                f"the index of {name} is not in the order of the bins, as after value_counts(): "
                "sort or reindex it, or pass .to_numpy() to take it by position"
            )
    return as_vector(values, name, n_bins)


def as_weights(weights: Any, n_rows: int) -> Floats | None:
    """Check row weights. They may be signed, but must have a positive sum; None stays None."""
    if weights is None:
        return None
    vector = packed(_real_vector(weights, "weights", n_rows)[0])
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(np.add.reduce(vector))
    if not math.isfinite(total):
        check_finite(vector, "weights")
        raise ContractError("the sum of the weights overflows float64: rescale them")
    if total <= 0:
        raise ContractError(f"weights must have a positive sum, but add up to {total:g}")
    return vector


def as_labels(
    labels: Any,
    n_rows: int | None,
    n_bins: int | None = None,
    name: str = "assignments",
    weights: Floats | None = None,
) -> tuple[NDArray[np.int32], int]:
    """Check bin labels; return them and the bin count, by default the largest label plus one.

    The label of a row whose weight is zero is not read.
    """
    limit = MAX_BINS if n_bins is None else as_bin_count(n_bins)
    array, _ = _real_vector(labels, name, n_rows)
    if weights is not None and not weights.all():
        array = np.where(weights == 0, 0, array)
    if array.dtype.kind == "f":
        array = as_vector(array, name)
        _refuse_labels(array, array != np.floor(array), f"{name} must be whole numbers")
    if array.min() < 0:
        _refuse_labels(array, array < 0, f"{name} must not be negative")
    largest = int(array.max())
    if largest >= limit:
        reason = f"the limit of {limit:,} bins" if n_bins is None else f"n_bins={limit}"
        _refuse_labels(array, array >= limit, f"{name} must be below {reason}")
    if not (array.dtype == np.int32 and array.flags.c_contiguous and array.flags.aligned):
        array = np.array(array, dtype=np.int32)
    return array, largest + 1 if n_bins is None else limit


def _refuse_labels(labels: NDArray[Any], wrong: NDArray[np.bool_], rule: str) -> None:
    row = int(wrong.argmax())
    if wrong[row]:
        raise ContractError(f"{rule}, but row {row} has the label {labels[row]}")


def require(holds: NDArray[np.bool_], rule: str) -> None:
    """Refuse, saying where, unless a rule holds for every entry."""
    if not holds.all():
        raise ContractError(f"{rule}; this fails at {locate(holds.shape, int(holds.argmin()))}")


def as_semidefinite(values: Any, name: str) -> Floats:
    """Check a symmetric positive semi-definite matrix, whatever the units of its columns."""
    matrix, _, epsilon = as_table(values, name)
    if matrix.shape[0] != matrix.shape[1]:
        raise ContractError(f"{name} must be a square matrix, but has shape {matrix.shape}")
    # Matrices usually come from an inversion, which costs about half of the digits.
    tolerance = math.sqrt(epsilon)
    diagonal = np.abs(matrix.diagonal())
    scale = np.sqrt(np.where(diagonal > 0, diagonal, max(diagonal.max(), np.finfo(float).tiny)))
    with np.errstate(over="ignore"):
        scaled = np.clip(matrix / scale / scale[:, None], -2, 2)
    asymmetry = np.abs(scaled - scaled.T)
    if asymmetry.max() > tolerance:
        where = locate(matrix.shape, int(asymmetry.argmax()))
        raise ContractError(f"{name} must be symmetric, but differs from its transpose at {where}")
    if np.linalg.eigvalsh(scaled)[0] < -tolerance:
        raise ContractError(f"{name} must be positive semi-definite, but is indefinite or negative")
    return matrix / 2 + matrix.T / 2
