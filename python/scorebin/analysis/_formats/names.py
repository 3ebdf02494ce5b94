"""Names that another tool can hold."""

import re
from collections.abc import Collection, Sequence


def escaped(name: str, forbidden: str) -> str:
    """Percent-encode the characters that match a pattern, and the percent sign."""
    return re.sub(
        f"{forbidden}|%", lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), name
    )


def avoiding(names: Sequence[str], reserved: Collection[str]) -> list[str]:
    """Add underscores to the names that a format keeps for itself."""
    taken, free = {*names, *reserved}, []
    for name in names:
        if name in reserved:
            while name in taken:
                name += "_"
            taken.add(name)
        free.append(name)
    return free
