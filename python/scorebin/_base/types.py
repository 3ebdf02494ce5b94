"""Array types shared by the package."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
