from scorebin._types import Floats

__version__: str

def first_non_finite(values: Floats) -> int | None: ...
