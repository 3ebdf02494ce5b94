"""The linear map from scores to the coordinates of a rule."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from scorebin._base.input import as_table
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.config import ExecutionConfig, as_execution
from scorebin._scores.measure.frame import Frame
from scorebin.errors import ContractError

# The fields of a transform that a saved rule holds beside its matrix.
SPECTRUM_ARRAYS = ("eigenvectors", "eigenvalues", "retained_eigenvalues")
TRANSFORM_SETTINGS = ("rank_rtol", "threshold", "whiten")


@dataclass(frozen=True, repr=False, eq=False)
class FisherTransform(Value):
    """A projection on the informative directions of the unbinned information. It never centres.

    Attributes
    ----------
    matrix
        Of shape [P, R]. If ``whiten``, the information is the identity after it.
    eigenvectors, eigenvalues
        Of the unbinned information, ascending.
    retained_eigenvalues
        The R largest eigenvalues.
    rank_rtol
        A column counted as dependent if the others explained all but this share of its
        information. Units play no part in that.
    threshold
        ``rank_rtol`` times the largest eigenvalue, for scale only.
    """

    matrix: Floats
    eigenvectors: Floats
    eigenvalues: Floats
    retained_eigenvalues: Floats
    rank_rtol: float
    threshold: float
    whiten: bool
    _columns: tuple[str, ...] | None = None

    _derived = ("input_dim", "rank", "dropped_directions")

    @property
    def input_dim(self) -> int:
        """The number of score columns."""
        return len(self.matrix)

    @property
    def rank(self) -> int:
        """The number of independent directions."""
        return len(self.matrix.T)

    @property
    def dropped_directions(self) -> int:
        """The number of columns that depend on the others."""
        return self.input_dim - self.rank

    def apply(self, scores: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Return ``scores @ matrix``. A rule's transform matches a frame's columns by name."""
        as_execution(execution)
        values = as_table(scores, columns=self._columns).values
        self._require_width(values.shape[1])
        return values @ self.matrix

    def _require_width(self, n_columns: int) -> None:
        if n_columns != self.input_dim:
            raise ContractError(
                f"scores has {n_columns} columns, but the rule was fitted on {self.input_dim}"
            )

    def _summary(self) -> dict[str, object]:
        return {"input_dim": self.input_dim, "rank": self.rank, "whiten": self.whiten}


class PrincipalAxes:
    """The eigenvectors of a frame's information, and the rotation of the frame onto them.

    The rotation is orthogonal whatever the columns' units, so whitening stays accurate even where
    the small eigenvalues are not.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        width = len(frame.matrix)
        unit = float(np.abs(frame.loadings).max(initial=0)) or 1.0
        root = frame.loadings / unit
        rotation, sizes, axes = np.linalg.svd(root)
        # Signs as `eigh` gives them, which is what other tools report.
        signs = np.copysign(1.0, (np.linalg.eigh(root.T @ root)[1] * axes[::-1].T).sum(axis=0))
        self.eigenvectors: Floats = axes[::-1].T * signs
        self.rotation: Floats = rotation[:, ::-1] * signs[width - frame.rank :]
        self.sizes: Floats = sizes[::-1] * unit

    def from_frame(self, whiten: bool) -> Floats:
        """Return the matrix that takes the frame's coordinates to those of `transform`."""
        return self.rotation * (1 / math.sqrt(self.frame.total_weight) if whiten else self.sizes)

    def transform(self, whiten: bool = True) -> FisherTransform:
        frame = self.frame
        with np.errstate(over="ignore"):
            retained = (self.sizes * math.sqrt(frame.total_weight)) ** 2
        retained = np.minimum(retained, np.finfo(np.float64).max)
        return FisherTransform(
            matrix=frame.matrix @ self.from_frame(whiten),
            eigenvectors=self.eigenvectors,
            eigenvalues=np.concatenate([np.zeros(len(frame.matrix) - frame.rank), retained]),
            retained_eigenvalues=retained,
            rank_rtol=frame.rank_rtol,
            threshold=frame.rank_rtol * float(retained.max(initial=0)),
            whiten=whiten,
        )
