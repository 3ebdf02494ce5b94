"""Plain D against profiled D_s, for a signal fraction over two floating backgrounds.

Prints what each criterion keeps, how near the ceiling it comes and the interval that a fit then
reports, and draws the study. The problem is from the scorequant project.

    python examples/nuisance_profiled_ds.py [--figure PATH]
"""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

import scorebin as sq
from scorebin.datasets import MixtureProblem, MixtureSample, signal_background_shape
from scorebin.likelihood import ProfileScan, TemplateModel
from scorebin.results import PartitionResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BUDGETS = (3, 4, 5, 6, 8)
SEED = 11


@dataclass(frozen=True)
class LabelingScore:
    """The share of information that labels keep: about all parameters, and about the interest."""

    full_retention: float
    profiled_retention: float


@dataclass(frozen=True)
class IntervalRow:
    """One binning's Asimov interval on the signal fraction."""

    key: str
    label: str
    half_width: float
    fisher_half_width: float
    scan: ProfileScan


@dataclass(frozen=True)
class IntervalStudy:
    """The unbinned fit's interval, and then each binning's."""

    rows: tuple[IntervalRow, ...]


@dataclass(frozen=True)
class BudgetStudy:
    """Three searches with one number of bins, and the log information that none can exceed."""

    plain: PartitionResult
    generic: PartitionResult
    initialized: PartitionResult
    ceiling: float
    tight_ceiling: float


def score_labeling(
    scores: ArrayLike,
    labels: ArrayLike,
    weights: ArrayLike,
    *,
    interest: Sequence[int],
    n_bins: int,
) -> LabelingScore:
    """Judge any labels by both criteria."""
    full = sq.information_report(scores, labels, weights, n_bins=n_bins)
    profiled = sq.profiled_information_report(
        scores, labels, interest=interest, weights=weights, n_bins=n_bins
    )
    return LabelingScore(full.geometric_mean_retention, profiled.geometric_mean_retention)


def unbinned_profiled_information(
    scores: ArrayLike, weights: ArrayLike, *, interest: Sequence[int]
) -> float:
    """The determinant of the unbinned information about the interest, nuisances profiled."""
    covariance = np.linalg.inv(sq.fisher_information(scores, weights))
    return float(1 / np.linalg.det(covariance[np.ix_(interest, interest)]))


def interval_runs(observations: ArrayLike, labels: ArrayLike) -> int:
    """The number of intervals of the observable that it takes to describe the bins."""
    in_order = np.asarray(labels)[np.argsort(np.ravel(observations))]
    return 1 + int(np.count_nonzero(np.diff(in_order)))


def partition_agreement(first: ArrayLike, second: ArrayLike, n_bins: int) -> float:
    """The adjusted Rand index: 1 if the same rows share bins, about 0 for unrelated labels."""
    table = np.zeros((n_bins, n_bins))
    np.add.at(table, (np.asarray(first), np.asarray(second)), 1)
    both, in_first, in_second, total = (
        np.sum(counts * (counts - 1) / 2)
        for counts in (table, table.sum(axis=1), table.sum(axis=0), table.sum())
    )
    by_chance = in_first * in_second / total
    most = (in_first + in_second) / 2
    return 1.0 if most == by_chance else float((both - by_chance) / (most - by_chance))


def interval_study(
    problem: MixtureProblem, labelings: Mapping[str, tuple[str, ArrayLike]], *, n_bins: int
) -> IntervalStudy:
    """Fit the training rows' Asimov data unbinned, and with each ``key: (title, labels)``."""
    train, fraction, rows = problem.train, problem.interest[0], []
    for key, (title, labels) in {"unbinned": ("Unbinned", None), **labelings}.items():
        fit = TemplateModel.from_scores(
            train.scores, labels, train.weights, coefficients=problem.coefficients, n_bins=n_bins
        ).fit()
        interval = fit.interval(fraction)
        widths = interval.half_width, interval.fisher_half_width
        rows.append(IntervalRow(key, title, *widths, fit.scan(fraction)))
    return IntervalStudy(tuple(rows))


