"""What the studies share: their command line, and tables over training seeds."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from scorebin.audit import ClassifierAudit, Finding, Verdict, plot_roc

EFFICIENCIES = (0.5, 0.3, 0.1)
Runs = Mapping[str, Sequence[ClassifierAudit]]


def command_line(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=6, help="the number of trainings of each kind")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--output", type=Path, default=Path("build/studies"))
    return parser.parse_args()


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
    ratio = f"{shift / apparent:.2f}" if np.isfinite([shift, apparent]).all() else "no events"
    return [*cells, ratio, " / ".join(str(verdicts[verdict]) for verdict in Verdict)]


def markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    header = [cell[0].upper() + cell[1:] for cell in header]
    lines = ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"### {title}", "", *lines, ""])


def classifier_tables(runs: Runs, samples: Mapping[str, str]) -> list[str]:
    """One table for each efficiency. ``samples`` maps column titles to sample names."""
    header = ["classifier", *samples, "change, %", "apparent, %", "shift, %", "ratio", "verdicts"]

    def row(method: str, at: int) -> list[str]:
        findings, plain = ([each.findings[at] for each in runs[key]] for key in (method, "nominal"))
        # Runs of one seed share their test events, so much of the noise cancels in a difference.
        changes = (100 * (a.apparent - b.apparent) for a, b in zip(findings, plain, strict=True))
        style = ".0f" if runs["nominal"][0].rejections["nominal"][at] > 100 else ".1f"
        return [
            method,
            *(
                spread((audit.rejections[name][at] for audit in runs[method]), style)
                for name in samples.values()
            ),
            "" if method == "nominal" else spread(changes, f"+{style}"),
            *finding_cells(findings, 100, style),
        ]

    return [
        markdown(f"At {efficiency:.0%} efficiency", header, (row(method, at) for method in runs))
        for at, efficiency in enumerate(EFFICIENCIES)
    ]


def publish(output: Path, study: str, nominal: str, tables: Sequence[str], runs: Runs) -> None:
    """Print the tables, and save them with the first seed's ROC figures."""
    output.mkdir(parents=True, exist_ok=True)
    text = "\n".join(tables)
    (output / f"{study}.md").write_text(text, "utf-8")
    for suffix, method in (("", "adversary"), ("-control", "adversary, λ = 0")):
        figure = plot_roc(
            {name: runs[name][0] for name in ("nominal", method)},
            efficiency_range=(0.08, 0.7),
            nominal_label=nominal,
        )
        figure.savefig(output / f"{study}{suffix}.png", dpi=90)
    print(text, f"The tables and figures are in {output}.", sep="\n")
