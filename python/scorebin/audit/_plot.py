"""The figures of classifier audits."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from scorebin._base.extras import needs_extra
from scorebin._base.types import Floats
from scorebin.audit._classifier import ClassifierAudit
from scorebin.audit._sample import NOMINAL
from scorebin.audit._sculpting import Sculpting
from scorebin.errors import ContractError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLES = (("-", "o", ""), (":", "s", "////"), ("--", "^", "\\\\\\\\"), ("-.", "D", "...."))


def plot_roc(
    audits: ClassifierAudit | Mapping[str, ClassifierAudit],
    *,
    efficiency_range: tuple[float, float] = (0.05, 0.7),
    nominal_label: str = "nominal sample",
) -> "Figure":
    """Draw rejection against efficiency, above each sample's relative difference from the nominal.

    A quoted source of several samples is drawn as their envelope. Markers show the working
    points with their bootstrap errors. This needs matplotlib, the ``plot`` extra.

    Parameters
    ----------
    audits
        One audit, or several by the classifier's name, which differ in line style.
    efficiency_range
        The signal efficiencies to show.
    nominal_label
        The nominal sample's name in the legend.
    """
    with needs_extra("plot"):
        import matplotlib.pyplot as plt

    named = audits if isinstance(audits, Mapping) else {"": audits}
    if not all(isinstance(audit, ClassifierAudit) for audit in named.values()):
        raise TypeError("plot_roc draws the results of audit_classifier")
    low, high = efficiency_range
    if not (named and 0 <= low < high <= 1):
        raise ContractError("plot_roc needs an audit, and a rising efficiency_range within 0 to 1")
    figure, (upper, lower) = plt.subplots(
        2, sharex=True, height_ratios=[3, 2], figsize=(6.4, 6.4), layout="constrained"
    )
    colours: dict[str, str] = {}
    for audit, style in zip(named.values(), cycle(_STYLES), strict=False):
        quoted = {name for members in audit.sources.values() for name in members}
        groups: dict[str, tuple[str, ...]] = {nominal_label: (NOMINAL,)}
        groups |= {f"{source} (quoted)": members for source, members in audit.sources.items()}
        for name in audit.curves:
            if name != NOMINAL and name not in quoted:
                groups[f"{name} (held out)"] = (name,)
        shown = (audit.curve_efficiencies >= low) & (audit.curve_efficiencies <= high)
        for title, members in groups.items():
            colour = colours.setdefault(title, f"C{len(colours)}")
            _draw(upper, lower, audit, members, shown, colour, style)

    keys = [(title, colour, "-") for title, colour in colours.items()]
    keys += [(name, "0.3", style[0]) for name, style in zip(named, cycle(_STYLES)) if name]
    handles = [upper.plot([], [], color=colour, linestyle=line)[0] for _, colour, line in keys]
    for text in upper.legend(handles, [str(key[0]) for key in keys], frameon=False).get_texts():
        text.set_parse_math(False)
    upper.set(yscale="log", ylabel="Background rejection")
    lower.set(yscale="log", ylabel="|Relative difference|", xlabel="Signal efficiency")
    # A curve that crosses the nominal one would drag the axis down without end.
    lower.set(xlim=(low, high), ylim=(lower.get_ylim()[1] / 1000, None))
    return figure


def _draw(
    upper: "Axes",
    lower: "Axes",
    audit: ClassifierAudit,
    members: tuple[str, ...],
    shown: np.ndarray,
    colour: str,
    style: tuple[str, str, str],
) -> None:
    line, marker, hatch = style
    grid = audit.curve_efficiencies[shown]
    curves = _finite([audit.curves[name][shown] for name in members])
    if len(members) == 1:
        upper.plot(grid, curves[0], color=colour, linestyle=line)
    else:
        band = curves.min(axis=0), curves.max(axis=0)
        upper.fill_between(grid, *band, color=colour, alpha=0.35, hatch=hatch, linewidth=0)
    if members == (NOMINAL,):
        return
    difference = np.abs(curves / _finite([audit.curves[NOMINAL][shown]]) - 1).max(axis=0)
    lower.plot(grid, difference, color=colour, linestyle=line)
    points = _finite([audit.rejections[name] for name in members])
    shifts = np.abs(points / _finite([audit.rejections[NOMINAL]]) - 1)
    largest = shifts.argmax(axis=0), np.arange(shifts.shape[1])
    errors = _finite([audit.shift_errors[name] for name in members])
    lower.errorbar(audit.efficiencies, shifts[largest], errors[largest], fmt=marker, color=colour)


def _finite(rows: list[Floats]) -> Floats:
    return np.where(np.isfinite(rows), rows, np.nan)


def plot_sculpting(results: Mapping[str, Sculpting], *, efficiency: float = 0.5) -> "Figure":
    """Draw each classifier's rejection against its 1 / JSD, with a tick at that of a random cut."""
    with needs_extra("plot"):
        import matplotlib.pyplot as plt

    figure, ax = plt.subplots(figsize=(6.4, 4.8), layout="constrained")
    for at, (name, result) in enumerate(results.items()):
        if not (is_chosen := np.isclose(result.efficiencies, efficiency)).any():
            raise ContractError(f"{name!r} has no working point at the efficiency {efficiency}")
        rejection, jsd, floor = (
            one[is_chosen][0] for one in (result.rejections, result.jsd, result.floor)
        )
        ax.plot([rejection] * 2, [1 / jsd, 1 / floor], f"C{at}:", marker="_", markersize=12)
        ax.plot(rejection, 1 / jsd, f"C{at}o")
        ax.annotate(
            str(name), (rejection, 1 / jsd), (7, -3), textcoords="offset points", parse_math=False
        )
    ax.set(xscale="log", yscale="log", ylabel="1 / JSD (tick: a random cut)", xmargin=0.2)
    ax.set_xlabel(f"Background rejection at {efficiency:.0%} signal efficiency")
    return figure
