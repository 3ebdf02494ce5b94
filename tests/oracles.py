"""Slow, plain definitions that the fast code is tested against."""

import itertools
from fractions import Fraction

import numpy as np


def binned_information(scores, weights, labels, prior=0):
    information = np.zeros((scores.shape[1],) * 2) + (0 if prior is None else prior)
    for label in np.unique(labels):
        rows = labels == label
        total = weights[rows] @ scores[rows]
        information += np.outer(total, total) / weights[rows].sum()
    return information


def objective(scores, weights, labels, interest=(), prior=None):
    """The absolute log determinant of the (profiled) binned information."""
    information = binned_information(scores, weights, labels, prior)
    if np.linalg.cond(information) > 1e12:
        return -np.inf
    value = np.linalg.slogdet(information)[1]
    if interest:
        nuisance = [at for at in range(len(information)) if at not in interest]
        value -= np.linalg.slogdet(information[np.ix_(nuisance, nuisance)])[1]
    return value


def best_single_move(scores, weights, labels, interest=(), prior=None):
    """The largest gain of any move that empties no bin, by trying them all."""
    before, gains = objective(scores, weights, labels, interest, prior), []
    for row, to in itertools.product(range(len(labels)), range(labels.max() + 1)):
        if to != labels[row] and (labels == labels[row]).sum() > 1:
            moved = labels.copy()
            moved[row] = to
            gains.append((objective(scores, weights, moved, interest, prior) - before, row, to))
    return max(gains)


def all_labellings(n_rows, n_bins):
    """Every partition into exactly ``n_bins`` bins, once."""

    def extend(labels, used):
        if len(labels) == n_rows:
            if used == n_bins:
                yield np.array(labels)
            return
        for label in range(min(used + 1, n_bins)):
            yield from extend([*labels, label], max(used, label + 1))

    return extend([], 0)


def exact_squared_error(values, weights, labels):
    error = Fraction(0)
    for label in set(labels):
        rows = zip(values, weights, labels, strict=True)
        pairs = [(Fraction(x), Fraction(w)) for x, w, own in rows if own == label]
        mean = sum(x * w for x, w in pairs) / sum(w for _, w in pairs)
        error += sum(w * (x - mean) ** 2 for x, w in pairs)
    return error


def least_squared_error(values, weights, n_bins):
    """The best interval partition's squared error, by brute force in exact fractions."""
    cuts = itertools.combinations(np.unique(values)[1:], n_bins - 1)
    return min(
        exact_squared_error(values, weights, np.searchsorted(edges, values, side="right").tolist())
        for edges in cuts
    )
