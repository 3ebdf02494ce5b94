"""Format 1: one JSON object, with a line for each row of a matrix."""

import json
from typing import Any

from scorebin._value import to_plain
from scorebin.errors import ContractError
from scorebin.storage.document import Document, check_version, part

FORMAT = "scorebin-rule"


def encode(document: Document) -> bytes:
    """Write a document. Floats take their shortest exact form, so they come back bit for bit."""
    return f"{dumps({'format': FORMAT, 'format_version': 1, **document})}\n".encode()


def dumps(document: Document) -> str:
    """Write strict, ASCII-only JSON."""
    try:
        return _layout(to_plain(document), "\n")
    except TypeError as error:
        raise ContractError(f"the rule's provenance cannot be saved: {error}") from None


def _layout(value: Any, newline: str) -> str:
    inner = f"{newline}  "
    if isinstance(value, dict) and value:
        lines = [f"{json.dumps(key)}: {_layout(entry, inner)}" for key, entry in value.items()]
        return f"{{{inner}{f',{inner}'.join(lines)}{newline}}}"
    if isinstance(value, list) and value and isinstance(value[0], list):
        lines = [_layout(row, inner) for row in value]
        return f"[{inner}{f',{inner}'.join(lines)}{newline}]"
    return json.dumps(value, allow_nan=False)


def loads(content: bytes) -> Any:
    """Read JSON in any of its encodings."""
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ContractError(f"it is truncated, or is not JSON ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    section: dict[str, Any] = {}
    for key, value in pairs:
        if key in section:
            raise ContractError(f"it has the part {key!r:.40} twice")
        section[key] = value
    return section


def decode(content: bytes) -> Document:
    """Read a document."""
    document: Document = loads(content)
    if part(document, "format") != FORMAT:
        raise ContractError(f"its format is {document['format']!r:.40}, not {FORMAT!r}")
    check_version(document)
    return document
