"""Fitting a rule that labels new rows."""

from typing import Any

from scorebin._base.lazy import is_lazy
from scorebin._base.progress import shows_progress
from scorebin._base.settings import as_bin_count, as_choice
from scorebin._scores.data.config import (
    DExchangeConfig,
    ExecutionConfig,
    KMeansConfig,
    QuantizerConfig,
    SoftVoronoiConfig,
    as_execution,
)
from scorebin._scores.data.criteria import (
    Criterion,
    DOptimality,
    NormalizedTrace,
    ProfiledDOptimality,
)
from scorebin._scores.data.providers import ScoreProvider
from scorebin._scores.fit.in_memory import Diagnostics, fit_in_memory
from scorebin._scores.results.fit import QuantizerResult
from scorebin.errors import ContractError


@shows_progress
def fit_quantizer(
    source: Any,
    *,
    provider: ScoreProvider | None = None,
    validation: Any = None,
    n_bins: int,
    criterion: Criterion | None = None,
    config: QuantizerConfig | None = None,
    diagnostics: Diagnostics = "endpoints",
    execution: ExecutionConfig | None = None,
) -> QuantizerResult:
    """Fit a rule that puts any score in one of ``n_bins`` bins.

    Under `ProfiledDOptimality` with no config, several candidate rules are fitted, and the one that
    does best on rows that did not fit it is returned, with that held-out figure.

    Parameters
    ----------
    source
        A `ScoreSample`, array or data frame of scores; or, with ``provider``, an
        `ObservationSample` or `IntegrationSource`. A Dask array or frame, or a
        `scorebin.dask.LazySample`, is read in passes, and the result's labels are lazy.
    provider
        Turns observations into scores.
    validation
        A second source. It is only reported on, except that the default profiled fit chooses among
        its candidates on it, in place of cross-validation.
    criterion
        By default `DOptimality`, or `NormalizedTrace` for a `KMeansConfig`.
    config
        Chooses the solver. `DExchangeConfig`, `MahalanobisLloydConfig` and `ScalarDPConfig` are for
        plain D, `SoftVoronoiConfig` for plain or profiled D, and `KMeansConfig` for the trace.
    diagnostics
        Which snapshots of the trace get their hard retention measured.
    """
    n_bins, execution = as_bin_count(n_bins), as_execution(execution)
    as_choice(diagnostics, "diagnostics", ("final", "endpoints", "full"))
    criterion, config = _paired(criterion, config)
    if is_lazy(source):
        from scorebin._scores.fit.on_dask import fit_on_dask

        return fit_on_dask(source, provider, validation, n_bins, criterion, config, execution)
    return fit_in_memory(
        source, provider, validation, n_bins, criterion, config, execution, diagnostics
    )


def _paired(
    criterion: Criterion | None, config: QuantizerConfig | None
) -> tuple[Criterion, QuantizerConfig | None]:
    """Fill in whichever of the two is missing, and refuse a pair that does not fit."""
    if not isinstance(config, QuantizerConfig | None):
        raise TypeError(f"config must be one of scorebin's solver configs, not {config!r:.60}")
    if criterion is None:
        criterion = NormalizedTrace() if isinstance(config, KMeansConfig) else DOptimality()
    is_trace = isinstance(criterion, NormalizedTrace)
    is_profiled = isinstance(criterion, ProfiledDOptimality)
    if config is None and is_profiled:
        return criterion, None
    if config is None:
        return criterion, KMeansConfig() if is_trace else DExchangeConfig()
    if is_trace != isinstance(config, KMeansConfig) or (
        is_profiled and not isinstance(config, SoftVoronoiConfig)
    ):
        raise ContractError(
            f"{type(config).__name__} cannot fit a rule for {type(criterion).__name__}: leave "
            "config unset to get a solver that can"
        )
    return criterion, config
