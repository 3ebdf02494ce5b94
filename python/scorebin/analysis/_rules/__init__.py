"""The functions that put one channel's events into bins. Each kind has a file."""

from collections.abc import Mapping
from typing import Any

from scorebin.analysis._rules.base import Rule
from scorebin.analysis._rules.edges import EdgeRule
from scorebin.analysis._rules.lookup import LookupRule
from scorebin.analysis._rules.scores import ScoreRule
from scorebin.analysis._rules.tree import TreeRule
from scorebin.errors import ContractError

__all__ = ["KINDS", "EdgeRule", "LookupRule", "ScoreRule", "TreeRule", "rule_from_dict"]

KINDS = (EdgeRule, LookupRule, ScoreRule, TreeRule)


def rule_from_dict(saved: Mapping[str, Any]) -> Rule:
    for kind in KINDS:
        if saved["kind"] == kind.kind:
            return kind._from_dict(saved)
    raise ContractError(f"the kind of rule {saved['kind']!r:.40} is unknown")
