"""Whole analyses of known worlds: simulate, choose bins, export, and fit the truth.

pyhf linearises the exported workspace, which gives the response of the fitted strength to each
count. The true yields and the true effect of each nuisance then give its bias and variance.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from scorebin import analysis as sa
from scorebin import datasets

from .models import XS, model_of
from .peers import pyhf_response


class Truth(NamedTuple):
    """Points that stand for the true world, with their yields and each nuisance's slope."""

    columns: dict
    yields: np.ndarray
    slopes: list


class Case(NamedTuple):
    simulate: Callable
    truth: Callable
    choose: Callable


class Realised(NamedTuple):
    quoted: float
    workspace: float
    realised: float
    bias: float
    bias_error: float
    coverage: float


def outcome(truth, model, binning):
    """The quoted and the workspace's sigma, and the true bias and variance of the fit."""
    sigma, per_count, yields = pyhf_response(binning.to_pyhf(model))
    per_point = per_count[binning.predict(truth.columns)]
    variance = per_point**2 @ truth.yields + sum((per_point @ one) ** 2 for one in truth.slopes)
    return binning.sigma, sigma, per_point @ truth.yields - per_count @ yields, variance


def summarised(outcomes):
    quoted, sigma, bias, variance = np.array(outcomes).T
    inside = np.diff(stats.norm.cdf([-sigma, sigma], bias, variance**0.5), axis=0)
    realised = np.mean(bias**2 + variance) ** 0.5
    figures = quoted.mean(), sigma.mean(), realised, bias.mean(), stats.sem(bias), inside.mean()
    return Realised(*figures)


def realised(case, seeds):
    truth = case.truth()
    return summarised([outcome(truth, m, case.choose(m)) for m in map(case.simulate, seeds)])


@cache
def _search_truth():
    """Every point counts for every process, by its exact density, so the tails are precise."""
    events = datasets.analysis(1_000_000, 10**6)
    centres = np.array([[1.6, 0.6, 0.4], [0.0, 0.0, 0.0], [0.7, 1.0, 0.0], [0.5, 0.0, 1.1]])
    x = np.column_stack([events[name] for name in XS])
    shapes = np.exp(x @ centres.T - 0.5 * (centres**2).sum(axis=1))
    shapes /= shapes.sum(axis=1, keepdims=True)
    signal, top, diboson, fakes = (shapes / shapes.sum(axis=0) * [400, 40_000, 8_000, 3_000]).T
    slopes = [0.1 * top, 0.2 * diboson, 0.3 * fakes, 0.04 * x[:, 0] * top, 0.08 * x[:, 1] * diboson]
    return Truth({n: events[n] for n in ("bdt", *XS)}, signal + top + diboson + fakes, slopes)


def search(n_rows, choose=sa.optimize_binning, **options):
    def simulate(seed):
        return model_of(datasets.analysis(n_rows, seed))

    return Case(simulate, _search_truth, partial(choose, **options))


class Spectrum(NamedTuple):
    """A simulated sample: its number of events, and the yield and distribution of each part."""

    n_rows: int
    parts: list

    def drawn(self, rng):
        amounts, parts = zip(*self.parts[::-1], strict=True)
        sources = np.searchsorted(np.cumsum(amounts), sum(amounts) * rng.uniform(size=self.n_rows))
        x = np.choose(sources, [part.rvs(self.n_rows, random_state=rng) for part in parts])
        return {"x": x, "weight": np.full(self.n_rows, sum(amounts) / self.n_rows)}

    def yields(self, edges):
        return -np.diff(sum(amount * part.sf(edges) for amount, part in self.parts))


