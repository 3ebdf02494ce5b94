"""The few combinations of parameters that matter to the signal, among many nuisances.

They are returned as rows, of which the first hold the parameters of interest.
"""

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from scorebin._base.types import Floats

_MAX_THREATS = 5
# Up to this many parameters, finding the combinations costs more than it saves.
_FEW_PARAMETERS = 24


def threatening_directions(information: Floats, prior: Floats, interests: list[int]) -> Floats:
    """The parameters of interest and the few mixtures of nuisances that threaten them most."""
    others = np.setdiff1d(np.arange(len(prior)), interests)
    block = np.ix_(others, others)
    total = (information + prior)[block]
    scale = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(total / scale / scale[:, None])
    whitening = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]) / scale[:, None]
    constrained, rotation = np.linalg.eigh(whitening.T @ prior[block] @ whitening)
    mixtures = whitening @ rotation
    couplings = information[np.ix_(np.array(interests), others)] @ mixtures
    threats = (couplings**2 / np.maximum(information.diagonal()[interests, None], 1e-300)).sum(
        axis=0
    )
    leading = np.argsort(-threats / (np.abs(constrained) + 1e-6))[:_MAX_THREATS]
    directions = np.zeros((len(leading), len(prior)))
    directions[:, others] = mixtures[:, leading].T
    return np.vstack([np.eye(len(prior))[interests], directions])


def measured_directions(slopes: Floats, variances: Floats, prior: Floats, floor: float) -> Floats:
    """Leave out the mixtures of whose information the cells supply less than the share ``floor``.

    They follow the signal as they do in the fit of all cells. The signal's information in any
    bins can only rise by that, and by no more than about that share.
    """
    if len(prior) <= _FEW_PARAMETERS:
        return np.eye(len(prior))
    # Signed weights can leave a cell with almost no variance, but no allowed bin.
    sizes = np.abs(variances)
    near = np.minimum(np.r_[sizes[1:], sizes[-1]], np.r_[sizes[0], sizes[:-1]])
    roots = slopes / np.sqrt(np.where(sizes > 0, np.maximum(sizes, 1e-3 * near), np.inf))[:, None]
    gram = roots.T @ roots
    total = gram[1:, 1:] + prior[1:, 1:]
    diagonal = total.diagonal()
    total[np.diag_indices_from(total)] += np.where(diagonal > 0, 1e-10 * diagonal, 1)
    lower = cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)
    coupling = solve_triangular(lower, gram[1:, 0] + prior[1:, 0], lower=True)
    # The cells often measure few mixtures, which a pivoted factorisation finds cheaply.
    whitened = lapack.dsygst(gram[1:, 1:].T, lower, lower=1)[0]
    factor, pivots, rank, _ = lapack.dpstrf(
        whitened, tol=floor / len(total), lower=1, overwrite_a=1
    )
    root = np.tril(factor[:, :rank])[np.argsort(pivots)]
    shares, vectors = np.linalg.eigh(root.T @ root)
    kept = shares > floor
    chosen = np.column_stack([-coupling, root @ vectors[:, kept] / np.sqrt(shares[kept])])
    mixtures = solve_triangular(lower, chosen, lower=True, trans="T")
    return np.column_stack([np.arange(chosen.shape[1]) == 0, mixtures.T])
