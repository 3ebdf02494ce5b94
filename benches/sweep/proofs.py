"""Branch and bound, on tables of any length that have few distinct rows."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

import scorebin as sb
from scorebin.certify import CertificationConfig, certify_partition

SHAPES = ("1e3x1x2", "1e3x3x8", "1e5x8x16", "1e5x50x64", "1e5x3x256", "1e7x3x8")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    random = np.random.default_rng(53)
    distinct = random.standard_t(5, size=(n_rows, n_columns))
    repeated = distinct[random.integers(min(max(3 * n_bins, 40), 512), size=n_rows)]
    options = {"n_bins": n_bins, "config": CertificationConfig(max_rows=512)}

    def refuse() -> None:
        with suppress(sb.ContractError):
            certify_partition(distinct, n_bins=n_bins)

    return {
        "certify_partition": lambda: certify_partition(repeated, **options),
        "the same, too many rows": refuse,
    }
