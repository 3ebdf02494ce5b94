"""Several binnings side by side on one model."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scorebin._base.progress import counted, shows_progress
from scorebin._base.value import Tabular, Value
from scorebin.analysis._baselines import from_rules, transfo_d
from scorebin.analysis._binning import Binning
from scorebin.analysis._evaluation import fingerprint
from scorebin.analysis._model.binned import BinnedModel, as_source
from scorebin.analysis._model.groups import jackknife_error, paired_error
from scorebin.analysis._objectives import ObjectiveName, as_objective
from scorebin.analysis._search.limits import DEFAULT_LIMITS, BinLimits
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False)
class ComparisonRow(Value):
    """One binning's line of a `Comparison`.

    Attributes
    ----------
    sigma, sigma_error
        The uncertainty on the signal strength, and its jackknife error.
    figure, figure_error
        The same of the objective: a sigma, an expected limit or a significance. For a volume it is
        the root of the determinant, per parameter.
    ratio, ratio_error
        ``figure`` over the first binning's, and the error of that ratio. Both use the same events,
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
    figure: float
    figure_error: float
    ratio: float
    ratio_error: float
    events: str
    broken_limits: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """A table of binnings; print it, or index it by name."""

    rows: tuple[ComparisonRow, ...]
    objective: str = "sigma"

    def __getitem__(self, name: str) -> ComparisonRow:
        return {row.name: row for row in self.rows}[name]

    def _cells(self) -> list[list[str]]:
        title = {"sigma": "sigma(mu)", "discovery": "significance"}.get(
            self.objective, self.objective
        )
        cells = [["binning", "bins", title, "ratio to first", "events", "limits broken"]]
        for row in self.rows:
            sigma = f"{row.figure:.4g} ± {row.figure_error:.2g}"
            ratio = f"{row.ratio:.3f} ± {row.ratio_error:.3f}" if len(cells) > 1 else "1"
            broken = ", ".join(row.broken_limits) or "none"
            cells.append([row.name, str(row.n_bins), sigma, ratio, row.events, broken])
        return cells


@shows_progress
def compare(
    model: Any,
    binnings: Mapping[str, Binning] | Iterable[Binning],
    *,
    objective: ObjectiveName = "sigma",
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
    objective
        The figure to compare, as in `optimize_binning`.
    limits
        The limits against which every binning is checked.
    """
    source, wanted = as_source(model), as_objective(objective)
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
        judged = result._judged(wanted)
        # Cross-validation changes any figure about as it does the error.
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num(
                [sigma / result.sigma, *(replicates / result._replicates)], nan=1
            )
        figures = (np.append(judged.figure, judged.replicates) * changes) ** wanted.power
        first = figures if first is None else first
        ratio = float(figures[0]) / float(first[0])
        error, broken = ratio * paired_error(figures[1:], first[1:]), tuple(result.broken_limits)
        own = (sigma, jackknife_error(replicates), float(figures[0]), jackknife_error(figures[1:]))
        rows.append(ComparisonRow(str(name), binning.n_bins, *own, ratio, error, events, broken))
    return Comparison(tuple(rows), wanted.name)


def against_usual(binning: Binning, model: Any = None) -> Comparison:
    """A binning against the histograms' own bins, or against TransfoD on its best observable."""
    source, rivals = binning._source(model), []
    if isinstance(source, BinnedModel):
        rivals.append(from_rules("given bins", source, source._own_rules(), {}, binning.limits))
    else:
        fixed = {
            channel: rule for channel, rule in binning.rules.items() if channel in binning.fixed
        }
        free = {
            c: rule.columns
            for c, rule in binning.rules.items()
            if c not in fixed and c in source.channels
        }
        for at in range(max(map(len, free.values()))):
            on = {channel: own[min(at, len(own) - 1)] for channel, own in free.items()}
            rivals.append(transfo_d(source, on, fixed=fixed))
    rival = min(rivals, key=lambda one: one.sigma)
    name = rival.method + f" on {', '.join(rival.columns)}" * (
        len(binning.columns) > 1 < len(rivals)
    )
    objective: ObjectiveName = binning.settings.get("objective") or "sigma"
    return compare(
        source, {name: rival, "scorebin": binning}, objective=objective, limits=binning.limits
    )
