"""From components, ratios and grids to scores. The users' own functions cost next to nothing."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

import scorebin as sb
from scorebin import ratios

SHAPES = ("1e3x2x2", "1e5x3x8", "1e5x50x64", "1e6x50x64", "1e7x3x8")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    random = np.random.default_rng(47)
    table = random.dirichlet(np.ones(n_columns), n_rows)
    single, weights = table.astype(np.float32), random.uniform(size=n_rows)
    by_name = {f"x{at}": column.copy() for at, column in enumerate(table.T)}
    pairs = np.stack([table, 1 - table], axis=2)
    shares = np.full(n_columns, 1 / n_columns)
    intensity = ratios.IntensityParameterization(shares)
    mixture = ratios.MixtureParameterization(shares)
    classifier = ratios.DensityRatioScore.from_classifier(np.asarray, shares, intensity)
    variations = ratios.CentralLogRatioScore(lambda _: pairs, shares, [1, 1])
    linear = sb.LinearComponentScore([itemgetter(np.s_[:, at]) for at in range(n_columns)], shares)
    events = sb.ObservationSample(table, weights)
    grid = sb.IntegrationSource(
        [[0, 1]] * 3,
        density=itemgetter(np.s_[:, 0]),
        quadrature=sb.GaussLegendreConfig(round(n_rows ** (1 / 3)), 2 * n_rows),
    )
    return {
        "a plain copy, for scale": table.copy,
        "ScoreSample": lambda: sb.ScoreSample(table, weights),
        "ScoreSample, float32": lambda: sb.ScoreSample(single, weights),
        "ScoreSample, columns": lambda: sb.ScoreSample(by_name, weights),
        "ObservationSample": lambda: sb.ObservationSample(table, weights),
        "ObservationSample, float32": lambda: sb.ObservationSample(single),
        "ObservationSample, columns": lambda: sb.ObservationSample(by_name),
        "quadrature on three axes": grid.materialize,
        "scores_from_components": lambda: sb.scores_from_components(table, shares),
        "the same, columns": lambda: sb.scores_from_components(by_name, shares),
        "LinearComponentScore": lambda: linear.score(table),
        "ratios_from_posteriors": lambda: ratios.ratios_from_posteriors(table, shares),
        "IntensityParameterization": lambda: intensity.scores(table),
        "MixtureParameterization": lambda: mixture.scores(table),
        "from_classifier": lambda: classifier.score(table),
        "the same, float32": lambda: classifier.score(single),
        "CentralLogRatioScore": lambda: variations.score(table),
        "ratio_closure_report": lambda: ratios.ratio_closure_report(table),
        "the same, weighted": lambda: ratios.ratio_closure_report(table, weights),
        "fit through a provider": lambda: sb.fit_quantizer(events, provider=linear, n_bins=n_bins),
    }
