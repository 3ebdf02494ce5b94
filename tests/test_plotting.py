"""What the plots draw, and where."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import scorebin as sq
from scorebin import plotting
from scorebin.information import efficient_scores

S = np.random.default_rng(0).normal(size=(200, 6)) @ np.tri(6)


@pytest.fixture(autouse=True)
def _close_figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("n_columns", [1, 2, 6])
def test_summaries_of_partitions_and_rules(n_columns):
    scores = S[:, :n_columns]
    partition = sq.optimize_partition(scores, n_bins=12)
    rule = sq.fit_quantizer(scores, n_bins=7)
    for result, table, n_panels in [
        (partition, None, 4),
        (rule, scores, 4),
        (rule.quantizer, scores, 3),
    ]:
        axes = plotting.plot_summary(result, table).axes
        assert len(axes) == n_panels
        heights = [bar.get_height() for bar in axes[2].patches]
        labels = rule.labels if table is not None else partition.labels
        assert np.allclose(heights, np.bincount(labels) / 200)


def test_points_are_coloured_by_their_bin():
    result = sq.optimize_partition(S, n_bins=7)
    points = plotting.plot_partition(result, columns=(4, 1)).axes[0].collections[0]
    order = np.argsort(points.get_offsets()[:, 0])
    rows = np.argsort(S[:, 4])
    assert np.array_equal(points.get_offsets()[order], S[rows][:, [4, 1]])
    colours = map(tuple, points.get_facecolors()[order])
    assert len(set(zip(colours, result.labels[rows], strict=True))) == 7


@pytest.mark.parametrize("whiten", [True, False])
def test_a_profiled_rule_is_shown_along_its_efficient_score(whiten):
    config = sq.SoftVoronoiConfig(whiten=whiten, max_iter=5)
    rule = sq.fit_quantizer(S, n_bins=8, criterion=sq.ProfiledDOptimality(2), config=config)
    shown = plotting.plot_partition(rule, S).axes[0].collections[0].get_offsets()[:, 0]
    assert np.allclose(np.sort(shown), np.sort(efficient_scores(S, interest=2)[:, 0]))


def test_the_histogram_stacks_each_bins_weight():
    weights = np.r_[0, np.random.default_rng(1).uniform(size=199)]
    scores = np.r_[[[1e9, 0]], S[1:, :2]]
    result = sq.optimize_partition(scores, weights=weights, n_bins=5)
    boxes = plotting.plot_partition(result, columns=0).axes[0].collections[0]
    heights, edges = np.histogram(scores[1:, 0], 120, weights=weights[1:] / weights.sum())
    tops, shares = np.zeros(120), {}
    for path, colour in zip(boxes.get_paths(), map(tuple, boxes.get_facecolors()), strict=True):
        box = path.get_extents()
        bar = np.searchsorted(edges, box.intervalx.mean()) - 1
        assert box.y0 == pytest.approx(tops[bar])
        tops[bar], shares[colour] = box.y1, shares.get(colour, 0) + box.height
    assert np.allclose(tops, heights)
    assert np.allclose(list(shares.values()), result.cell_weights / weights.sum())


def test_a_summary_keeps_the_rank_of_the_fit():
    scores = np.c_[S[:, :2], S[:, :2].sum(axis=1)].round(6)
    fit = sq.fit_quantizer(scores, n_bins=5, config=sq.DExchangeConfig(rank_rtol=1e-10))
    mean = plotting.plot_summary(fit.quantizer, scores).axes[1].lines[0].get_ydata()[0]
    assert mean == pytest.approx(fit.retention)


def test_a_rare_bin_survives_thinning():
    scores = np.random.default_rng(0).normal(size=(100_000, 2))
    scores[:3] += 1000
    points = plotting.plot_partition(sq.optimize_partition(scores, n_bins=3), columns=[0, 1])
    shown = points.axes[0].collections[0].get_offsets()
    assert len(shown) < 25_000
    assert (shown[:, 0] > 500).sum() == 3


def test_plots_go_on_the_callers_axes():
    rule = sq.fit_quantizer(
        S, validation=S[::2], n_bins=8, config=sq.SoftVoronoiConfig(max_iter=30)
    )
    figure, axes = plt.subplots(2, 3)
    assert plotting.plot_optimization(rule.trace, ax=axes[0]) is figure
    assert plotting.plot_information(rule.train_report, ax=axes[1, 0]) is figure
    assert plotting.plot_partition(rule, S, ax=axes[1, 1]) is figure
    assert [ax.has_data() for ax in axes.flat] == [True] * 5 + [False]
    assert np.array_equal(axes[0, 0].lines[0].get_ydata(), rule.trace.objective)
    assert plt.get_fignums() == [figure.number]
    with pytest.raises(sq.ContractError, match="6 axes"):
        plotting.plot_information(rule, ax=axes)


def test_names_are_not_read_as_formulas():
    result = sq.optimize_partition({r"$\oops{$": S[:, 0], "b": S[:, 1]}, n_bins=3)
    figure = plotting.plot_partition(result, columns=r"$\oops{$")
    figure.savefig(io.BytesIO(), format="svg")
    assert figure.axes[0].get_xlabel() == r"score of $\oops{$"


def test_a_partition_is_not_shown_on_other_rows():
    with pytest.raises(sq.ContractError, match="only its own rows"):
        plotting.plot_partition(sq.optimize_partition(S, n_bins=7), S[::-1])
