"""The axis along which a channel's bins are drawn."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from scorebin._base.types import Floats
from scorebin.analysis._rules.base import Rule, edge_texts

# Bins whose widths differ by more are drawn alike, or the narrow ones could not be seen.
_LARGEST_RATIO = 12


def drawn_edges(rule: Rule) -> Floats:
    widths = np.diff(rule._axis.edges) if rule._axis else np.full(1, np.inf)
    is_true = rule._axis and np.inf > widths.max() <= _LARGEST_RATIO * widths.min()
    return rule._axis.edges if rule._axis and is_true else np.arange(rule.n_bins + 1.0)


def label_axis(ax: Axes, rule: Rule, units: Mapping[str, str] | None = None) -> None:
    edges, axis = drawn_edges(rule), rule._axis
    ticks = np.arange(0, rule.n_bins + bool(axis), 1 + rule.n_bins // 13)
    ax.set(xlim=edges[[0, -1]], xlabel=titled(axis.column, units) if axis else "bin")
    if not axis:
        ax.set_xticks(ticks + 0.5, map(str, ticks))
    elif edges is not axis.edges:
        ax.set_xticks(
            ticks, edge_texts(axis.edges[ticks]), rotation=45, ha="right", rotation_mode="anchor"
        )


def titled(column: str, units: Mapping[str, str] | None) -> str:
    return plain(f"{column} [{units[column]}]" if units and column in units else column)


def plain(name: object) -> str:
    """A user's name as text, which matplotlib must not read as mathematics."""
    return str(name).replace("$", r"\$")
