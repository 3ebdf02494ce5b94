"""Measure what `scorebin.analysis` gains over TransfoD on events that took no part in the choice.

python -m benches.analysis_gains [--monoz FOLDER]
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from examples import atlas_monoz
from scorebin import analysis as sa
from scorebin import datasets
from tests.analysis.peers import minuit_sigma

N_BINS = 8


def synthetic_model(seed: int) -> sa.Model:
    norms = [
        sa.Normalization(f"{name}_norm", name, s) for name, s in datasets.ANALYSIS_NORMS.items()
    ]
    shapes = [sa.WeightVariation(name, f"{name}_up", f"{name}_down") for name in ("scale", "tune")]
    return sa.Model(
        datasets.analysis(400_000, seed),
        process="process",
        weight="weight",
        signal="signal",
        systematics=norms + shapes,
    )


def measure(
    title: str,
    pairs: Iterable[tuple[sa.Model, sa.Model]],
    classifier: str,
    on: Sequence[str],
    n_bins: int | Literal["auto"] = N_BINS,
) -> None:
    """Choose on the first model of each pair, and judge on the second."""
    found = []
    for chosen_on, new in pairs:
        binning = sa.optimize_binning(chosen_on, on, n_bins)
        theirs, ours = sa.compare(new, [sa.transfo_d(chosen_on, classifier), binning]).rows
        is_broken = bool(binning.evaluate(chosen_on).broken_limits)
        mismatch = abs(minuit_sigma(binning.to_pyhf(chosen_on)) / binning.training_sigma - 1)
        found.append((theirs.sigma, ours.sigma, binning.sigma, ours.ratio, is_broken, mismatch))
    heuristic, sigma, quoted, ratio, broken, mismatches = np.array(found).T
    print(
        f"| {title} | {heuristic.mean():.3f} | {sigma.mean():.3f} "
        f"| {ratio.mean():.3f} ± {ratio.std(ddof=1) / len(ratio) ** 0.5:.3f} | {quoted.mean():.3f} "
        f"| {broken.sum():.0f} | {mismatches.max():.2%} |",
        flush=True,
    )


def measure_synthetic(n_pairs: int) -> None:
    for on in (["bdt"], ["x0", "x1", "x2"]):
        pairs = (
            (synthetic_model(2 * seed), synthetic_model(2 * seed + 1)) for seed in range(n_pairs)
        )
        measure(f"synthetic, `{', '.join(on)}`", pairs, "bdt", on)


def measure_monoz(folder: Path, n_pairs: int) -> None:
    """One half trains the classifiers and chooses the bins. Each half has the whole yield."""
    events, halves = atlas_monoz.read_samples(folder), []
    for seed in range(n_pairs):
        is_first = np.random.default_rng([seed, 1]).permutation(len(events)) % 2 == 0
        classified = atlas_monoz.classify(events, seed, usable=is_first)
        classified[atlas_monoz.WEIGHT] *= 2
        halves.append((classified[is_first], classified[~is_first]))
    outputs = atlas_monoz.OUTPUTS
    cases: tuple[tuple[str, Sequence[str], Sequence[str], int | Literal["auto"]], ...] = (
        ("mono-Z, the signal's output", (), outputs[:1], N_BINS),
        ("mono-Z, three yields floating, five outputs", atlas_monoz.FLOATING, outputs, N_BINS),
        ('the same, `n_bins="auto"`', atlas_monoz.FLOATING, outputs, "auto"),
    )
    for title, floating, on, n_bins in cases:
        pairs = (
            (atlas_monoz.build_model(a, floating), atlas_monoz.build_model(b, floating))
            for a, b in halves
        )
        measure(title, pairs, outputs[0], on, n_bins)


def greedy_edges(model: sa.Model, column: str, n_bins: int) -> sa.Binning:
    """Add the quantile that lowers the mean limit most, within the default limits, and repeat."""
    low, *cuts, high = sa.quantiles(model, column, 24, of="signal").edges
    edges = [low, high]

    def limit(cut: float) -> float:
        result = sa.from_edges(model, column, sorted([*edges, cut])).evaluate(model, sa.BinLimits())
        return np.inf if result.broken_limits else result.expected_limit

    while len(edges) <= n_bins:
        edges.append(cuts.pop(int(np.argmin(list(map(limit, cuts))))))
    return sa.from_edges(model, column, sorted(edges))


def measure_masses(folder: Path, n_pairs: int) -> None:
    """Six bins of the missing momentum for all masses. One half chooses, the other judges."""
    masses, norms = (
        [path.stem for path in sorted(folder.glob("DM_*.csv"))],
        atlas_monoz.ASSUMED_UNCERTAINTIES,
    )
    tables = {name: atlas_monoz.read_sample(folder / f"{name}.csv") for name in (*masses, *norms)}
    options = {
        "weight": atlas_monoz.WEIGHT,
        "systematics": [sa.Normalization(n, n, s) for n, s in norms.items()],
    }
    ratios = []
    for seed in range(n_pairs):
        orders = {name: own.sample(frac=1, random_state=seed) for name, own in tables.items()}
        first, second = (
            {n: own[at::2].assign(totalWeight=2 * own.totalWeight) for n, own in orders.items()}
            for at in (0, 1)
        )
        family, new = (sa.Model(half, hypotheses=masses, **options) for half in (first, second))
        summed = sa.transfo_d(sa.Model(first, signal=masses, **options), "ETmiss", 3, 3)
        binnings = (
            sa.optimize_binning(family, "ETmiss", 6, objective="limit"),
            greedy_edges(family, "ETmiss", 6),
            summed,
        )
        ours, *others = (binning.evaluate(new).expected_limit for binning in binnings)
        ratios.append(ours / np.array(others))
    for name, own in zip(("a greedy search", "TransfoD(3, 3)"), np.transpose(ratios), strict=True):
        print(
            f"Mean limit over that of {name}: {own.mean():.3f} ± "
            f"{own.std(ddof=1) / len(own) ** 0.5:.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--monoz", type=Path, help="the folder of ATLAS samples")
    parser.add_argument("--seeds", type=int, default=40, help="pairs of synthetic samples")
    parser.add_argument("--splits", type=int, default=10, help="splits of the ATLAS samples")
    options = parser.parse_args()
    print("| Case | TransfoD(4, 4) | scorebin | Ratio | Quoted | Limits broken | Off pyhf by |")
    print("| --- " * 7 + "|")
    if options.seeds:
        measure_synthetic(options.seeds)
    if options.monoz:
        measure_monoz(options.monoz, options.splits)
        measure_masses(options.monoz, options.splits)


if __name__ == "__main__":
    main()
