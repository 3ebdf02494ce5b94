"""Categories on several observables: their figure on new events, and their CPU time.

python -m benches.categories [CASE ...] [--seeds N]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scorebin import analysis as sa
from scorebin import datasets
from tests.analysis.models import XS, eft_model, model_of, two_signals_model

N_ROWS = 400_000
PARENT = ["mass", "pt", "rapidity", "angle"]
JETS = [f"{name}_{jet}" for jet in "ab" for name in ("pt", "eta", "phi")]


def sigma(binning: sa.Binning, model: sa.Model) -> float:
    return binning.evaluate(model).sigma


def plain_significance(binning: sa.Binning, model: sa.Model) -> float:
    """gato-hep's figure: each signal is background to the other, and the templates are exact."""
    result = binning.evaluate(model)
    total = result.yields.sum(axis=1, keepdims=True)
    signals = result.yields[:, np.isin(result.processes, model.signal)]
    squares = 2 * (total * np.log(total / (total - signals)) - signals).sum(axis=0)
    return float(squares.prod() ** 0.25)


def exact_sigma(binning: sa.Binning, model: sa.Model) -> float:
    """The geometric mean of the couplings' errors, if the templates were exact."""
    fit = binning.evaluate(model).likelihood().fit()
    parts = (fit.grouped_impacts({}, name) for name in ("even", "odd"))
    return float(np.prod([one["total"] ** 2 - one["simulation"] ** 2 for one in parts]) ** 0.25)


def case(
    events: Any, model: Any, figure: Any, on: list[str], n_bins: int = 8, **options: Any
) -> Any:
    return events, model, figure, partial(sa.optimize_binning, on=on, n_bins=n_bins, **options)


_SIGNALS = datasets.two_signals, two_signals_model, plain_significance, ["p1", "p2", "pb"]
_EFT = datasets.eft, eft_model, exact_sigma, ["energy", "phi"]
CASES: dict[str, tuple[Callable[..., Any], ...]] = {
    "analysis": case(datasets.analysis, model_of, sigma, XS),
    "analysis-tree": case(datasets.analysis, model_of, sigma, XS, shape="tree"),
    "analysis-grid": case(datasets.analysis, model_of, sigma, XS, shape="grid"),
    "parent-tree": case(datasets.four_vectors, model_of, sigma, PARENT, shape="tree"),
    "jets": case(datasets.four_vectors, model_of, sigma, JETS),
    "two-signals-5": case(*_SIGNALS, 5, objective="discovery"),
    "two-signals-10": case(*_SIGNALS, 10, objective="discovery"),
    "eft-8": case(*_EFT, 8),
    "eft-12": case(*_EFT, 12),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    print("| Case | Figure on new events | Sigma on them | Quoted | In training | CPU s | Method |")
    print("| --- " * 7 + "|")
    for name in options.cases:
        (events, model, figure, choose), rows = CASES[name], []
        for seed in range(options.seeds):
            table, start = events(N_ROWS, seed), time.process_time()
            binning, seconds = choose(model(table)), time.process_time() - start
            new = model(events(N_ROWS, 100 + seed))
            found = figure(binning, new), sigma(binning, new), binning.sigma, binning.training_sigma
            rows.append((*found, seconds))
        means = " | ".join(f"{one:.4g}" for one in np.mean(rows, axis=0))
        print(f"| {name} | {means} | {binning.method} |", flush=True)


if __name__ == "__main__":
    main()
