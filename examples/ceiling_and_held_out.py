"""The figures and tables of the manual's pages on the ceiling and on new rows.

python examples/ceiling_and_held_out.py [FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import scorebin as sb
from scorebin import datasets

PROFILED = sb.ProfiledDOptimality(0)


def best_tilt(sample, n_bins, tighten=True):
    """The vector ``v`` whose score ``s @ v`` gives the ceiling."""
    bound = sb.efficient_score_bound(sample, interest=0, n_bins=n_bins, tighten=tighten)
    return np.linalg.lstsq(sample.scores, bound.efficient_scores[:, 0])[0]


def thresholds(sample, tilt, n_bins):
    tilted = sb.ScoreSample(sample.scores @ tilt, sample.weights)
    return sb.fit_quantizer(tilted, n_bins=n_bins, config=sb.ScalarDPConfig())


def draw_ceiling(path):
    sample, n_bins = sb.ScoreSample(*datasets.peak(4000)), 4
    plain, tight = best_tilt(sample, n_bins, tighten=False), best_tilt(sample, n_bins)
    unbinned = plain @ sb.fisher_information(sample) @ plain
    steps = np.linspace(-0.6, 2.2, 57)
    tilts = plain + steps[:, None] * (tight - plain)

    def kept(tilt):
        """What the best intervals at ``tilt`` keep of every tilted score."""
        labels = thresholds(sample, tilt, n_bins).labels
        information = sb.binned_fisher_information(sample, labels)
        return np.einsum("tp,pq,tq->t", tilts, information, tilts) / unbinned

    ceiling = np.max([kept(tilt) for tilt in tilts], axis=0)
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.plot(
        steps, ceiling, color="0.8", linewidth=6, label="the ceiling: best intervals at each tilt"
    )
    ax.plot(steps, kept(plain), label="the intervals of the regression's tilt")
    ax.plot(steps, kept(tight), label="the intervals of the best tilt")
    achieved = sb.optimize_partition(sample, n_bins=n_bins, criterion=PROFILED).retention
    ax.axhline(achieved, color="k", linestyle=":", label="achieved")
    ax.set_xticks([0, 1], ["unbinned regression", "best tilt"])
    ax.set(xlabel="tilt", ylabel="share of the profiled information")
    ax.legend()
    figure.savefig(path, dpi=110)


def print_gaps():
    print("| table | bins | seed 0 | seed 1 | seed 2 |")
    for make, arguments, n_bins in [
        (datasets.peak, (100_000,), 8),
        (datasets.gaussian, (100_000, 3), 8),
        (datasets.gaussian, (20_000, 6), 7),
        (datasets.heavy_tails, (100_000, 4), 12),
        (datasets.heavy_tails, (20_000, 6), 7),
        (datasets.templates, (100_000, 6), 16),
        (datasets.templates, (20_000, 6), 8),
        (datasets.templates, (20_000, 4), 6),
        (datasets.templates, (20_000, 6), 7),
        (datasets.templates, (20_000, 3), 4),
        (datasets.templates, (20_000, 12), 16),
    ]:
        samples = (sb.ScoreSample(*make(*arguments, seed=seed)) for seed in range(3))
        results = (sb.optimize_partition(one, n_bins=n_bins, criterion=PROFILED) for one in samples)
        gaps = " | ".join(f"{result.certified_gap:.0e}" for result in results)
        print(
            f"| `{make.__name__}({', '.join(f'{a:_}' for a in arguments)})` | {n_bins} | {gaps} |"
        )


def retentions(train, new, n_bins):
    """The profiled retention of four rules, on their training rows and on new ones."""
    tilt = best_tilt(train, n_bins)
    intervals = thresholds(train, tilt, n_bins)
    soft = sb.SoftVoronoiConfig()
    rules = {
        "default": sb.fit_quantizer(train, n_bins=n_bins, criterion=PROFILED).predict_scores,
        "thresholds": lambda sample: intervals.predict_scores(sample.scores @ tilt),
        "soft": sb.fit_quantizer(
            train, n_bins=n_bins, criterion=PROFILED, config=soft
        ).predict_scores,
        "plain D": sb.fit_quantizer(train, n_bins=n_bins).predict_scores,
    }
    return {
        name: [
            sb.profiled_information_report(rows, rule(rows), interest=0, n_bins=n_bins).retention
            for rows in (train, new)
        ]
        for name, rule in rules.items()
    }


def part(table, start, stop):
    return sb.ScoreSample(table[0][start:stop], table[1][start:stop])


def draw_held_out(path):
    table = datasets.templates(440_000, 4)
    new = part(table, 240_000, None)
    runs = [retentions(part(table, at, at + 20_000), new, 6) for at in range(0, 240_000, 20_000)]
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, marker in zip(runs[0], "ox+s", strict=True):
        ax.plot(*np.transpose([run[name] for run in runs]), marker, fillstyle="none", label=name)
    ax.axline((0.9, 0.9), slope=1, color="k", linestyle=":", label="no loss")
    ax.set(xlabel="profiled retention on the training rows", ylabel="on new rows", ylim=(0, 1))
    ax.set_xlim(0.72, 0.96)
    ax.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def print_held_out():
    print("| table | bins | default | thresholds | soft | plain D |")
    for make, n_columns, n_bins in [
        (datasets.gaussian, 3, 8),
        (datasets.templates, 4, 6),
        (datasets.templates, 6, 8),
        (datasets.templates, 6, 16),
    ]:
        table = make(220_000, n_columns)
        found = retentions(part(table, 0, 20_000), part(table, 20_000, None), n_bins)
        cells = " | ".join(f"{new:.4f}" for _, new in found.values())
        print(f"| `{make.__name__}`, {n_columns} columns | {n_bins} | {cells} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build"))
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    print_gaps()
    print_held_out()
    draw_ceiling(folder / "ceiling.png")
    draw_held_out(folder / "held-out.png")
