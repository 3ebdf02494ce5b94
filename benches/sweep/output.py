"""Showing, saving and copying results."""

import io
import pickle
import tempfile
from collections.abc import Callable
from copy import copy
from pathlib import Path

import scorebin as sb
from scorebin import datasets

SHAPES = ("1e3x1x2", "1e3x3x8", "1e5x1x256", "1e5x3x8", "1e5x8x256", "1e5x50x64", "1e7x3x8")


def drawn(plot: str, *arguments: object, **options: object) -> Callable[[], None]:
    def draw() -> None:
        import matplotlib.pyplot as plt

        from scorebin import plotting

        getattr(plotting, plot)(*arguments, **options).savefig(io.BytesIO())
        plt.close()

    return draw


def reloaded(rule: sb.Quantizer, name: str) -> sb.Quantizer:
    with tempfile.TemporaryDirectory() as folder:
        return sb.Quantizer.load(rule.save(Path(folder, name)))


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    scores, weights = datasets.templates(n_rows, max(n_columns, 2), seed=43)
    sample = sb.ScoreSample(scores[:, :n_columns], weights)
    partition = sb.optimize_partition(sample, n_bins=n_bins)
    fit = sb.fit_quantizer(sample, n_bins=n_bins)
    # A copy of an unread result has none of the reports that an earlier call worked out.
    found: dict[str, Callable[[], object]] = {
        "partition, repr": lambda: repr(copy(partition)),
        "partition, HTML": lambda: copy(partition)._repr_html_(),
        "partition, to_dict": lambda: copy(partition).to_dict(),
        "partition, pickle": lambda: pickle.loads(pickle.dumps(partition)),
        "compile_quantizer": lambda: copy(partition).compile_quantizer(),
        "fit, repr": lambda: repr(copy(fit)),
        "fit, to_dict": lambda: copy(fit).to_dict(),
        "fit, pickle": lambda: pickle.loads(pickle.dumps(fit)),
        "sample, pickle": lambda: pickle.loads(pickle.dumps(sample)),
        "save and load JSON": lambda: reloaded(fit.quantizer, "rule.json"),
        "save and load .sqz": lambda: reloaded(fit.quantizer, "rule.sqz"),
        "plot_information": drawn("plot_information", fit),
        "plot_optimization": drawn("plot_optimization", fit),
        "plot_partition": drawn("plot_partition", partition),
        "plot_partition, one column": drawn("plot_partition", partition, columns=0),
        "plot_summary of a rule": drawn("plot_summary", fit, sample),
    }
    if n_columns > 1:
        criterion = sb.ProfiledDOptimality(0)
        profiled = sb.optimize_partition(sample, n_bins=n_bins, criterion=criterion)
        found |= {
            "profiled partition, HTML": lambda: copy(profiled)._repr_html_(),
            "profiled partition, to_dict": lambda: copy(profiled).to_dict(),
            "profiled partition, plot_summary": drawn("plot_summary", profiled),
        }
    return found
