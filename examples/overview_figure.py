"""Draw the README's figure: the bins of a peak over two backgrounds, and what they keep."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import scorebin as sq
from scorebin.datasets import signal_background_shape

BUDGETS = [4, 5, 6, 8, 10, 12, 16]
SHOWN = 6


def main():
    problem = signal_background_shape(sizes=(50_000, 100, 50_000))
    train, test = problem.train, problem.test
    x, sample = test.observations[:, 0], sq.ScoreSample(train.scores, train.weights)
    criterion = sq.ProfiledDOptimality(0)
    fits = {k: sq.fit_quantizer(sample, n_bins=k, criterion=criterion) for k in BUDGETS}

    def excess(labels):
        report = sq.profiled_information_report(
            test.scores, labels, weights=test.weights, interest=0
        )
        return 100 * (report.retention**-0.5 - 1)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 2.9), layout="constrained")
    order, labels = np.argsort(x), fits[SHOWN].predict_scores(test.scores)
    for label in range(SHOWN):
        left.fill_between(x[order], test.weights[order], where=labels[order] == label, linewidth=0)
    left.set(xlabel="observable", ylabel="event density", xlim=(0, 1), ylim=(0, None))
    left.set_title(f"{SHOWN} bins for the signal, two backgrounds floating", fontsize=10)

    curves = {
        "equal widths": [excess((x * k).astype(int)) for k in BUDGETS],
        "scorebin": [excess(fits[k].predict_scores(test.scores)) for k in BUDGETS],
    }
    for (name, values), colour in zip(curves.items(), ["grey", "C0"], strict=True):
        right.semilogy(BUDGETS, values, "o-", color=colour, label=name)
    right.set(xlabel="number of bins", ylabel="error above unbinned (%)", xticks=BUDGETS)
    right.yaxis.set_major_formatter("{x:g}")
    right.set_title("The signal's error, on new events", fontsize=10)
    right.legend(frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs" / "images" / "overview.png", dpi=120)


if __name__ == "__main__":
    main()
