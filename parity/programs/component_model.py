"""A program written for scorequant: from a component model to a saved rule and a plot."""

import json
from pathlib import Path

import numpy as np
import scorequant as sq
from scorequant.plotting import plot_information, plot_optimization, plot_summary

execution = sq.ExecutionConfig(backend="numpy", precision="float64")
model = sq.LinearComponentScore(
    {
        "signal": lambda x: np.exp(-0.5 * ((x[:, 0] - 0.5) / 0.1) ** 2),
        "falling": lambda x: np.exp(-3 * x[:, 0]),
        "flat": lambda x: np.ones(len(x)),
    },
    {"signal": 0.5, "falling": 2.0, "flat": 0.25},
    variables=("mass",),
)
grid = sq.IntegrationSource(
    [[0.0, 1.0]],
    density=lambda x: np.asarray(model.evaluate_components(x)) @ np.array(model.coefficients),
    quadrature=sq.GaussLegendreConfig(order=24),
)
masses = np.random.default_rng(0).uniform(size=(500, 1))
held_out = sq.ObservationSample(masses, grid.density(masses))
result = sq.fit_quantizer(
    grid,
    provider=model,
    validation=held_out,
    n_bins=4,
    config=sq.DExchangeConfig(seed=3, solver_restarts=8),
    diagnostics="full",
    execution=execution,
)
print(result.report())
Path("result.json").write_text(json.dumps(result.to_dict(), allow_nan=False))

result.quantizer.save("rules/mass")
rule = sq.Quantizer.load("rules/mass.sqz")
scores = model.score(masses)
labels = rule.predict_scores(scores)
for figure in (
    plot_information(result.validation_report),
    plot_optimization(result.trace),
    plot_summary(result, scores, held_out.weights),
):
    figure.savefig("figure.png", dpi=20)

sample = sq.ScoreSample(scores, held_out.weights, schema=model.schema, provenance=model.provenance)
bound = sq.efficient_score_bound(
    scores, interest=model.schema.select("signal"), weights=held_out.weights, n_bins=4
)
profiled = sq.optimize_partition(
    sample,
    n_bins=4,
    criterion=sq.ProfiledDOptimality(("signal",)),
    initial_labels=bound.labels,
    execution=execution,
)
try:
    profiled.compile_quantizer()
except sq.RefusalError as error:
    refusal = error.counterexample

findings = {
    "source": result.source_kind,
    "kind": rule.information_kind,
    "training": result.report().geometric_mean_retention,
    "validation": result.validation_report.retained_eigenvalues,
    "evaluated": rule.evaluate_scores(scores, held_out.weights).logdet_retention,
    "counts": np.sort(np.bincount(labels)),
    "ceiling": bound.upper_bound,
    "is_close": bool(0 <= bound.gap_to(profiled) < 0.01),
    "roles": profiled.profiled_report.describe(),
    "refusal": refusal,
}
