"""How much a cut on a classifier changes the background's distribution of a nuisance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from scorebin._base.edges import as_inner_edges
from scorebin._base.input import as_vector
from scorebin._base.settings import as_bin_count
from scorebin._base.types import Floats
from scorebin._base.value import Tabular
from scorebin.audit._sample import Sample
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class Sculpting(Tabular):
    """The result of `sculpting`, for each signal efficiency.

    Attributes
    ----------
    rejections
        The inverse background efficiency.
    jsd
        The Jensen-Shannon divergence, in bits, between the passing and the failing background.
    floor
        Its expected value for a random cut that passes as much, which has no sculpting.
    """

    efficiencies: Floats
    rejections: Floats
    jsd: Floats
    floor: Floats

    def _cells(self) -> list[list[str]]:
        with np.errstate(divide="ignore"):
            rows = np.column_stack(
                [self.efficiencies, self.rejections, 1 / self.jsd, 1 / self.floor]
            )
        header = ["efficiency", "rejection", "1 / JSD", "for a random cut"]
        return [header, *([f"{value:.3g}" for value in row] for row in rows)]


def sculpting(
    sample: Sample, nuisance: Any, efficiencies: Any = (0.3, 0.5), bins: Any = 20
) -> Sculpting:
    """Measure the sculpting of a classifier's cuts.

    Parameters
    ----------
    sample
        The classifier's outputs. Higher is more like signal.
    nuisance
        Its value for each background event, such as a jet's mass.
    efficiencies
        The signal efficiencies of the cuts.
    bins
        The edges in the nuisance, outside of which events do not count, or a number of equal bins.
    """
    from scipy.spatial.distance import jensenshannon

    (signal, background), targets = sample.classes, as_efficiencies(efficiencies)
    values = as_vector(nuisance, "the background's nuisance", len(background.values))
    edges = np.histogram_bin_edges(values, bins if np.ndim(bins) else as_bin_count(bins))
    as_inner_edges(edges, "bins")
    order = np.argsort(-signal.values)
    kept = np.maximum.accumulate(np.cumsum(signal.weights[order])) / signal.weights.sum()
    weights, rows = background.weights / background.weights.sum(), []
    whole, squares = (np.histogram(values, edges, weights=one)[0] for one in (weights, weights**2))
    is_filled = whole > 0
    if is_filled.sum() < 2:
        raise ContractError("the background fills fewer than two bins of the nuisance")
    noise = (squares[is_filled] / whole[is_filled]).mean() / whole.sum() * (is_filled.sum() - 1)
    for cut in signal.values[order][np.searchsorted(kept, targets)]:
        passing = weights * (background.values >= cut)
        inside = np.histogram(values, edges, weights=passing)[0]
        share = inside.sum() / whole.sum()
        with np.errstate(divide="ignore", invalid="ignore"):
            jsd = jensenshannon(inside.clip(0), (whole - inside).clip(0), base=2) ** 2
            rows.append((1 / passing.sum(), jsd, noise / (share * (1 - share)) / (8 * np.log(2))))
    return Sculpting(targets, *np.array(rows).T)


def as_efficiencies(efficiencies: Any) -> Floats:
    targets = as_vector(np.atleast_1d(efficiencies), "efficiencies").copy()
    if len(targets) > 100 or targets.min() <= 0 or targets.max() >= 1:
        raise ContractError("efficiencies must be at most 100 fractions between 0 and 1")
    return targets
