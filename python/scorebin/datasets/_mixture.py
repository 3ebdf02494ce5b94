"""A narrow peak over exponential backgrounds, whose scores are known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scorebin._base.types import Floats
from scorebin.errors import ContractError

_PEAK_MEAN = 0.5
_PEAK_WIDTH = 0.06
_SIGNAL_FRACTION = 0.35


@dataclass(frozen=True, eq=False)
class MixtureSample:
    """Points drawn uniformly on [0, 1] and weighted by the mixture's density.

    Attributes
    ----------
    observations
        The points, of shape (rows, 1).
    scores
        Each component's density over the mixture's, of shape (rows, components).
    weights
        The mixture's density. The weights sum to about the number of rows.
    """

    observations: Floats
    scores: Floats
    weights: Floats

    def __repr__(self) -> str:
        return f"MixtureSample(rows={len(self.scores)}, components={self.scores.shape[1]})"


@dataclass(frozen=True, eq=False)
class MixtureProblem:
    """Three independent samples of one mixture, and the question asked of it.

    Attributes
    ----------
    train, validation, test
        The samples.
    coefficients
        The fraction of each component, the signal's first.
    n_bins
        The bin budget.
    interest, nuisance
        The score columns of the signal and of the backgrounds.
    """

    train: MixtureSample
    validation: MixtureSample
    test: MixtureSample
    coefficients: tuple[float, ...]
    n_bins: int
    interest: tuple[int, ...]
    nuisance: tuple[int, ...]


def signal_background_shape(
    *,
    background_rates: Sequence[float] = (1.0, 4.0),
    n_bins: int = 4,
    sizes: Sequence[int] = (4_000, 2_000, 15_000),
    seed: int = 50,
) -> MixtureProblem:
    """Measure a signal fraction when the background's shape is not known.

    The signal is a Gaussian of mean 0.5 and width 0.06 that makes up 35% of the density on
    [0, 1]. Exponential backgrounds share the rest equally, and each one's coefficient floats.

    Parameters
    ----------
    background_rates
        The decay rate of each background.
    n_bins
        The bin budget to record with the problem.
    sizes
        Rows in the training, validation and test samples.
    seed
        Seeds the three samples.
    """
    rates = [float(rate) for rate in background_rates]
    if not rates or not all(0 < rate < np.inf for rate in rates):
        raise ContractError(f"background_rates must hold positive rates, not {rates}")
    if len(sizes) != 3 or min(sizes) < 1:
        raise ContractError(
            f"sizes must give the training, validation and test rows, each at least 1, not {sizes}"
        )
    train, validation, test = (
        mixture_sample(np.random.default_rng(child).uniform(0, 1, size), rates)
        for child, size in zip(np.random.SeedSequence(seed).spawn(3), sizes, strict=True)
    )
    nuisance = tuple(range(1, len(rates) + 1))
    return MixtureProblem(train, validation, test, _fractions(len(rates)), n_bins, (0,), nuisance)


def mixture_sample(x: Floats, rates: Sequence[float]) -> MixtureSample:
    # The peak's mass outside [0, 1] is below 1e-16, so it needs no renormalising.
    bump = np.exp(-0.5 * ((x - _PEAK_MEAN) / _PEAK_WIDTH) ** 2) / (_PEAK_WIDTH * np.sqrt(2 * np.pi))
    slopes = [rate * np.exp(-rate * x) / -np.expm1(-rate) for rate in rates]
    shapes = np.column_stack([bump, *slopes])
    density = shapes @ _fractions(len(rates))
    return MixtureSample(x[:, None], shapes / density[:, None], density)


def _fractions(n_backgrounds: int) -> tuple[float, ...]:
    return (_SIGNAL_FRACTION, *[(1 - _SIGNAL_FRACTION) / n_backgrounds] * n_backgrounds)