def budget_study(problem: MixtureProblem, n_bins: int) -> BudgetStudy:
    """Search under both criteria, the profiled one from random seeds and from the ceiling."""
    sample = sq.ScoreSample(problem.train.scores, problem.train.weights)
    profiled = sq.ProfiledDOptimality(problem.interest)
    bound, tight = (
        sq.efficient_score_bound(sample, interest=problem.interest, n_bins=n_bins, tighten=tighten)
        for tighten in (False, True)
    )
    options: dict[str, Any] = {"n_bins": n_bins, "config": sq.DExchangeConfig(seed=SEED)}
    return BudgetStudy(
        sq.optimize_partition(sample, criterion=sq.DOptimality(), **options),
        sq.optimize_partition(sample, criterion=profiled, **options),
        sq.optimize_partition(sample, criterion=profiled, initial_labels=bound.labels, **options),
        bound.upper_bound,
        tight.upper_bound,
    )


def retention_table(problem: MixtureProblem, study: BudgetStudy) -> dict[str, LabelingScore]:
    """What the partitions keep of their own rows, and what rules keep of new ones."""
    train, test, n_bins = problem.train, problem.test, problem.n_bins
    source = sq.ScoreSample(train.scores, train.weights)
    profiled = sq.ProfiledDOptimality(problem.interest)
    soft = sq.SoftVoronoiConfig(seed=SEED)
    rules = {
        "Plain D, compiled rule": study.plain.compile_quantizer(),
        "Profiled, soft rule": sq.fit_quantizer(
            source, n_bins=n_bins, criterion=profiled, config=soft
        ).quantizer,
        "Profiled, default rule": sq.fit_quantizer(
            source, n_bins=n_bins, criterion=profiled
        ).quantizer,
    }
    return {
        "Plain D": judge(problem, train, study.plain.labels),
        "Profiled, generic seeding": judge(problem, train, study.generic.labels),
        "Profiled, from the ceiling": judge(problem, train, study.initialized.labels),
    } | {
        f"{name} (held out)": judge(problem, test, rule.predict_scores(test.scores))
        for name, rule in rules.items()
    }


def judge(problem: MixtureProblem, sample: MixtureSample, labels: ArrayLike) -> LabelingScore:
    n_bins = max(problem.n_bins, int(np.max(labels)) + 1)
    return score_labeling(
        sample.scores, labels, sample.weights, interest=problem.interest, n_bins=n_bins
    )


def ceiling_table(
    problem: MixtureProblem, studies: Mapping[int, BudgetStudy]
) -> dict[int, list[float]]:
    """Profiled retention of the three searches, and then of the two ceilings."""
    train = problem.train
    unbinned = unbinned_profiled_information(train.scores, train.weights, interest=problem.interest)
    return {
        n_bins: [
            judge(problem, train, study.plain.labels).profiled_retention,
            study.generic.retention,
            study.initialized.retention,
            *(np.exp([study.ceiling, study.tight_ceiling]) / unbinned),
        ]
        for n_bins, study in studies.items()
    }


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print(f"\n{title}")
    for line in cells:
        print("  " + "  ".join(map(str.ljust, line, widths)).rstrip())


def print_study(
    problem: MixtureProblem, studies: Mapping[int, BudgetStudy], intervals: IntervalStudy
) -> None:
    n_bins, main = problem.n_bins, studies[problem.n_bins]
    print_table(
        f"Information kept by {n_bins} bins",
        ["Labels", "All three parameters", "The fraction alone"],
        (
            [name, f"{score.full_retention:.5f}", f"{score.profiled_retention:.5f}"]
            for name, score in retention_table(problem, main).items()
        ),
    )
    pair = main.plain.labels, main.initialized.labels
    runs = [interval_runs(problem.train.observations, labels) for labels in pair]
    print(f"  Adjusted Rand index of the two partitions: {partition_agreement(*pair, n_bins):.3f}")
    print(f"  Intervals of x: {runs[0]} for plain D, {runs[1]} for profiled")
    print_table(
        "Information kept about the fraction, against the ceiling",
        ["Bins", "Plain D", "Generic seeding", "From the ceiling", "Ceiling", "Tight ceiling"],
        (
            [bins, *(f"{x:.5f}" for x in row)]
            for bins, row in ceiling_table(problem, studies).items()
        ),
    )
    print_table(
        "Gap to the ceiling in nats, and rows moved",
        [
            "Bins",
            "Gap, generic",
            "Gap, from the ceiling",
            "Moves, generic",
            "Moves, from the ceiling",
        ],
        (
            [
                bins,
                *(
                    f"{study.ceiling - run.objective:.6f}"
                    for run in (study.generic, study.initialized)
                ),
                study.generic.accepted_moves,
                study.initialized.accepted_moves,
            ]
            for bins, study in studies.items()
        ),
    )
    unbinned = intervals.rows[0].half_width
    print_table(
        "The 68% interval on the fraction",
        ["Binning", "Half-width", "Fisher half-width", "Excess over unbinned"],
        (
            [
                row.label,
                f"{row.half_width:.7f}",
                f"{row.fisher_half_width:.7f}",
                f"{row.half_width / unbinned - 1:.2%}",
            ]
            for row in intervals.rows
        ),
    )


