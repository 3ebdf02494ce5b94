"""Turn whatever holds a user's numbers into plain NumPy arrays, losing nothing silently."""

import numbers
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.lazy import refuse_lazy
from scorebin._base.types import Floats
from scorebin.errors import ContractError

FLOAT64_EPSILON = sys.float_info.epsilon
_BFLOAT16_EPSILON = 2.0**-7
_KIND_NAMES = {"c": "complex numbers", "M": "dates", "m": "durations", "V": "records"}


def locate(shape: tuple[int, ...], flat_index: int, names: tuple[str, ...] | None = None) -> str:
    """Say where an entry of a C-ordered array is, as in ``row 3, column 'mu'``."""
    row, *rest = map(int, np.unravel_index(flat_index, shape or (1,)))
    if not rest:
        return f"row {row}"
    return f"row {row}, column {rest[0] if names is None else names[rest[0]]!r}"


def real_array(values: Any, name: str) -> tuple[NDArray[Any], float]:
    """Return a boolean, integer or float array, and the epsilon of the type it came in."""
    epsilon = FLOAT64_EPSILON
    if type(values) is not np.ndarray:
        refuse_lazy(values, name)
        if hasattr(type(values), "detach"):  # A PyTorch tensor, perhaps with a gradient.
            values = values.detach().cpu()
            if str(values.dtype) == "torch.bfloat16":
                values, epsilon = values.float(), _BFLOAT16_EPSILON
        values = _unmasked_array(values, name)
    dtype = values.dtype
    if dtype.kind == "f":
        return values, epsilon if dtype.itemsize >= 8 else max(epsilon, float(np.finfo(dtype).eps))
    if dtype.kind in "iub":
        return values, epsilon
    if dtype.kind == "O":
        return _from_objects(values, name), epsilon
    if dtype.name == "bfloat16":
        return values.astype(np.float32), _BFLOAT16_EPSILON
    if values.size == 0:
        raise ContractError(f"{name} is empty")
    found = _KIND_NAMES.get(dtype.kind, "text")
    index = int(np.argmax(values.imag != 0)) if dtype.kind == "c" else 0
    raise ContractError(
        f"{name} must hold real numbers, but has {found}: "
        f"{values.flat[index]!s:.40} at {locate(values.shape, index)}"
    )


def _unmasked_array(values: Any, name: str) -> NDArray[Any]:
    is_list = isinstance(values, list | tuple)
    try:
        # np.asarray would drop the masks of listed rows.
        if is_list and values and isinstance(values[0], np.ndarray):
            array = np.ma.asarray(values)
        else:
            array = np.asanyarray(values)
    except ValueError as error:
        raise ContractError(f"{name} is not a rectangular table of numbers: {error}") from None
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        where = locate(array.shape, int(np.argmax(np.ma.getmaskarray(array))))
        raise ContractError(f"{name} has a masked entry at {where}")
    if is_list and array.dtype.kind in "US":
        # One string turns its neighbours into text too; as objects, the culprit can be found.
        return np.array(values, dtype=object)
    return np.asarray(array)


def _from_objects(values: NDArray[Any], name: str) -> Floats:
    if values.ndim == 0:
        raise ContractError(
            f"{name} must be an array of numbers, not {type(values.item()).__name__}"
        )
    # astype alone would parse text and turn None into NaN.
    refused = {
        kind
        for kind in set(map(type, values.flat))
        if not issubclass(kind, numbers.Real | Decimal | np.bool_)
    }
    if refused:
        index, entry = next(pair for pair in enumerate(values.flat) if type(pair[1]) in refused)
        found = "text" if isinstance(entry, str | bytes) else "a missing or non-numeric entry"
        raise ContractError(
            f"{name} must hold real numbers, but has {found}: "
            f"{entry!r:.40} at {locate(values.shape, index)}"
        )
    try:
        return values.astype(np.float64)
    except OverflowError:
        raise ContractError(f"{name} has a number too large for float64") from None


