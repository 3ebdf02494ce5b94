"""The base of every frozen value: a JSON-ready dict, and short text and HTML summaries."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from scorebin._base.lazy import is_lazy

_SHOWN_ITEMS = 8
_SHOWN_CHARACTERS = 200


class Value:
    """Base of the frozen dataclasses; declare them ``@dataclass(frozen=True, repr=False)``."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    _derived: ClassVar[tuple[str, ...]] = ()
    """The properties that ``to_dict`` lists after the public fields."""

    def to_dict(self) -> dict[str, Any]:
        """Return the contents as plain types that strict JSON can hold.

        Returns
        -------
        dict
            Arrays and tuples become lists, and non-finite floats become the strings
            ``"Infinity"``, ``"-Infinity"`` and ``"NaN"``. A Dask collection becomes None.
        """
        names = (*self._public_fields(), *self._derived)
        return {name: to_plain(getattr(self, name)) for name in names}

    def _public_fields(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self) if field.name[0] != "_"]

    def _summary(self) -> dict[str, object]:
        """Return what both reprs show; by default the public fields without ``repr=False``."""
        return {
            name: getattr(self, name)
            for name in self._public_fields()
            if self.__dataclass_fields__[name].repr
        }

    def _set(self, **checked: object) -> None:
        """Store checked forms of the fields, from ``__post_init__``."""
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        entries = ", ".join(f"{name}={_brief(value)}" for name, value in self._summary().items())
        return f"{type(self).__name__}({entries})"

    def _repr_html_(self) -> str:
        from html import escape

        rows = "".join(
            f'<tr><th style="text-align:left">{escape(name)}</th>'
            f'<td style="text-align:left">{escape(_brief(value))}</td></tr>'
            for name, value in self._summary().items()
        )
        return f"<table><caption>{escape(type(self).__name__)}</caption>{rows}</table>"


class Tabular(Value):
    """A value that prints as a table."""

    def _cells(self) -> list[list[str]]:
        """The header, and then the rows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(aligned(self._cells()))

    def _repr_html_(self) -> str:
        return html_table(self._cells())


def aligned(cells: Sequence[Sequence[str]]) -> list[str]:
    """The rows of a table as lines of text."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def html_table(cells: list[list[str]]) -> str:
    """The first row is the header."""
    from html import escape

    def line(row: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>"

    return f"<table>{line(cells[0], 'th')}{''.join(line(row, 'td') for row in cells[1:])}</table>"


def to_plain(value: Any) -> Any:
    """Convert nested values, arrays and mappings to the types of strict JSON."""
    if isinstance(value, Value):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): to_plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(entry) for entry in value]
    if isinstance(value, float | np.floating):
        if math.isfinite(value):
            return float(value)
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if is_lazy(value):
        return None
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind in "iub" or (array.dtype == np.float64 and np.isfinite(array).all()):
            return array.tolist()
        return to_plain(array.tolist())
    return value


def _brief(value: object) -> str:
    if isinstance(value, float | np.floating):
        return repr(float(f"{value:.6g}"))
    if isinstance(value, np.generic):
        return repr(value.item())
    if isinstance(value, np.ndarray):
        if value.ndim > 1 or value.size > _SHOWN_ITEMS:
            return f"<array of shape {value.shape}>"
        return _brief(value.tolist())
    if isinstance(value, list | tuple):
        items = [_brief(item) for item in value[:_SHOWN_ITEMS]]
        if len(value) > _SHOWN_ITEMS:
            items.append(f"... {len(value) - _SHOWN_ITEMS} more")
        if isinstance(value, list):
            return f"[{', '.join(items)}]"
        return f"({', '.join(items)}{',' * (len(value) == 1)})"
    text = repr(value)
    if isinstance(value, Value) or len(text) <= _SHOWN_CHARACTERS:
        return text
    return text[:_SHOWN_CHARACTERS] + "..."
