"""What bins are chosen for. Each objective has a file."""

from typing import Any, Literal

from scorebin._base.settings import as_choice
from scorebin.analysis._objectives.base import Objective
from scorebin.analysis._objectives.discovery import Discovery
from scorebin.analysis._objectives.limit import Limit
from scorebin.analysis._objectives.sigma import Sigma
from scorebin.analysis._objectives.usual import SigmaAndLimit
from scorebin.analysis._objectives.volume import Volume

ObjectiveName = Literal["sigma", "limit", "discovery", "volume"]

_NAMED = {one.name: one for one in (Sigma(), Limit(), Discovery(), Volume())}


def as_objective(name: Any) -> Objective:
    return SigmaAndLimit() if name is None else _NAMED[as_choice(name, "objective", tuple(_NAMED))]