def blocks_of(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Return a table as the blocks of columns that the core reads, copying only if it must."""
    if array.dtype in (np.float64, np.float32) and array.flags.aligned:
        if array.flags.c_contiguous:
            return [array]
        if array.flags.f_contiguous and array.shape[1] < len(array):
            return [column[:, None] for column in array.T]
    with np.errstate(over="ignore"):  # A long double out of range is refused as infinite.
        return [np.array(array, dtype=np.float64, order="C")]


def joined(blocks: Sequence[NDArray[Any]]) -> Floats:
    """Return blocks as one C-contiguous, aligned, native float64 table."""
    is_ready = len(blocks) == 1 and blocks[0].dtype == np.float64
    return blocks[0] if is_ready else _core.pack(blocks, None)


def side_by_side(vectors: Sequence[NDArray[Any]], n_threads: int | None = None) -> Floats:
    """Return a new packed table with vectors of one length as its columns."""
    blocks = [block for vector in vectors for block in blocks_of(vector[:, None])]
    return _core.pack(blocks, n_threads)


def packed(array: NDArray[Any]) -> Floats:
    """Return an array of any shape as `joined` does a table, or itself if it is so already."""
    if array.dtype == np.float64 and array.flags.c_contiguous and array.flags.aligned:
        return array
    table = array if array.ndim == 2 and array.size else array.reshape(-1, 1)
    return joined(blocks_of(table)).reshape(array.shape)


def snapshot(array: Floats, n_threads: int | None = None) -> Floats:
    """Return a read-only copy, which later edits to the caller's array cannot reach."""
    if array.size > 1 << 18 and array.dtype == np.float64:
        copy = side_by_side([array.reshape(-1)], n_threads).reshape(array.shape)
    else:
        copy = array.copy()
    copy.flags.writeable = False
    return copy


def named_columns(values: Any, name: str) -> Mapping[Any, Any] | None:
    """Return the columns of any table that names them; None for any other input."""
    if hasattr(type(values), "num_entries"):  # An uproot tree, whose branches are not read yet.
        return {branch: values[branch] for branch in values.keys()}  # noqa: SIM118
    if isinstance(values, Mapping):
        return values
    if isinstance(values, np.ndarray):
        fields = values.dtype.names
        return None if fields is None else {field: values[field] for field in fields}
    if type(values).__module__.startswith("awkward"):
        return {field: values[field] for field in values.fields} or None
    values = _unnested(values)
    if not hasattr(type(values), "columns"):
        return None
    refuse_lazy(values, name)

    import narwhals as nw
    from narwhals.exceptions import DuplicateError

    try:
        frame = nw.from_native(values, pass_through=True)
    except DuplicateError as error:
        raise ContractError(f"{name} has duplicate column names. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise ContractError(f"{name} is a lazy frame: collect or compute it first")
    if not isinstance(frame, nw.DataFrame):
        raise ContractError(
            f"{name} is a {type(values).__name__}, whose columns cannot be read by name: make it "
            "a data frame or a dict of arrays"
        )
    return {label: frame.get_column(label).to_native() for label in frame.columns}


def _unnested(values: Any) -> Any:
    """An Arrow record batch, or a column of structs, as a table."""
    if type(values).__module__.startswith("pyarrow"):
        arrow = sys.modules["pyarrow"]
        is_struct = isinstance(getattr(values, "type", None), arrow.StructType)
        if is_struct:
            return arrow.table(values.flatten(), [field.name for field in values.type])
        is_batches = isinstance(values, arrow.RecordBatch | arrow.RecordBatchReader)
        return arrow.table(values) if is_batches else values
    if str(getattr(values, "dtype", "")).lower().startswith("struct"):
        return values.struct.explode() if hasattr(values, "iloc") else values.struct.unnest()
    return values


def pandas_index(values: Any) -> Any:
    """The index of a pandas object; None for anything else."""
    pandas = sys.modules.get("pandas")
    is_pandas = pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)
    return values.index if is_pandas else None


def column_names(values: Any, name: str) -> tuple[str, ...] | None:
    """Return the column labels of a dict, record array or data frame, if all are strings."""
    labels = tuple(named_columns(values, name) or ())
    return labels if labels and all(isinstance(label, str) for label in labels) else None


def check_same_rows(arguments: Mapping[str, object]) -> None:
    """Refuse pandas objects whose indexes say that their rows do not pair up in order.

    Rows are always paired by position. A default index of 0, 1, 2... is taken to say nothing,
    unless the other index is a reordering of it.
    """
    indexes = {name: pandas_index(value) for name, value in arguments.items()}
    indexed = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if len(index) != len(first) or index.equals(first):
            continue
        default = sys.modules["pandas"].RangeIndex(len(index))
        if (index.equals(default) or first.equals(default)) and not index.isin(first).all():
            continue
        raise ContractError(
            f"{first_name} and {name} have different pandas indexes, so their rows may not pair "
            "up: reindex one to match the other, or pass .to_numpy() to pair them by position"
        )