def spectra(signal, background, variations, end=1.0):
    """Each variation is a separate background sample, or a pair of them, down and up."""
    sides = [[one] if isinstance(one, Spectrum) else one[::-1] for one in variations]

    def simulate(seed):
        rng = np.random.default_rng(seed)
        events = {"signal": signal.drawn(rng), "background": background.drawn(rng)}
        systematics = [
            sa.SampleVariation(f"other{at}", *({"background": one.drawn(rng)} for one in own))
            for at, own in enumerate(sides)
        ]
        return sa.Model(events, weight="weight", signal="signal", systematics=systematics)

    @cache
    def truth():
        edges = np.linspace(0, end, 50_001)
        nominal = background.yields(edges)
        slopes = [
            (own[0].yields(edges) - [background, *own[1:]][-1].yields(edges)) / len(own)
            for own in sides
        ]
        return Truth({"x": (edges[1:] + edges[:-1]) / 2}, nominal + signal.yields(edges), slopes)

    return Case(simulate, truth, partial(sa.optimize_binning, on="x"))


def _falling(n_rows, total=20_000, fall=2.0, excess=0):
    return Spectrum(n_rows, [(total, stats.beta(1, fall)), (excess, stats.beta(3, 1))])


def _two_point(*variations):
    return spectra(_falling(100_000, 0, excess=600), _falling(100_000), variations)


def _exponential(n_rows, scale=100.0, total=30_000, peak=0, at=250):
    return Spectrum(n_rows, [(total, stats.expon(0, scale)), (peak, stats.norm(at, 12))])


def _turn_on(n_rows, start=40):
    return Spectrum(n_rows, [(10_000, stats.gamma(3, start, 40))])


_RESONANCE = Spectrum(20_000, [(150, stats.norm(250, 12))])
TUNED = {
    "few-transfo-d": search(20_000, sa.transfo_d, on="bdt"),
    "few": search(20_000, on="bdt", n_bins=8),
    "few-auto": search(20_000, on="bdt"),
    "fewest": search(8_000, on="bdt"),
    "few-three": search(20_000, on=XS, n_bins=8),
    "many": search(400_000, on="bdt", n_bins=8),
    "signal-like": _two_point(_falling(4_000, excess=600)),
    "flat": _two_point(_falling(4_000, 24_000)),
    "tilt": _two_point(_falling(20_000, fall=1.9)),
    "redraws": _two_point(*[_falling(100_000)] * 30),
    "mixed": _two_point(*(_falling(30_000, fall=fall) for fall in (*[2] * 5, 2.02, 1.97, 2.05))),
    "peak": spectra(_RESONANCE, _exponential(15_000), [_exponential(15_000, 105)], 2_000),
}
"""The cases on which the defaults were set."""

_TAIL = Spectrum(20_000, [(60, stats.gamma(8, 0, 70))])


def _shifted(seed):
    """An energy scale of 1%, as other columns of the same events."""
    rng = np.random.default_rng(seed)
    tables = {"signal": _TAIL.drawn(rng), "background": _exponential(60_000).drawn(rng)}
    x = tables["background"]["x"]
    tables["background"] |= {"up": 1.01 * x, "down": x / 1.01}
    scale = sa.ColumnVariation("scale", {"x": "up"}, {"x": "down"})
    return sa.Model(tables, weight="weight", signal="signal", systematics=[scale])


_SCALED = spectra(
    _TAIL, _exponential(1), [[_exponential(1, 100 * k) for k in (1 / 1.01, 1.01)]], 3_000
)
UNTUNED = {
    "energy-scale": _SCALED._replace(simulate=_shifted),
    "peaking-background": spectra(
        _RESONANCE,
        _exponential(100_000, peak=600, at=225),
        [[_exponential(100_000, peak=600, at=at) for at in (223, 227)]],
        2_000,
    ),
    "tail": spectra(
        _TAIL, _exponential(60_000), [[_exponential(30_000, s) for s in (98, 102)]], 3_000
    ),
    "threshold": spectra(
        Spectrum(20_000, [(200, stats.gamma(3, 40, 12))]),
        _turn_on(20_000),
        [_turn_on(10_000, 43)],
        1_500,
    ),
}
