"""Tables of events, however they are held, and the one operation through which they are read."""

import copy
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import check_same_rows, named_columns, packed, real_array
from scorebin._base.input import column_positions
from scorebin._base.lazy import is_lazy
from scorebin._base.types import Floats, Indices, Labels
from scorebin.errors import ContractError

MAX_CATEGORIES = 256

T = TypeVar("T")
Column = str | tuple[str, int]
"""A column, or one entry of a column of vectors."""


class EventTable(Protocol):
    """Events that are read a block at a time, and never all gathered."""

    @property
    def names(self) -> Collection[str]:
        """The columns."""

    def reduce(
        self, columns: Sequence[str], work: Callable[["EventRows"], T], combine: Callable[[T, T], T]
    ) -> T:
        """Apply ``work`` to each block, which needs only ``columns``, and combine in order."""


def is_table(value: Any) -> bool:
    """Whether a value has named columns."""
    if isinstance(value, np.ndarray):
        return value.dtype.names is not None
    if is_lazy(value) and not isinstance(value, dict):
        return (
            bool(getattr(value.dtype, "names", None))
            if hasattr(value, "chunks")
            else value.ndim == 2
        )
    return hasattr(type(value), "columns") or named_columns(value, "events") is not None


class EventRows:
    """A block of events in memory. Columns are converted when first used, and not copied.

    ``first_row`` makes the row numbers of one block differ from those of all others.
    """

    def __init__(self, table: Any, title: str = "events", first_row: int = 0) -> None:
        self.title, self.first_row = title, first_row
        self._columns = _columns_of(table, title)
        self._labels = {str(label): label for label in self._columns}
        self._vectors: dict[str, NDArray[Any]] = {}
        self._numbers: dict[str, NDArray[Any]] = {}
        self._categories: dict[str, tuple[tuple[str, ...], NDArray[np.uint8]]] = {}
        self._first: tuple[str, Any] | None = None

    @property
    def names(self) -> Collection[str]:
        return self._labels.keys()

    def reduce(
        self, columns: Sequence[str], work: Callable[["EventRows"], T], combine: Callable[[T, T], T]
    ) -> T:
        return work(self)

    def __len__(self) -> int:
        return len(self._first[1] if self._first else self._column(next(iter(self._labels))))

    def replaced(self, columns: Mapping[str, NDArray[Any]]) -> "EventRows":
        """The same rows with other numbers in some columns."""
        other = copy.copy(self)
        other._numbers = self._numbers | dict(columns)
        return other

    def vectors(self, name: str) -> NDArray[Any]:
        """A column with equally many numbers in each row, as [row, entry]."""
        if name not in self._vectors:
            title, column = f"{self.title} column {name!r}", self._column(name)
            if type(column).__module__.startswith("awkward"):
                column = column.to_list() if "var" in str(column.type) else column
            array = column if isinstance(column, list) else np.asarray(column)
            values, _ = real_array(
                list(array) if getattr(array, "dtype", None) == "O" else array, title
            )
            if values.ndim != 2 and len(values):
                raise ContractError(
                    f"{title} must hold a vector for each event, not {values.shape}"
                )
            self._vectors[name] = values
        return self._vectors[name]

    def numbers(self, name: Column) -> NDArray[Any]:
        """A column as contiguous float32 or float64. It may hold NaN."""
        if isinstance(name, tuple):
            return packed(self.vectors(name[0])[:, name[1]]) if len(self) else np.empty(0)
        if name not in self._numbers:
            self._numbers[name] = _as_floats(self._unpacked(name))
        return self._numbers[name]

    def _unpacked(self, name: str) -> NDArray[Any]:
        if name in self._numbers:
            return self._numbers[name]
        title = f"{self.title} column {name!r}"
        values, _ = real_array(self._column(name), title)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise ContractError(f"{title} must hold one number an event, not {values.shape}")
        return values

    def _places(self) -> NDArray[np.int64]:
        """Each row's number in the user's table."""
        return np.arange(len(self), dtype=np.int64)

    def finite(self, name: Column, index: Indices | None = None, hint: str = "") -> Floats:
        """Some rows of a column, all of which must be finite."""
        values = packed(self.numbers(name) if index is None else self.numbers(name).take(index))
        at = _core.first_non_finite(values)
        if at is not None:
            raise ContractError(
                f"{self.title} column {name!r} must be finite, but has {values[at]} at row "
                f"{self._places()[at if index is None else index[at]]}{hint}"
            )
        return values

    def categories(self, name: str) -> tuple[tuple[str, ...], Labels]:
        """The distinct values of a column as text, and each row's place among them."""
        if name not in self._categories:
            title = f"{self.title} column {name!r}"
            values, codes = _factorise(self._column(name), title)
            if len(values) > MAX_CATEGORIES:
                raise ContractError(
                    f"{title} has {len(values):,} distinct values; the limit is {MAX_CATEGORIES}"
                )
            missing = [at for at, value in enumerate(values) if value is None or value != value]
            if missing or (codes < 0).any():
                row = np.isin(codes, [-1, *missing]).argmax()
                raise ContractError(f"{title} has a missing value at row {row}")
            # Values such as 1 and "1" have one name.
            texts = list(map(as_text, values))
            names = tuple(dict.fromkeys(texts))
            if len(names) < len(texts):
                codes = np.array(list(map(names.index, texts)), np.int32)[codes]
            self._categories[name] = names, codes.astype(np.uint8)
        names, narrow = self._categories[name]
        return names, narrow.astype(np.int32)

    def keys(self, event_id: str | None) -> NDArray[np.uint64]:
        """64 random bits for each row, fixed by its identifier or else by its number."""
        if event_id is None:
            bits = (self._places() + self.first_row).view(np.uint64)
        else:
            bits = self.finite(event_id).view(np.uint64).copy()
        # The output function of SplitMix64.
        bits += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits ^= bits >> np.uint64(shift)
            bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
        return bits

    def _column(self, name: str) -> Any:
        if name not in self._labels:
            column_positions(list(self._labels), [name], self.title)
        column = self._columns[self._labels[name]]
        if hasattr(column, "num_entries"):  # An uproot branch or field, not yet read.
            column = column.array(library="np")
        if not hasattr(column, "__len__") or isinstance(column, str | bytes):
            raise ContractError(f"{self.title} column {name!r} must hold a value for each event")
        first_name, first = self._first = self._first or (name, column)
        if len(column) != len(first):
            raise ContractError(
                f"{self.title} column {name!r} has {len(column):,} rows, but {first_name!r} has "
                f"{len(first):,}"
            )
        check_same_rows({repr(first_name): first, repr(name): column})
        return column


