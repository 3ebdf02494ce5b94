"""Events fall at random into groups, from which folds and errors are made."""

from typing import NamedTuple, Self

import numpy as np

from scorebin._base.types import Floats, Indices, Mask
from scorebin.likelihood._templates import Merger

N_GROUPS = 20
ALL_GROUPS = np.ones(N_GROUPS, dtype=bool)


class Counts(NamedTuple):
    """The nominal weights and their squares, summed as [group, bin, process]."""

    yields: Floats
    variances: Floats

    def total(self, groups: Mask = ALL_GROUPS) -> tuple[Floats, Floats]:
        """The sums of some groups, scaled to the yields and the precision of the whole sample."""
        factors = groups * (N_GROUPS / groups.sum())
        return np.tensordot(factors, self.yields, 1), np.tensordot(factors, self.variances, 1)

    def merged(self, bins: Indices, n_bins: int = 0) -> Self:
        add = Merger(bins, n_bins)
        return type(self)(add(self.yields, 1), add(self.variances, 1))

    @classmethod
    def joined(cls, parts: "list[Counts]") -> Self:
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))

    @classmethod
    def dealt(cls, yields: Floats, variances: Floats, random: np.random.Generator) -> Self:
        """Deal a histogram's effective events out among the groups, as if they were real."""
        counts = np.divide(
            yields**2, variances, out=np.full(yields.shape, np.inf), where=variances > 0
        )
        whole = np.clip(np.round(counts), 1, 1e15).astype(np.int64)
        shares = random.multinomial(whole, np.full(N_GROUPS, 1 / N_GROUPS)) / whole[..., None]
        shares = np.moveaxis(np.where(np.isinf(counts)[..., None], 1 / N_GROUPS, shares), -1, 0)
        return cls(shares * yields, shares * variances)


def split_groups(n_folds: int, seed: int) -> list[Mask]:
    """The groups that each fold holds out."""
    folds = np.random.default_rng(seed).permutation(N_GROUPS) % n_folds
    return [folds == fold for fold in range(n_folds)]


def pooled(folds: list[Mask], counts: list[Counts]) -> Counts:
    """Each group's sums from the fold that holds it out."""
    arrays = (
        sum(held[:, None, None] * own[at] for held, own in zip(folds, counts, strict=True))
        for at in (0, 1)
    )
    return Counts(*map(np.asarray, arrays))


def jackknife_error(replicates: Floats) -> float:
    """The standard error of a figure, from its values without each group."""
    if not np.isfinite(replicates).all():
        return np.inf
    return float(np.sqrt((len(replicates) - 1) * np.var(replicates)))


def paired_error(first: Floats, second: Floats) -> float:
    """The standard error of the logarithm of a ratio of two figures from the same events."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return jackknife_error(np.log(first / second))
