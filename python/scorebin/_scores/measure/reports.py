"""What a labelling keeps of the information."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.measure.binned import LOST, Binned, log_determinant, spectrum
from scorebin._scores.measure.transforms import PrincipalAxes
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, eq=False)
class InformationReport(Value):
    """The information about all parameters that some bins keep, and how full the bins are.

    Attributes
    ----------
    fisher_unbinned, fisher_binned
        The information before and after binning. A prior is part of both.
    retained_matrix, retained_eigenvalues
        The binned information where the unbinned is the identity, and its ascending eigenvalues.
    geometric_mean_retention, arithmetic_mean_retention, logdet_retention
        Their means, and the sum of their logs. The geometric mean is the D-efficiency.
    bin_weights, bin_counts, bin_effective_sample_sizes
        For each bin, ``sum(w)``, the rows with weight, and ``sum(w)**2 / sum(w**2)``.
    effective_rank, rank_threshold
        As ``rank`` and ``threshold`` in `FisherTransform`.
    psd_residual_min_eigenvalue
        The least eigenvalue of the lost information: zero or more, but for rounding or signed
        weights.
    """

    fisher_unbinned: Floats
    fisher_binned: Floats
    retained_matrix: Floats
    retained_eigenvalues: Floats
    arithmetic_mean_retention: float
    geometric_mean_retention: float
    logdet_retention: float
    bin_weights: Floats
    bin_counts: NDArray[np.int64]
    bin_effective_sample_sizes: Floats
    effective_rank: int
    rank_threshold: float
    psd_residual_min_eigenvalue: float

    @property
    def retention(self) -> float:
        """The D-efficiency."""
        return self.geometric_mean_retention

    def _summary(self) -> dict[str, object]:
        return {
            "retention": self.retention,
            "n_bins": len(self.bin_weights),
            "effective_rank": self.effective_rank,
            "retained_eigenvalues": self.retained_eigenvalues,
        }

    def __str__(self) -> str:
        eigenvalues = np.array2string(self.retained_eigenvalues, precision=4, threshold=12)
        return (
            f"Information kept by {len(self.bin_weights)} bins\n"
            f"  effective rank: {self.effective_rank}\n"
            f"  D-efficiency: {self.retention:.6f}\n"
            f"  mean retention: {self.arithmetic_mean_retention:.6f}\n"
            f"  retained eigenvalues: {eigenvalues}"
        )


def report_on(binned: Binned) -> InformationReport:
    """Describe what the bins keep about all parameters."""
    if binned.frame.rank == 0:
        raise ContractError("the scores are all zero, so they hold no information")
    frame, axes = binned.frame, PrincipalAxes(binned.frame)
    rotated, eigenvalues = binned.root @ axes.rotation, spectrum(binned.root)
    log_retention = log_determinant(eigenvalues)
    unbinned = frame.information(frame.loadings)
    kept = frame.information(binned.root @ frame.loadings)
    in_range = np.isfinite(unbinned).all() and np.isfinite(kept).all()
    return InformationReport(
        fisher_unbinned=unbinned,
        fisher_binned=kept,
        retained_matrix=rotated.T @ rotated,
        retained_eigenvalues=eigenvalues,
        arithmetic_mean_retention=float(eigenvalues.mean()),
        geometric_mean_retention=math.exp(log_retention / frame.rank),
        logdet_retention=log_retention,
        bin_weights=binned.weights,
        bin_counts=binned.counts,
        bin_effective_sample_sizes=binned.effective_counts,
        effective_rank=frame.rank,
        rank_threshold=axes.transform().threshold,
        psd_residual_min_eigenvalue=(
            float(np.linalg.eigvalsh(unbinned - kept)[0]) if in_range else math.nan
        ),
    )


@dataclass(frozen=True, repr=False, eq=False)
class ProfiledInformationReport(Value):
    """The information about the parameters of interest that some bins keep, nuisances profiled.

    Attributes
    ----------
    interest, nuisance
        Column indices.
    schur_unbinned, schur_binned
        The profiled information before and after binning. A prior is part of both.
    nuisance_unbinned, nuisance_binned
        The nuisance blocks of the information.
    objective, logdet_retention, geometric_mean_retention
        The log determinant of ``schur_binned``; the same relative to the unbinned one; and the
        share kept for each parameter of interest.
    interest_rank, nuisance_rank
        The ranks of the binned blocks.
    expected_retention
        In the report of an optimised partition, an estimate of the retention that such bins would
        have on a new sample of the same size.
    """

    interest: tuple[int, ...]
    nuisance: tuple[int, ...]
    schur_unbinned: Floats
    schur_binned: Floats
    nuisance_unbinned: Floats
    nuisance_binned: Floats
    objective: float
    logdet_retention: float
    geometric_mean_retention: float
    interest_rank: int
    nuisance_rank: int
    schema: ScoreSchema | None = None
    expected_retention: float | None = None

    _derived = ("interest_names", "nuisance_names")

    @property
    def retention(self) -> float:
        """The share of the profiled information that is kept."""
        return self.geometric_mean_retention

    @property
    def interest_names(self) -> tuple[str, ...] | None:
        """The names of the parameters of interest, if the scores have names."""
        return self._names(self.interest)

    @property
    def nuisance_names(self) -> tuple[str, ...] | None:
        """The names of the nuisances, if the scores have names."""
        return self._names(self.nuisance)

    def _names(self, columns: tuple[int, ...]) -> tuple[str, ...] | None:
        schema = self.schema
        return None if schema is None else tuple(schema.parameters[at] for at in columns)

    def describe(self) -> str:
        """Say which parameters are of interest and which are profiled."""
        interest = ", ".join(map(str, self.interest_names or self.interest))
        nuisance = ", ".join(map(str, self.nuisance_names or self.nuisance))
        return f"interest: {interest}\nnuisance: {nuisance}"

    def _summary(self) -> dict[str, object]:
        summary = {
            "retention": self.retention,
            "expected_retention": self.expected_retention,
            "interest": self.interest_names or self.interest,
            "nuisance": self.nuisance_names or self.nuisance,
        }
        return {name: value for name, value in summary.items() if value is not None}


def profiled_report_on(binned: Binned, schema: ScoreSchema | None) -> ProfiledInformationReport:
    """Describe what the bins keep about the frame's parameters of interest."""
    frame = binned.frame
    nuisance = tuple(at for at in range(len(frame.matrix)) if at not in frame.interest)
    return ProfiledInformationReport(
        interest=frame.interest,
        nuisance=nuisance,
        schur_unbinned=frame.information(frame.interest_loadings),
        schur_binned=frame.information(binned.profiled_root @ frame.interest_loadings),
        nuisance_unbinned=frame.information(frame.loadings[:, nuisance]),
        nuisance_binned=frame.information(binned.root @ frame.loadings[:, nuisance]),
        objective=binned.objective,
        logdet_retention=binned.log_retention,
        geometric_mean_retention=binned.retention,
        interest_rank=int((spectrum(binned.profiled_root) > LOST).sum()),
        nuisance_rank=binned.nuisance_basis.shape[1],
        schema=schema,
    )
