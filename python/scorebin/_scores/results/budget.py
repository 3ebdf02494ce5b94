"""Retention against the number of bins."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats
from scorebin._base.value import Value

_HEADINGS = ("bins", "training", "held out", "error", "ceiling")


@dataclass(frozen=True, repr=False, eq=False)
class BinBudgetScan(Value):
    """A row for each budget. ``print`` shows the table, and `plot_bin_budget` draws it.

    Attributes
    ----------
    n_bins
        The budgets, ascending.
    train_retention, held_out_retention, held_out_error
        Of the default rule. The held-out figures are NaN if half of the rows cannot fill the bins.
    ceiling
        No bins keep more of the training rows' information. It is tight for one parameter of
        interest, and loose otherwise.
    target
        The held-out retention that was asked for.
    """

    n_bins: NDArray[np.int64]
    train_retention: Floats
    held_out_retention: Floats
    held_out_error: Floats
    ceiling: Floats
    target: float | None

    _derived = ("smallest_budget",)

    @property
    def smallest_budget(self) -> int | None:
        """The fewest bins whose held-out retention reaches the target; None if none does."""
        if self.target is None:
            return None
        return min(self.n_bins[self.held_out_retention >= self.target].tolist(), default=None)

    def _cells(self) -> list[tuple[str, ...]]:
        columns = self.train_retention, self.held_out_retention, self.held_out_error, self.ceiling
        rows = zip(self.n_bins, *columns, strict=True)
        return [_HEADINGS, *((str(k), *(f"{value:.5f}" for value in row)) for k, *row in rows)]

    def _verdict(self) -> str:
        if self.target is None:
            return ""
        if self.smallest_budget is None:
            return f"No budget here reaches a held-out retention of {self.target:g}."
        return f"{self.smallest_budget} bins reach a held-out retention of {self.target:g}."

    def __str__(self) -> str:
        lines = ["  ".join(cell.rjust(8) for cell in row) for row in self._cells()]
        return "\n".join([*lines, self._verdict()]).rstrip()

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in self._cells())
        return f"<table><caption>{self._verdict()}</caption>{rows}</table>"

    def _summary(self) -> dict[str, object]:
        names = ("n_bins", "held_out_retention", "target", "smallest_budget")
        return {name: getattr(self, name) for name in names}
