"""What the studies share: their command line, and tables over training seeds."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from scorebin.audit import ClassifierAudit, Finding, Verdict

EFFICIENCIES = (0.5, 0.3, 0.1)
Runs = Mapping[str, Sequence[ClassifierAudit]]


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=5, help="the number of trainings of each kind")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--output", type=Path, default=Path("build/studies"))
    return parser


def spread(values: Iterable[float], style: str) -> str:
    """The mean and the standard deviation over seeds."""
    numbers = np.array(list(values))
    if not np.isfinite(numbers).all():
        return "no events"
    deviation = f" ± {numbers.std(ddof=1):{style.lstrip('+')}}" if len(numbers) > 1 else ""
    return f"{numbers.mean():{style}}{deviation}"


def finding_cells(findings: Sequence[Finding], scale: float, style: str) -> list[str]:
    """The apparent uncertainty, the shift and their ratio, then the count of each verdict."""
    cells = []
    for name, factor, form in (("apparent", scale, style), ("shift", scale, f"+{style}")):
        values = spread((factor * getattr(each, name) for each in findings), form)
        error = factor * np.median([getattr(each, f"{name}_error") for each in findings])
        cells.append(f"{values} [{error:{style}}]")
    # A mean of ratios would be ruled by the seed whose apparent uncertainty is nearest zero.
    shift, apparent = np.abs(np.array([(each.shift, each.apparent) for each in findings])).sum(
        axis=0
    )
    verdicts = Counter(each.verdict for each in findings)
    ratio = f"{shift / apparent:.2f}" if np.isfinite(shift) and 1e-9 < apparent < np.inf else ""
    return [*cells, ratio, " / ".join(str(verdicts[verdict]) for verdict in Verdict)]


def markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    header = [cell[0].upper() + cell[1:] for cell in header]
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {title}", "", *lines, ""])


def classifier_tables(runs: Runs, samples: Mapping[str, str]) -> list[str]:
    """One table for each efficiency. ``samples`` maps column titles to sample names."""
    header = ["classifier", *samples, "apparent, %", "shift, %", "ratio", "verdicts"]

    def row(method: str, at: int) -> list[str]:
        style = ".0f" if runs["nominal"][0].rejections["nominal"][at] > 100 else ".1f"
        return [
            method,
            *(
                spread((audit.rejections[name][at] for audit in runs[method]), style)
                for name in samples.values()
            ),
            *finding_cells([each.findings[at] for each in runs[method]], 100, ".1f"),
        ]

    return [
        markdown(f"At {efficiency:.0%} efficiency", header, (row(method, at) for method in runs))
        for at, efficiency in enumerate(EFFICIENCIES)
    ]


def draw_seeds(
    ax: Axes, places: ArrayLike, values: ArrayLike, errors: ArrayLike | None, style: str, label: str
) -> None:
    """In percent, a dot for each seed (columns), and their mean with one run's typical error."""
    percent = 100 * np.asarray(values)
    bars = None if errors is None else 100 * np.median(np.asarray(errors), axis=1)
    ax.plot(np.asarray(places), percent, f"{style[:2]}.", alpha=0.3)
    ax.errorbar(places, percent.mean(axis=1), bars, fmt=style, capsize=3, label=label)


def draw_coverage(
    ax: Axes, runs: Runs, methods: Sequence[str], at: int, names: tuple[str, str], line: str
) -> None:
    """The sizes of the quoted uncertainty and of the held-out shift, at one of `EFFICIENCIES`."""
    for offset, field, style, label in (
        (-0.06, "apparent", "C2o", f"{names[0]}: the quoted uncertainty"),
        (0.06, "shift", "C4s", f"{names[1]}: held out"),
    ):
        values, errors = (
            np.abs([[getattr(run.findings[at], name) for run in runs[key]] for key in methods])
            for name in (field, f"{field}_error")
        )
        draw_seeds(ax, np.arange(len(methods)) + offset, values, errors, style + line, label)


def publish(output: Path, study: str, tables: Sequence[str], figure: Figure) -> None:
    """Print the tables, and save them with the figure."""
    output.mkdir(parents=True, exist_ok=True)
    text = "\n".join(tables)
    (output / f"{study}.md").write_text(text, "utf-8")
    figure.savefig(output / f"{study}.png", dpi=110)
    print(text, f"The tables and the figure are in {output}.", sep="\n")
