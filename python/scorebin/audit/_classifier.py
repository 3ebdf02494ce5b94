"""The audit of a classifier: its rejection at fixed signal efficiency."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_number
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.audit._bootstrap import resamplers
from scorebin.audit._findings import Finding, Verdict, error, table, worst
from scorebin.audit._roc import Ranking, Roc
from scorebin.audit._sample import NOMINAL, AuditPlan, Sample, Variations
from scorebin.audit._sculpting import Sculpting, as_efficiencies, sculpting
from scorebin.errors import ContractError

CURVE_EFFICIENCIES = np.linspace(0.01, 0.99, 197)


@dataclass(frozen=True, repr=False, eq=False)
class ClassifierAudit(Value):
    """The result of `audit_classifier`. Printing it gives a table of the findings.

    Attributes
    ----------
    findings
        One for each held-out sample and efficiency.
    efficiencies
        The signal efficiencies of the working points.
    rejections, rejection_errors
        By sample name, the inverse background efficiency at each working point; infinite where no
        background passes. Members of a sequence are named ``"scale[0]"``, ``"scale[1]"``, ...
    shift_errors
        By sample name, the error of the rejection's relative difference from the nominal one.
    sources
        For each quoted source, the names of its samples.
    curve_efficiencies, curves
        A fine grid of efficiencies and, by sample name, the rejections on it.
    sculpting
        That of the nominal sample at the working points, if a nuisance was given.
    """

    findings: tuple[Finding, ...]
    efficiencies: Floats
    rejections: dict[str, Floats]
    rejection_errors: dict[str, Floats]
    shift_errors: dict[str, Floats]
    sources: dict[str, tuple[str, ...]]
    curve_efficiencies: Floats
    curves: dict[str, Floats]
    sculpting: Sculpting | None = None

    _derived: ClassVar[tuple[str, ...]] = ("verdict",)

    @property
    def verdict(self) -> Verdict:
        """The worst verdict among the findings."""
        return worst(self.findings)

    def __str__(self) -> str:
        return table(self.findings, "shift") + (f"\n\n{self.sculpting}" if self.sculpting else "")

    def _summary(self) -> dict[str, object]:
        return {"verdict": str(self.verdict), "efficiencies": self.efficiencies}


@shows_progress
@serial_blas()
def audit_classifier(
    nominal: Sample,
    quoted: Variations,
    held_out: Variations | None = None,
    *,
    efficiencies: Any = (0.3, 0.5),
    nuisance: Any = None,
    confidence_level: float = 0.95,
    n_bootstrap: int = 1000,
    seed: int = 0,
) -> ClassifierAudit:
    """Ask whether the quoted uncertainty on a classifier's rejection covers held-out variations.

    Each sample is read on its own ROC curve. A shift is the relative difference of a sample's
    rejection from the nominal one.

    Parameters
    ----------
    nominal
        The classifier's outputs on events that it was not trained on. Higher is more like signal.
    quoted
        The sources of the quoted uncertainty, by name. A source is a sample, or a sequence of them
        whose largest shift counts. Sources add in quadrature.
    held_out
        Variations that neither the training nor the quoted uncertainty has seen. By default each
        quoted source is held out in turn, against the others.
    efficiencies
        The signal efficiencies at which to compare.
    nuisance
        Its value for each nominal background event, to report the `sculpting` too.
    confidence_level
        How sure a verdict must be.
    n_bootstrap, seed
        The number of replicas, from 100 to 10,000, and their seed.
    """
    plan = AuditPlan(nominal, quoted, held_out)
    if plan.leaves_one_out and len(plan.sources) < 2:
        raise ContractError("without held_out, at least two quoted sources are needed")
    targets = as_efficiencies(efficiencies)
    level = as_number(confidence_level, "confidence_level", 0.5, below=1)

    replicas, curves, counts = {}, {}, {}
    ranking = Ranking.of(nominal.signal.values)
    for name, own in resamplers(plan.samples, n_bootstrap, seed).items():
        sample = plan.samples[name]
        is_shared = sample.signal.has_values_of(nominal.signal)
        roc = Roc(sample, ranking if is_shared else Ranking.of(sample.signal.values))
        replicas[name], counts[name] = roc.replicas(targets, own), roc.n_effective(targets)
        curves[name] = roc.rejections(CURVE_EFFICIENCIES)

    with np.errstate(invalid="ignore"):
        shifts = {name: each / replicas[NOMINAL] - 1 for name, each in replicas.items()}
    envelopes = {
        source: np.max([np.abs(shifts[name]) for name in members], axis=0)
        for source, members in plan.sources.items()
    }
    findings = []
    for trial in plan.trials:
        shift = shifts[trial.variation]
        variance = sum((envelopes[source] ** 2 for source in trial.sources), np.zeros_like(shift))
        fewest = np.min([counts[name] for name in plan.names_in(trial)], axis=0)
        findings += [
            Finding.of(trial.variation, target, shift[at], np.sqrt(variance[at]), fewest[at], level)
            for at, target in enumerate(targets.tolist())
        ]
    return ClassifierAudit(
        findings=tuple(findings),
        efficiencies=targets,
        rejections={name: each[:, 0].copy() for name, each in replicas.items()},
        rejection_errors=_errors(replicas),
        shift_errors=_errors(shifts),
        sources=plan.sources,
        curve_efficiencies=CURVE_EFFICIENCIES.copy(),
        curves=curves,
        sculpting=None if nuisance is None else sculpting(nominal, nuisance, targets),
    )


def _errors(replicas: dict[str, Floats]) -> dict[str, Floats]:
    return {name: np.array([error(row) for row in rows]) for name, rows in replicas.items()}
