from scorebin._types import Floats

__version__: str

def first_non_finite(values: Floats) -> int | None: ...
def distance_correlation(
    x: Floats, y: Floats, weights: Floats | None, by_x: bool, by_y: bool, n_threads: int | None
) -> tuple[float, Floats | None, Floats | None]: ...
