"""Plots of an analysis. They need the ``plot`` extra.

Each function returns its figure, and draws on ``ax`` if given one.
"""

from scorebin._base.extras import needs_extra

with needs_extra("plot"):
    from scorebin.analysis.plotting._bin_map import plot_bin_map
    from scorebin.analysis.plotting._results import (
        plot_bin_scan,
        plot_correlations,
        plot_impacts,
        plot_limits,
        plot_profile_scan,
    )
    from scorebin.analysis.plotting._templates import plot_templates, plot_variation

__all__ = [
    "plot_bin_map",
    "plot_bin_scan",
    "plot_correlations",
    "plot_impacts",
    "plot_limits",
    "plot_profile_scan",
    "plot_templates",
    "plot_variation",
]
