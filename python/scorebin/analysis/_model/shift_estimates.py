"""A variation's true change of each cell, estimated from its noisy one.

The change is the smooth nominal yield times a sum of a few functions, whose coefficients have a
Gaussian prior. Several priors are averaged by their evidence, and the variations of a channel
teach each other which are likely. The posterior mean is the template, and the posterior
covariance is what stays unknown of it.
"""

from collections.abc import Sized
from itertools import product
from typing import NamedTuple

import numpy as np

from scorebin._base.threads import in_parallel
from scorebin._base.types import Floats, Indices, Mask
from scorebin.analysis._model.smoothing import Smooth


class Options(NamedTuple):
    """``benches/closure.py`` set these."""

    least_noise: float = 3e-3
    """A change whose noise is a smaller share of the counts' variance is left as it is."""
    least_size: float = 1e-2
    """An estimate that moves the counts by a smaller chi-square is dropped."""
    n_waves: int = 10
    """Finer features than these waves hold are kept only if they stand clear of the noise."""
    feature: float = 20.0
    """The chi-square at which they do."""
    norms: tuple[float, ...] = (0, 10, 300, 1e5)
    shapes: tuple[float, ...] = (30, 300, 3e3, 1e5)
    signals: tuple[float, ...] = (0, 30, 300, 3e3)
    """Prior sizes, as chi-squares against the noise: of a rate, a smooth shape and the signal's."""
    chances: tuple[float, float, float] = (0.5, 0.15, 0.3)
    """How likely a variation is to change the rate, to have the signal's shape, and another."""
    falls: tuple[float, ...] = (2.0, 4.0)
    """The powers with which a wave's prior variance falls with its frequency."""
    caution: float = 4.0
    """A factor on the posterior covariance. That is right on average over the priors, but too
    small for the shapes that they shrink most.
    """
    own_weight: float = 1.0
    """The prior over priors counts for this many variations."""


OPTIONS = Options()
_N_KEPT = 24
_BATCH = 16


class Estimates(NamedTuple):
    shifts: Floats
    """Of shape [item, cell]."""
    doubts: Floats
    """Of shape [row, cell, process]. Each process's rows, squared, are its summed covariance."""
    amounts: Floats
    """The variance of each item's overlap with the signal."""


def estimate(
    shifts: Floats,
    noise: Floats,
    own_noise: Floats,
    processes: Indices,
    is_odd: Mask,
    smooth: Smooth,
    signal: Floats,
) -> Estimates:
    """Each item is the change of one process, and ``noise`` its variance; both are [item, cell].

    An item is either the odd part of a variation, or the even part of one with two sides.
    """
    bases = {
        at: _basis(smooth.yields[:, at], smooth.places, signal) for at in set(processes.tolist())
    }
    precisions = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
    size = OPTIONS.n_waves + 4
    grams, pulls = np.empty((len(shifts), size, size)), np.empty((len(shifts), size))
    for item, at in enumerate(processes.tolist()):
        weighted = bases[at].T * precisions[item]
        grams[item], pulls[item] = weighted @ bases[at], weighted @ shifts[item]
    spreads, chances = _priors(grams)
    batches = [slice(start, start + _BATCH) for start in range(0, len(shifts), _BATCH)]
    evidence = np.concatenate(
        in_parallel(
            lambda own: _evidence(grams[own], pulls[own], spreads[own]), batches, spreads.size
        )
    )
    weights = np.empty_like(evidence)
    for kind in (is_odd, ~is_odd):
        weights[kind] = _shared(evidence[kind], chances)
    parts = in_parallel(
        lambda own: _posterior(grams[own], pulls[own], spreads[own], weights[own]),
        batches,
        spreads.size,
    )
    means, covariances = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))

    found, doubts = np.empty_like(shifts), np.zeros((size, *smooth.yields.shape))
    amounts, purity = np.empty(len(shifts)), signal / (np.abs(smooth.yields).sum(axis=1) + 1e-300)
    for at, basis in bases.items():
        own = processes == at
        found[own] = means[own] @ basis.T
        amounts[own] = covariances[own] @ (purity @ basis) @ (purity @ basis)
        covariance = OPTIONS.caution * covariances[own & is_odd].sum(axis=0)
        scale = np.sqrt(covariance.diagonal()) + 1e-300
        values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
        doubts[..., at] = (vectors * np.sqrt(np.maximum(values, 0))).T * scale @ basis.T
    return Estimates(_with_features(found, shifts, noise, own_noise), doubts, np.abs(amounts))


def _basis(yields: Floats, places: Floats, signal: Floats) -> Floats:
    """A rate, the signal's shape, and shapes that leave the total as it is."""
    from scipy.special import ndtri

    score = ndtri(places.clip(1e-6, 1 - 1e-6))
    waves = np.cos(np.pi * places[:, None] * np.arange(1, OPTIONS.n_waves + 1))
    shapes = np.column_stack([score, score**2, waves])
    shapes -= np.abs(yields) @ shapes / np.abs(yields).sum()
    return np.column_stack([yields, np.where(yields > 0, signal, 0), shapes * yields[:, None]])


