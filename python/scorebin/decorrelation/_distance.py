"""Distance correlation of NumPy arrays."""

from numpy.typing import ArrayLike

from scorebin import _core
from scorebin._base.arrays import check_same_rows
from scorebin._base.input import as_vector, as_weights
from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_integer
from scorebin._base.threads import MAX_THREADS
from scorebin._base.types import Floats


@shows_progress
def distance_correlation(
    x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, *, n_threads: int | None = None
) -> float:
    """The squared distance correlation of two variables, in O(n log n) time and O(n) memory.

    This is the biased estimator (the V-statistic) of Székely, Rizzo and Bakirov, as in DisCo.

    Parameters
    ----------
    x, y
        One value for each event.
    weights
        Event weights with a positive sum. Negative ones enter every sum as they are.
    n_threads
        By default all that the process may use. The result does not depend on it.

    Returns
    -------
    float
        Of order 1/N for independent variables, 0 if one is constant, and 1 for a linear relation.
        Negative weights can take it above 1.
    """
    check_same_rows({"x": x, "y": y, "weights": weights})
    return value_and_gradients(x, y, weights, n_threads=n_threads)[0]


def value_and_gradients(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None,
    wanted: tuple[bool, bool] = (False, False),
    names: tuple[str, str] = ("x", "y"),
    n_threads: int | None = None,
) -> tuple[float, Floats | None, Floats | None]:
    """Check the input; return the value and the wanted derivatives by ``x`` and ``y``."""
    x = as_vector(x, names[0])
    y = as_vector(y, names[1], len(x))
    if n_threads is not None:
        n_threads = as_integer(n_threads, "n_threads", 1, MAX_THREADS)
    return _core.distance_correlation(x, y, as_weights(weights, len(x)), *wanted, n_threads)
