"""The few combinations of parameters that matter to the signal, among many nuisances.

Each function takes the information of the data and that from elsewhere, and returns combinations
as rows, of which the first holds the signal strength.
"""

import numpy as np
from scipy.linalg import block_diag

from scorebin._types import Floats

_MAX_THREATS = 5
# Up to this many parameters, finding the combinations costs more than it saves.
_FEW_PARAMETERS = 24


def threatening_directions(information: Floats, prior: Floats) -> Floats:
    """The signal and the few mixtures of nuisances that threaten it most."""
    mixtures, constrained = _mixtures(information, prior)
    threats = (information[0, 1:] @ mixtures) ** 2 / (np.abs(constrained) + 1e-6)
    leading = np.argsort(-threats)[:_MAX_THREATS]
    return np.asarray(block_diag(np.ones((1, 1)), mixtures[:, leading].T))


def measured_directions(information: Floats, prior: Floats, floor: float) -> Floats:
    """Leave out the mixtures of which the data supply less than the share ``floor``.

    They follow the signal as they do in the unbinned fit. The signal's information in any bins
    can only rise by that, and by no more than about that share.
    """
    if len(prior) <= _FEW_PARAMETERS:
        return np.eye(len(prior))
    mixtures, constrained = _mixtures(information, prior)
    is_measured = constrained < 1 - floor
    directions = np.asarray(block_diag(np.ones((1, 1)), mixtures[:, is_measured].T))
    others = mixtures[:, ~is_measured]
    directions[0, 1:] = -others @ ((information + prior)[0, 1:] @ others)
    return directions


def _mixtures(information: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Independent mixtures of nuisances of unit information, and the prior's share of each."""
    total = (information + prior)[1:, 1:]
    scale = np.sqrt(np.where(total.diagonal() > 0, total.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(total / scale / scale[:, None])
    whitening = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]) / scale[:, None]
    constrained, rotation = np.linalg.eigh(whitening.T @ prior[1:, 1:] @ whitening)
    return whitening @ rotation, constrained
