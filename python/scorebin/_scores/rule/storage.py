"""Saved rules: our JSON format, and scorequant's ``.sqz``. Neither uses pickle."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scorebin._base import json_text
from scorebin._base.files import as_path, write_file
from scorebin._base.json_text import Document
from scorebin._scores.compat import sqz
from scorebin._scores.rule.document import from_document, to_document
from scorebin.errors import ContractError

FORMAT = "scorebin-rule"
MAX_FILE_BYTES = 256 * 2**20


def save_rule(rule: Mapping[str, Any], path: str | os.PathLike[str]) -> Path:
    """Write a `Quantizer`'s fields at exactly this path, in the format that its suffix asks for."""
    path = as_path(path)
    document = to_document(rule)
    from_document(document)  # A good file is never replaced by one that would not load.
    content = (sqz.encode if _is_sqz(path) else _encode)(document)
    _check_size(len(content))
    return write_file(path, content)


def load_rule(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a rule in either format, and return the checked fields of its `Quantizer`."""
    path = _existing(as_path(path))
    with path.open("rb") as file:
        try:
            _check_size(os.fstat(file.fileno()).st_size)
            content = file.read(MAX_FILE_BYTES)
            # scorequant writes its archive under any suffix.
            decode = sqz.decode if content.startswith(b"PK") else _decode
            return from_document(decode(content))
        except (ValueError, TypeError, RecursionError) as error:
            raise ContractError(f"{path} is not a usable saved rule: {error}") from None


def _encode(document: Document) -> bytes:
    return f"{json_text.dumps({'format': FORMAT, 'format_version': 1, **document})}\n".encode()


def _decode(content: bytes) -> Document:
    document: Document = json_text.loads(content)
    json_text.check_header(document, FORMAT)
    return document


def _is_sqz(path: Path) -> bool:
    return path.suffix.lower() == ".sqz"


def _existing(path: Path) -> Path:
    """scorequant saves "rule" as "rule.sqz", so programs written for it may ask for either."""
    if (path.exists() and not path.is_dir()) or not path.name:
        return path
    other = path.with_suffix("") if _is_sqz(path) else path.with_name(f"{path.name}.sqz")
    return other if other.is_file() else path


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ContractError(f"the file has {n_bytes:,} bytes; the limit is {MAX_FILE_BYTES:,}")