def draw_study(
    problem: MixtureProblem, studies: Mapping[int, BudgetStudy], intervals: IntervalStudy
) -> "Figure":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 7.5), layout="constrained")
    (plain, profiled), (ceiling, scans) = figure.subplots(2, 2)
    train, main = problem.train, studies[problem.n_bins]
    order = np.argsort(train.observations[:, 0])
    x, density = train.observations[order, 0], train.weights[order]
    for ax, name, result in (
        (plain, "Plain D", main.plain),
        (profiled, "Profiled $D_s$", main.initialized),
    ):
        # Colours follow the signal's share of each bin, so that they mean the same in both panels.
        for rank, label in enumerate(np.argsort(result.cell_score_means[:, 0])):
            inside = result.labels[order] == label
            ax.fill_between(
                x, density, where=inside, color=f"C{rank}", linewidth=0, label=f"bin {rank}"
            )
        ax.plot(x, density, color="black", linewidth=1)
        ax.set(
            title=f"{name}: {problem.n_bins} bins",
            xlabel="x",
            ylabel="density",
            xlim=(0, 1),
            ylim=(0, None),
        )
        ax.legend()

    lost = 1 - np.array(list(ceiling_table(problem, studies).values()))
    styles = {
        "plain D": "C0o-",
        "profiled, generic seeding": "C4s:",
        "profiled, from the ceiling": "C3o-",
        "ceiling": "k--",
    }
    for column, (name, style) in enumerate(styles.items()):
        ceiling.semilogy(list(studies), lost[:, column], style, label=name)
    ceiling.set(
        title="No labels can get below the ceiling's line", xlabel="bins", xticks=list(studies)
    )
    ceiling.set_ylabel("share of the fraction's information lost")
    ceiling.set_yticks([0.005, 0.01, 0.02, 0.05], ["0.5%", "1%", "2%", "5%"])
    ceiling.minorticks_off()
    ceiling.legend()

    end = scans.inset_axes((0.33, 0.35, 0.34, 0.32))
    centre, width = problem.coefficients[0], intervals.rows[0].half_width
    for row, style in zip(intervals.rows, ("k--", "C0-", "C3-"), strict=True):
        scans.plot(
            row.scan.values, row.scan.deviance, style, label=f"{row.label}: ±{row.half_width:.5f}"
        )
        end.plot(row.scan.values, row.scan.deviance, style)
    for ax in (scans, end):
        ax.axhline(1, color="0.7", linewidth=0.8)
    end.set(
        xlim=(centre + 0.97 * width, centre + 1.07 * width), ylim=(0.93, 1.07), xticks=[], yticks=[]
    )
    scans.indicate_inset_zoom(end)
    scans.set(
        title="Profile scans", xlabel="signal fraction", ylabel=r"$-2\,\Delta \ln L$", ylim=(0, 6)
    )
    scans.legend(loc="upper center")
    return figure


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--figure", type=Path, default=Path("build/nuisance_profiled_ds.png"))
    path = parser.parse_args(arguments).figure

    problem = signal_background_shape()
    studies = {n_bins: budget_study(problem, n_bins) for n_bins in BUDGETS}
    chosen = studies[problem.n_bins]
    labelings = {
        "d": ("Plain D", chosen.plain.labels),
        "ds": ("Profiled", chosen.initialized.labels),
    }
    intervals = interval_study(problem, labelings, n_bins=problem.n_bins)
    print_study(problem, studies, intervals)
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_study(problem, studies, intervals).savefig(path, dpi=100)
    print(f"\nThe figure is in {path}")


if __name__ == "__main__":
    main()