class SomeRows(EventRows):
    """Some rows of a block."""

    def __init__(self, whole: EventRows, index: Indices) -> None:
        vars(self).update(vars(whole), _numbers={})
        self._whole, self._index = whole, index.astype(np.int32) if len(whole) < 2**31 else index

    def __len__(self) -> int:
        return len(self._index)

    def _unpacked(self, name: str) -> NDArray[Any]:
        return self._whole._unpacked(name).take(self._index)

    def _places(self) -> NDArray[np.int64]:
        return self._whole._places()[self._index]

    def categories(self, name: str) -> tuple[tuple[str, ...], Labels]:
        names, codes = self._whole.categories(name)
        return names, codes.take(self._index)


def _as_floats(values: NDArray[Any]) -> NDArray[Any]:
    return np.require(values, None, ["C", "A"]) if values.dtype == np.float32 else packed(values)


def rows_by_code(codes: Labels, n_codes: int) -> list[Indices]:
    """The rows that have each code."""
    # NumPy sorts short integers by counting.
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=n_codes))[:-1])


def as_text(value: Any) -> str:
    """The name of a process or channel. A code is the same whether stored as 3 or as 3.0."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _columns_of(table: Any, title: str) -> Mapping[Any, Any]:
    columns = named_columns(table, title)
    if columns is None:
        raise TypeError(
            f"{title} must have named columns, like a data frame, a dict of arrays or what uproot "
            f"returns, but is {type(table).__name__}"
        )
    if not columns:
        raise ContractError(f"{title} has no columns")
    return columns


def _factorise(column: Any, title: str) -> tuple[list[Any], Labels]:
    if hasattr(type(column), "factorize"):  # pandas
        codes, values = column.factorize()
        return list(values), codes.astype(np.int32)
    if type(column).__module__.startswith(("polars", "pyarrow.lib")) and len(column):
        return _factorise_series(column)
    if np.ma.is_masked(column):
        return [None, ""], (~np.ma.getmaskarray(column)).astype(np.int32)
    array = np.array(column, dtype=object) if isinstance(column, list) else np.asarray(column)
    if array.ndim != 1:
        raise ContractError(f"{title} must hold one value an event, not {array.shape}")
    if array.dtype.kind in "OT":
        entries = array.tolist()
        places = {value: at for at, value in enumerate(dict.fromkeys(entries))}
        return list(places), np.fromiter(map(places.__getitem__, entries), np.int32, len(entries))
    records = np.ascontiguousarray(array).view(np.uint8).reshape(len(array), array.itemsize)
    codes, firsts = _core.factorise(records)
    return array[firsts].tolist(), codes


def _factorise_series(column: Any) -> tuple[list[Any], Labels]:
    import narwhals as nw

    if type(column).__module__.startswith("pyarrow"):
        pa = sys.modules["pyarrow"]
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    series = nw.from_native(column, series_only=True)
    if series.null_count():
        return [None, ""], (~series.is_null()).to_numpy().astype(np.int32)
    if series.dtype.is_numeric() or series.dtype in (nw.Boolean, nw.Binary):
        return _factorise(series.to_numpy(), "")
    series = series.cast(nw.String())
    values = series.unique().to_list()
    codes = series.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32())
    return values, codes.to_numpy()
