"""Several binnings side by side on one model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from scorebin._base.progress import counted, shows_progress
from scorebin._base.value import Value
from scorebin.analysis._binning import Binning
from scorebin.analysis._evaluation import fingerprint
from scorebin.analysis._model.binned import as_source
from scorebin.analysis._model.groups import jackknife_error, paired_error
from scorebin.analysis._search.limits import DEFAULT_LIMITS, BinLimits
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False)
class ComparisonRow(Value):
    """One binning's line of a `Comparison`.

    Attributes
    ----------
    sigma, sigma_error
        The uncertainty on the signal strength, and its jackknife error.
    ratio, ratio_error
        ``sigma`` over the first binning's, and the error of that ratio. Both use the same events,
        so it is usually far smaller than the two errors suggest.
    events
        ``"new"`` if these events did not choose the binning. Otherwise ``"cross-validated"`` if
        the held-out figure is shown, and ``"training"`` if there is none for this fit, as after a
        change of the systematics.
    broken_limits
        The limits that some bin breaks on this model.
    """

    name: str
    n_bins: int
    sigma: float
    sigma_error: float
    ratio: float
    ratio_error: float
    events: str
    broken_limits: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Comparison(Value):
    """A table of binnings; print it, or index it by name."""

    rows: tuple[ComparisonRow, ...]

    def __getitem__(self, name: str) -> ComparisonRow:
        return {row.name: row for row in self.rows}[name]

    def _cells(self) -> list[list[str]]:
        cells = [["binning", "bins", "sigma(mu)", "ratio to first", "events", "limits broken"]]
        for row in self.rows:
            sigma = f"{row.sigma:.4g} ± {row.sigma_error:.2g}"
            ratio = f"{row.ratio:.3f} ± {row.ratio_error:.3f}" if len(cells) > 1 else "1"
            broken = ", ".join(row.broken_limits) or "none"
            cells.append([row.name, str(row.n_bins), sigma, ratio, row.events, broken])
        return cells

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        header, *rows = self._cells()
        return f"<table>{line(header, 'th')}{''.join(line(row, 'td') for row in rows)}</table>"


@shows_progress
def compare(
    model: Any,
    binnings: Mapping[str, Binning] | Iterable[Binning],
    *,
    limits: BinLimits = DEFAULT_LIMITS,
) -> Comparison:
    """Tabulate binnings on one model, each against the first, with paired errors.

    On the model that chose it, an optimised binning shows its cross-validated sigma.

    Parameters
    ----------
    model
        The events on which to compare.
    binnings
        Binnings by name, or a list of them, named by their methods.
    limits
        The limits against which every binning is checked.
    """
    source = as_source(model)
    named = (
        list(binnings.items())
        if isinstance(binnings, Mapping)
        else [(b.method, b) for b in binnings]
    )
    if not named:
        raise ContractError("binnings must hold at least one binning")
    rows: list[ComparisonRow] = []
    first = None
    for name, binning in counted(list(named)):
        result = binning.evaluate(source, limits)
        sigma, replicates, events = result.sigma, result._replicates, "new"
        # Only the events and nuisances that chose a binning give its training sigma again.
        is_same_fit = math.isclose(sigma, binning.training_sigma, rel_tol=1e-9)
        known, found = binning._fingerprint, fingerprint(result._templates)
        if is_same_fit and binning.held_out:
            sigma, replicates, events = binning.sigma, binning._replicates, "cross-validated"
        elif is_same_fit or (
            known is not None and np.isclose(known[known > 0, None], found, rtol=1e-9, atol=0).any()
        ):
            events = "training"
        first = first or (sigma, replicates)
        ratio = sigma / first[0]
        error = ratio * paired_error(replicates, first[1])
        broken = tuple(result.broken_limits)
        row = (binning.n_bins, sigma, jackknife_error(replicates), ratio, error, events, broken)
        rows.append(ComparisonRow(str(name), *row))
    return Comparison(tuple(rows))
