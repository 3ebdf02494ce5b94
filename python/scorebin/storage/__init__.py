"""Saved rules: our JSON format, and scorequant's ``.sqz``. Neither uses pickle."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scorebin.errors import ContractError
from scorebin.storage import json_format, sqz_format
from scorebin.storage.document import from_document, to_document
from scorebin.storage.files import write_atomically

if TYPE_CHECKING:
    from scorebin.quantizer import Quantizer

MAX_FILE_BYTES = 256 * 2**20


def save_rule(rule: "Quantizer", path: str | os.PathLike[str]) -> Path:
    """Write a rule at exactly this path, in the format that its suffix asks for."""
    path = Path(path)
    document = to_document(rule)
    from_document(document)  # A good file is never replaced by one that would not load.
    content = (sqz_format if _is_sqz(path) else json_format).encode(document)
    _check_size(len(content))
    write_atomically(path, content)
    return path


def load_rule(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a rule in either format, and return the checked fields of its `Quantizer`."""
    path = _existing(Path(path))
    with path.open("rb") as file:
        try:
            _check_size(os.fstat(file.fileno()).st_size)
            content = file.read(MAX_FILE_BYTES)
            # scorequant writes its archive under any suffix.
            codec = sqz_format if content.startswith(b"PK") else json_format
            return from_document(codec.decode(content))
        except (ValueError, TypeError, RecursionError) as error:
            raise ContractError(f"{path} is not a usable saved rule: {error}") from None


def _is_sqz(path: Path) -> bool:
    return path.suffix.lower() == ".sqz"


def _existing(path: Path) -> Path:
    """scorequant saves "rule" as "rule.sqz", so programs written for it may ask for either."""
    if path.is_file() or not path.name:
        return path
    other = path.with_suffix("") if _is_sqz(path) else path.with_name(f"{path.name}.sqz")
    return other if other.is_file() else path


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ContractError(f"the file has {n_bytes:,} bytes; the limit is {MAX_FILE_BYTES:,}")
