"""A look at a binned model as it is."""

from dataclasses import dataclass, replace
from typing import Any

from scorebin._base.progress import shows_progress
from scorebin._base.value import Tabular
from scorebin.analysis._evaluation import evaluate
from scorebin.analysis._model.binned import BinnedModel, as_source
from scorebin.analysis._search.limits import DEFAULT_LIMITS
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False)
class Inspection(Tabular):
    """The result of `inspect`.

    Attributes
    ----------
    channels
        The number of bins of each.
    expected
        For each strength or hypothesis, its ``"sigma"``, ``"limit"`` and ``"significance"``.
    observed
        Its ``"estimate"``, ``"limit"`` and ``"significance"`` from the data, if asked for.
    broken_limits
        The bins that break each of the default `BinLimits`, and that have a negative process.
    notes
        The systematics that were smoothed, clipped or pruned, or move the same way on both sides.
    """

    channels: dict[str, int]
    n_parameters: int
    expected: dict[str, dict[str, float]]
    observed: dict[str, dict[str, float]] | None
    broken_limits: dict[str, tuple[int, ...]]
    notes: dict[str, tuple[str, ...]]

    def _cells(self) -> list[list[str]]:
        cells = [["bins", f"{sum(self.channels.values())} in {len(self.channels)} channel(s)"]]
        cells += [["parameters", str(self.n_parameters)]]
        for kind, figures in (("expected", self.expected), ("observed", self.observed or {})):
            for name, own in figures.items():
                cells += [
                    [f"{kind} {title} of {name}", f"{value:.4g}"] for title, value in own.items()
                ]
        cells += [
            [f"bins against {title}", _few(bins)] for title, bins in self.broken_limits.items()
        ]
        return cells + [[what, _few(names)] for what, names in self.notes.items()]


def _few(items: tuple[Any, ...]) -> str:
    return ", ".join(map(str, items[:8])) + f" and {len(items) - 8} more" * (len(items) > 8)


@shows_progress
def inspect(model: Any, *, unblind: bool = False) -> Inspection:
    """Check the templates of a `BinnedModel` or a workspace, and give its expected results.

    The observed counts are read only with ``unblind``.
    """
    if not isinstance(source := as_source(model), BinnedModel):
        raise ContractError("events have no bins yet: use binning.evaluate(model)")
    rules = source._own_rules()
    result = evaluate(source, rules, replace(DEFAULT_LIMITS, non_negative=True), ())
    figures = {
        "sigma": result.sigmas,
        "limit": result.expected_limits,
        "significance": result.significances,
    }
    expected = {
        name: {title: own[name] for title, own in figures.items()} for name in result.sigmas
    }
    observed = {}
    for at, name in enumerate(expected if unblind else ()):
        likelihood = (source.hypothesis(name) if source.hypotheses else source).likelihood()
        counts, place = likelihood.observed, 0 if source.hypotheses else at
        observed[name] = {
            "estimate": float(likelihood.fit(counts).estimates[place]),
            "limit": likelihood.upper_limit(counts, place).observed or 0.0,
            "significance": likelihood.significance(counts, place),
        }
    channels = {name: rule.n_bins for name, rule in rules.items()}
    return Inspection(
        channels,
        len(source.parameters),
        expected,
        observed or None,
        result.broken_limits,
        result._noted(),
    )
