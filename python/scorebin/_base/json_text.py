"""JSON for saved files. Floats take their shortest exact form, so they come back bit for bit."""

import json
from collections.abc import Mapping
from typing import Any

from scorebin._base.value import to_plain
from scorebin.errors import ContractError

Document = dict[str, Any]


def dumps(document: Document) -> str:
    """Write strict, ASCII-only JSON, with a line for each row of a matrix."""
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


def part(section: Any, name: str) -> Any:
    """Return a part of a section that came from a file, refusing if it is missing."""
    if not isinstance(section, Mapping) or name not in section:
        raise ContractError(f"it lacks the part {name!r}")
    return section[name]


def check_version(header: Any, latest: int = 1) -> int:
    """Refuse a format version that is not known."""
    version = part(header, "format_version")
    if version not in range(1, latest + 1) or isinstance(version, bool):
        raise ContractError(
            f"its format_version is {version!r:.20}, and this scorebin reads version "
            f"{'1 to ' * (latest > 1)}{latest}"
        )
    return int(version)


def check_header(document: Any, expected: str, latest: int = 1) -> int:
    """Refuse another kind of file, and return the version."""
    if part(document, "format") != expected:
        raise ContractError(f"its format is {document['format']!r:.40}, not {expected!r}")
    return check_version(document, latest)
