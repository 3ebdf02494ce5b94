"""Plots of partitions, rules and reports. They need the ``plot`` extra.

Each function returns its figure. Given one Axes as ``ax``, it draws its first panel there; given
several, it fills them with its panels in order.
"""

from scorebin._base.extras import needs_extra

with needs_extra("plot"):
    from scorebin.plotting.budget import plot_bin_budget
    from scorebin.plotting.information import plot_information
    from scorebin.plotting.optimization import plot_optimization
    from scorebin.plotting.partition import plot_partition
    from scorebin.plotting.summary import plot_summary

__all__ = [
    "plot_bin_budget",
    "plot_information",
    "plot_optimization",
    "plot_partition",
    "plot_summary",
]