def _priors(grams: Floats) -> tuple[Floats, Floats]:
    """The priors' standard deviations, as [item, prior, function], and their chances."""
    orders = np.r_[1, 2, np.arange(1, OPTIONS.n_waves + 1)]
    shapes = [
        0 * orders,
        *(size * orders**-fall for size in OPTIONS.shapes for fall in OPTIONS.falls),
    ]

    def chances(options: Sized, chance: float) -> Floats:
        return np.append(1 - chance, np.full(len(options) - 1, chance / (len(options) - 1)))

    parts = OPTIONS.norms, OPTIONS.signals, shapes
    sizes = np.array([np.r_[norm, signal, shape] for norm, signal, shape in product(*parts)])
    information = np.diagonal(grams, axis1=1, axis2=2)
    units = np.divide(1, information, out=np.zeros_like(information), where=information > 0)
    return np.sqrt(sizes * units[:, None]), np.prod(
        list(product(*map(chances, parts, OPTIONS.chances))), axis=1
    )


def _curvatures(grams: Floats, spreads: Floats) -> Floats:
    curvatures = np.einsum("ifg,ipf,ipg->ipfg", grams, spreads, spreads)
    np.einsum("ipff->ipf", curvatures)[...] += 1
    return np.asarray(curvatures)


def _evidence(grams: Floats, pulls: Floats, spreads: Floats) -> Floats:
    """The log of the marginal likelihood, as [item, prior]."""
    # With the pulls as a last row, the factor's last row is their whitened form.
    scaled, size = spreads * pulls[:, None], grams.shape[-1]
    bordered = np.empty((*spreads.shape[:2], size + 1, size + 1))
    bordered[..., :-1, :-1] = _curvatures(grams, spreads)
    bordered[..., -1, :-1] = bordered[..., :-1, -1] = scaled
    bordered[..., -1, -1] = 2 * (scaled**2).sum(axis=-1) + 1
    lower = np.linalg.cholesky(bordered)
    volume = np.log(np.diagonal(lower, axis1=-2, axis2=-1)[..., :-1]).sum(axis=-1)
    return np.asarray((lower[..., -1, :-1] ** 2).sum(axis=-1) / 2 - volume)


def _shared(evidence: Floats, chances: Floats) -> Floats:
    """Each item's posterior over the priors, whose chances the other items have updated."""
    likelihoods = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    weights = np.zeros_like(likelihoods)
    for _ in range(30):
        weights = likelihoods * (
            OPTIONS.own_weight * chances + np.maximum(weights.sum(axis=0) - weights, 0)
        )
        weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(weights)


def _posterior(
    grams: Floats, pulls: Floats, spreads: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """The mean and covariance of the coefficients, over the likeliest priors."""
    kept = np.argsort(-weights, axis=1)[:, :_N_KEPT]
    weights, spreads = (
        np.take_along_axis(weights, kept, 1),
        np.take_along_axis(spreads, kept[..., None], 1),
    )
    weights = weights / weights.sum(axis=1, keepdims=True)
    covariances = (
        np.linalg.inv(_curvatures(grams, spreads)) * spreads[..., None] * spreads[..., None, :]
    )
    means = (covariances @ pulls[:, None, :, None])[..., 0]
    mean = np.einsum("ip,ipf->if", weights, means)
    apart = means - mean[:, None]
    return mean, np.einsum(
        "ip,ipfg->ifg", weights, covariances + apart[..., None] * apart[..., None, :]
    )


def _with_features(found: Floats, shifts: Floats, noise: Floats, own_noise: Floats) -> Floats:
    """Give each run of cells that an estimate misses beyond doubt its own change back."""
    n_cells, items = shifts.shape[1], np.arange(len(shifts))
    lengths = np.unique(np.geomspace(1, n_cells, 14).round().astype(int))
    starts = np.concatenate([np.arange(n_cells - length + 1) for length in lengths])
    ends = starts + np.repeat(lengths, n_cells - lengths + 1)

    def over_runs(values: Floats) -> Floats:
        running = np.cumsum(np.pad(values, ((0, 0), (1, 0))), axis=1)
        return np.asarray(running[:, ends] - running[:, starts])

    errors = np.sqrt(noise)
    precisions = np.divide(1, errors, out=np.zeros_like(errors), where=errors > 0)
    spreads = over_runs(np.maximum(own_noise * precisions**2, 1))
    for _ in range(2 * n_cells):
        pulls = over_runs((shifts - found)[items] * precisions[items])
        squares = pulls**2 / spreads[items]
        worst, is_clear = squares.argmax(axis=1), squares.max(axis=1) > OPTIONS.feature
        pull, length = pulls[np.arange(len(items)), worst], (ends - starts)[worst]
        for item, run, size in zip(
            items[is_clear], worst[is_clear], (pull / length)[is_clear], strict=True
        ):
            found[item, starts[run] : ends[run]] += size * errors[item, starts[run] : ends[run]]
            # Its wings are too weak to be found on their own.
            wings = [at for at in (starts[run] - 1, ends[run]) if 0 <= at < n_cells]
            found[item, wings] = shifts[item, wings]
        if not len(items := items[is_clear]):
            break
    return found
