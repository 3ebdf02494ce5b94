"""Laying panels out on a new figure, or on the caller's axes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from scorebin.errors import ContractError

Panel = Callable[[Axes], None]
AxesArgument = Axes | Iterable[Axes] | None


def draw(panels: Sequence[Panel], ax: AxesArgument) -> Figure:
    """Draw as many panels as there are axes, by default all on a new figure."""
    if ax is None:
        n_rows = 2 if len(panels) == 4 else 1
        n_columns = len(panels) // n_rows
        size = (1 + 4.2 * n_columns, 4 * n_rows)
        ax = plt.subplots(n_rows, n_columns, figsize=size, layout="constrained")[1]
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if not all(isinstance(one, Axes) for one in axes):
        raise TypeError("ax must be a matplotlib Axes, or a sequence of them")
    if not 1 <= len(axes) <= len(panels):
        raise ContractError(f"ax has {len(axes)} axes, but this plot has {len(panels)} panels")
    for panel, one in zip(panels, axes, strict=False):
        panel(one)
    return cast(Figure, axes[0].figure.figure)


def bin_colours(n_bins: int) -> NDArray[Any]:
    """Return an RGBA colour for each bin, with consecutive bins far apart."""
    if n_bins <= 10:
        return np.asarray(colormaps["tab10"](np.arange(n_bins)))
    golden_ratio = (5**0.5 - 1) / 2
    return np.asarray(colormaps["turbo"](0.05 + 0.9 * (np.arange(n_bins) * golden_ratio % 1)))


def count_along_x(ax: Axes, label: str) -> None:
    """Label an x axis that counts things."""
    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
