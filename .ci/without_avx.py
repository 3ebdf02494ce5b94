"""Call each kind of vectorised kernel, on a CPU that must have no AVX."""

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

import scorebin as sq
from scorebin import analysis as sa
from scorebin import datasets
from scorebin.decorrelation import distance_correlation

assert not __cpu_features__["AVX"], "the emulated CPU has AVX"

scores, weights = datasets.peak(3000)
for options in (
    {},
    {"criterion": sq.ProfiledDOptimality(0)},
    {"config": sq.KMeansConfig()},
    {"config": sq.SoftVoronoiConfig(max_iter=20)},
):
    fit = sq.fit_quantizer(sq.ScoreSample(scores, weights), n_bins=6, **options)
    assert fit.retention > 0.9, fit
assert sq.efficient_score_bound(scores, weights=weights, interest=0, n_bins=6).retention > 0.9
assert np.isclose(distance_correlation(weights, weights), 1)
model = sa.Model(datasets.analysis(4000), process="process", weight="weight", signal="signal")
assert np.isfinite(sa.optimize_binning(model, ["x0", "x1"], 4, folds=None).sigma)
