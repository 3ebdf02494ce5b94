"""The audit of an analysis: some of its own variations are injected, and left out of its fit."""

import math
from typing import Any

import numpy as np

from scorebin._base.progress import counted
from scorebin._base.settings import as_integer
from scorebin.analysis import Binning
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._model.shift_estimates import OPTIONS
from scorebin.analysis._model.systematics import as_names
from scorebin.audit._findings import Finding
from scorebin.likelihood import Likelihood, LikelihoodFit


def held_out_findings(
    binning: Binning,
    model: Any,
    held_out: Any,
    truth: float,
    level: float,
    n_replicas: int,
    seed: int,
) -> tuple[list[Finding], float, float]:
    """The findings, and the half-width of the interval with the quoted nuisances and without."""
    templates = binning._source(model)._tally(binning.rules).templates
    likelihood, strength = Likelihood(templates), templates.interests[0]
    priors = {
        one.name: one.constraint
        for one in templates.parameters
        if one.constraint and not one.is_fixed
    }
    sources = [name for name in priors if name not in templates.doubts]
    names = sources if held_out is None else as_names(held_out, "held_out")
    check_known(names, sources, "held_out", "constrained nuisance")
    random = np.random.default_rng(as_integer(seed, "seed", 0, 2**63 - 1))
    pulls = np.append(0, random.normal(size=as_integer(n_replicas, "n_bootstrap", 100, 10_000)))

    def fitted(moved: dict[str, float], without: Any) -> LikelihoodFit:
        # What is unknown of a variation leaves the fit with it.
        doubts = [
            name
            for name, own in templates.doubts.items()
            if sum(own.get(n, 0) for n in without) > 0.5
        ]
        fixed: dict[Any, float] = {name: priors[name].centre for name in (*without, *doubts)}
        counts = likelihood.yields({strength: truth, **moved}).clip(0)  # type: ignore[dict-item]
        return likelihood.fit(counts, fixed=fixed, bounds={strength: (None, None)})

    findings = []
    for name in counted(names):
        without = [name] if held_out is None else names
        parts = (
            own.get(name, 0)
            * (fitted({doubt: OPTIONS.caution**-0.5}, without).estimates[0] - truth) ** 2
            for doubt, own in templates.doubts.items()
        )
        error, (centre, width, is_poisson) = math.sqrt(sum(parts)), priors[name]
        for side, sign in (("down", -1), ("up", 1)):
            moved = centre + sign * width * (math.sqrt(centre) if is_poisson else 1)
            interval = fitted({name: moved}, without).interval(0)
            bias = interval.estimate - truth
            reach = abs((interval.lower if bias > 0 else interval.upper) - interval.estimate)
            findings.append(
                Finding.of(
                    f"{name} {side}", None, bias + error * pulls, reach + 0 * pulls, math.inf, level
                )
            )
    widths = (
        fitted({}, without).interval(0).half_width
        for without in (() if held_out is None else names, sources)
    )
    return findings, next(widths), next(widths)
