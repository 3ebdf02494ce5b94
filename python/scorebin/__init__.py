"""Bins that keep the most Fisher information."""

from scorebin._core import __version__
from scorebin.errors import ContractError, RefusalError, ScoreQuantError

__all__ = [
    "ContractError",
    "RefusalError",
    "ScoreQuantError",
    "__version__",
]
