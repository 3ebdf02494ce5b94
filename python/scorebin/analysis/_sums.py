"""The sums over each bin, and the uncertainty on the signal strength that follows from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats

N_GROUPS = 20
"""Events fall at random into this many groups, whose sums are kept apart."""

Mask = NDArray[np.bool_]
ALL_GROUPS = np.ones(N_GROUPS, dtype=bool)

# Paley's Hadamard matrix, which needs N_GROUPS - 1 to be a prime of the form 4k + 3. Any two groups
# share a half equally often, so these few halves have the covariance of all possible ones.
_PRIME = N_GROUPS - 1
_SPLITS = np.array(
    [np.isin(range(N_GROUPS), (np.arange(_PRIME) ** 2 + at) % _PRIME) for at in range(_PRIME)]
)
_HALVES = np.concatenate([_SPLITS, ~_SPLITS[::-1]])
N_HALVES = len(_HALVES)

_ARRAYS = ("yields", "variances", "slopes", "gammas")
_RIDGE = 1e-13
# The signal counts as explained by the nuisances once less than this share of it is left.
_EXPLAINED = 1e-11


@dataclass(frozen=True)
class Sums:
    """Arrays of shape [..., bin, process] or, for ``slopes``, [..., bin, parameter].

    The signal strength is parameter 0. A leading axis, if any, runs over groups of events.
    """

    yields: Floats
    variances: Floats
    slopes: Floats
    gammas: Floats
    """Empty unless a workspace scales samples that have errors. Then, for each such modifier in
    turn, the squared errors, the scaled yields and the nominal yields of its samples."""
    channels: NDArray[np.intp]
    """Each bin's channel, as a place among the rules that made these sums."""
    processes: tuple[str, ...]
    is_signal: Mask
    precisions: Floats
    """The inverse variance of each parameter's constraint; 0 if it floats."""

    @property
    def n_bins(self) -> int:
        return len(self.channels)

    @property
    def signal(self) -> Floats:
        return np.asarray(self.yields[..., self.is_signal].sum(axis=-1))

    @property
    def background(self) -> Floats:
        return np.asarray(self.yields[..., ~self.is_signal].sum(axis=-1))

    @property
    def simulation_variances(self) -> Floats:
        """The Barlow-Beeston term of each bin."""
        if not self.gammas.size:
            return np.asarray(self.variances.sum(axis=-1))
        # HistFactory keeps a bin's nominal relative error, however its samples are scaled.
        squares, scaled, nominal = (self.gammas[..., at::3] for at in range(3))
        return np.asarray(
            (squares * (scaled / np.where(nominal > 0, nominal, np.inf)) ** 2).sum(axis=-1)
        )

    @property
    def count_variances(self) -> Floats:
        """The Poisson variance of each bin's count, plus the Barlow-Beeston term."""
        return np.asarray(self.yields.sum(axis=-1) + self.simulation_variances)

    @property
    def means(self) -> Floats:
        """Each bin's score: its slopes over its variance, or 0 without a positive yield."""
        return np.asarray(self.slopes / self._usable_variances[..., None])

    @property
    def _usable_variances(self) -> Floats:
        return np.where(self.yields.sum(axis=-1) > 0, self.count_variances, np.inf)

    def total(self, groups: Mask = ALL_GROUPS) -> Self:
        """The sums of some groups, scaled to the yields and the precision of the whole sample."""
        factors = groups * (N_GROUPS / groups.sum())
        return self._mapped(lambda values: np.einsum("g,g...->...", factors, values))

    def without_each_group(self) -> Self:
        scale = N_GROUPS / (N_GROUPS - 1)
        return self._mapped(lambda values: (values.sum(axis=0) - values) * scale)

    def in_each_half(self) -> Self:
        """The totals of halves of the groups. The halves ``at`` and ``-1 - at`` make the whole."""
        return self._mapped(lambda values: np.tensordot(2.0 * _HALVES, values, 1))

    def merged(self, bins: NDArray[np.intp], channels: NDArray[np.intp] | None = None) -> Self:
        """Add each of these bins into the new bin ``bins[old]``."""
        if channels is None:
            channels = np.zeros(bins.max() + 1, dtype=np.intp)
            channels[bins] = self.channels
        members = (bins == np.arange(len(channels))[:, None]).astype(float)
        return replace(self._mapped(lambda values: members @ values), channels=channels)

    def with_groups(self, groups: Mask, other: Self) -> Self:
        """These sums, but for those of some groups, which come from ``other``."""
        arrays: dict[str, Any] = {
            name: np.where(groups[:, None, None], getattr(other, name), getattr(self, name))
            for name in _ARRAYS
        }
        return replace(self, **arrays)

    def followed_by(self, other: Self | None) -> Self:
        """These bins and then those of other channels."""
        if other is None:
            return self
        arrays: dict[str, Any] = {
            n: np.concatenate([getattr(self, n), getattr(other, n)], axis=-2) for n in _ARRAYS
        }
        channels = np.concatenate([self.channels, other.channels + self.channels.max() + 1])
        return replace(self, channels=channels, **arrays)

    def compressed(self) -> Self:
        """The same fit of the signal with at most as many constrained nuisances as bins."""
        is_constrained = self.precisions > 0
        if is_constrained.sum() <= self.n_bins:
            return self
        pulls = self.slopes[..., is_constrained] / np.sqrt(self.precisions[is_constrained])
        # A rotation of unit Gaussians leaves all but these without effect.
        rotated = np.asarray(np.linalg.qr(pulls.swapaxes(-1, -2), mode="r")).swapaxes(-1, -2)
        slopes = np.concatenate([self.slopes[..., ~is_constrained], rotated], axis=-1)
        precisions = np.r_[self.precisions[~is_constrained], np.ones(self.n_bins)]
        return replace(self, slopes=slopes, precisions=precisions)

    def data_information(self) -> Floats:
        """The information of the counts. A bin without a positive yield has none."""
        roots = self.slopes / np.sqrt(self._usable_variances)[..., None]
        return np.asarray(roots.swapaxes(-1, -2) @ roots)

    def information(self) -> Floats:
        return np.asarray(self.data_information() + np.diag(self.precisions))

    def sigma(self) -> Floats:
        """The uncertainty on the signal strength; infinite if the fit cannot measure it."""
        information = self.compressed().information()
        variance = covariance_of(information)[..., 0, 0]
        share = variance * information[..., 0, 0]
        return np.where((share > 0) & (share < 1 / _EXPLAINED), np.sqrt(np.abs(variance)), np.inf)

    def _mapped(self, change: Callable[[Floats], Floats]) -> Self:
        arrays: dict[str, Any] = {name: change(getattr(self, name)) for name in _ARRAYS}
        return replace(self, **arrays)


def shares_of(yields: Floats) -> Floats:
    return np.asarray(yields / yields.sum() if yields.sum() > 0 else 0 * yields)


def covariance_of(information: Floats) -> Floats:
    """The inverse, in which a direction without information gets a huge, finite variance."""
    diagonal = np.diagonal(information, axis1=-2, axis2=-1)
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    scales = scale[..., :, None] * scale[..., None, :]
    return np.asarray(
        np.linalg.inv(information / scales + _RIDGE * np.eye(scale.shape[-1])) / scales
    )


def jackknife_error(replicates: Floats) -> float:
    """The standard error of a figure, from its values without each group."""
    if not np.isfinite(replicates).all():
        return np.inf
    return float(np.sqrt((len(replicates) - 1) * np.var(replicates)))


def paired_error(first: Floats, second: Floats) -> float:
    """The standard error of the logarithm of a ratio of two figures from the same events."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return jackknife_error(np.log(first / second))
