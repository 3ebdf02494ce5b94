"""Solver and execution settings, checked when they are made."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from functools import partial
from typing import Any, Literal

from scorebin._base.input import MAX_ROWS
from scorebin._base.settings import as_choice, as_flag, as_integer, as_number, as_rank_tolerance
from scorebin._base.threads import MAX_THREADS
from scorebin._base.value import Value
from scorebin.errors import ContractError

MAX_RESTARTS = 100_000
_SOFT_STEPS = 1000

_Check = Callable[[Any, str], object]
_count = partial(as_integer, minimum=1, maximum=MAX_ROWS)
_restarts = partial(as_integer, minimum=1, maximum=MAX_RESTARTS)
_tolerance = partial(as_number, minimum=0)
_positive = partial(as_number, above=0)

# A setting means the same in every config that has it.
_CHECKS: dict[str, _Check] = {
    "backend": partial(as_choice, choices=("jax", "numpy")),
    "batch_moves": as_flag,
    "collapse_duplicates": as_flag,
    "device": partial(as_choice, choices=("default", "cpu", "gpu", "tpu")),
    "first_improvement": as_flag,
    "gain_tolerance": _tolerance,
    "gradient_clip": _positive,
    "guard": partial(as_choice, choices=("exchange", "reject")),
    "init": partial(as_choice, choices=("kmeans++", "random")),
    "initializer_restarts": _restarts,
    "kmeans_max_iter": _count,
    "kmeans_tolerance": _tolerance,
    "learning_rate": _positive,
    "max_iter": _count,
    "max_rows": _count,
    "n_threads": partial(as_integer, minimum=1, maximum=MAX_THREADS),
    "precision": partial(as_choice, choices=("preserve", "float32", "float64")),
    "rank_rtol": lambda value, _: as_rank_tolerance(value),
    "record_every": _count,
    "seed": partial(as_integer, minimum=0, maximum=2**63 - 1),
    "solver_restarts": _restarts,
    "temperature_end_ratio": partial(as_number, above=0, maximum=1),
    "tolerance": _tolerance,
    "whiten": as_flag,
}


class _Settings(Value):
    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            setting = self.__dataclass_fields__.get(name)
            # None is allowed exactly where it is the default.
            if setting is not None and getattr(self, name) is not setting.default:
                self._set(**{name: check(getattr(self, name), name)})


@dataclass(frozen=True, repr=False)
class ExecutionConfig(_Settings):
    """Where a call runs. Every call computes in float64 on the CPU.

    Parameters
    ----------
    backend, precision
        Accepted for programs written for scorequant; they change nothing.
    device
        ``"default"`` or ``"cpu"``. A request for a GPU or TPU is refused.
    n_threads
        For this call, in place of `set_threads`. The brief passes that check and copy a large
        input do not see it.
    """

    backend: Literal["jax", "numpy"] = "jax"
    precision: Literal["preserve", "float32", "float64"] = "preserve"
    device: Literal["default", "cpu", "gpu", "tpu"] = "default"
    n_threads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.device in ("gpu", "tpu"):
            raise ContractError(
                f"device={self.device!r} is not available: scorebin runs on the CPU. "
                "Leave device unset, and use n_threads to choose the number of cores"
            )


DEFAULT_EXECUTION = ExecutionConfig()


def as_execution(execution: ExecutionConfig | None) -> ExecutionConfig:
    """Check the ``execution`` argument of a call; None is the default."""
    if execution is None:
        return DEFAULT_EXECUTION
    if not isinstance(execution, ExecutionConfig):
        raise TypeError(f"execution must be an ExecutionConfig, not {type(execution).__name__}")
    return execution


@dataclass(frozen=True, repr=False)
class DExchangeConfig(_Settings):
    """The exact exchange: move single rows between bins while any move gains information.

    Parameters
    ----------
    rank_rtol
        A column counts as dependent if the others explain all but this share of its information.
        By default it follows the precision of the input.
    seed
        Restart ``r`` is seeded with ``seed + r``.
    initializer_restarts
        The number of seedings in a batch. A restart runs up to five batches, while they find new
        optima, and goes on from the best.
    max_iter
        The most scans of the table; by default, until no move gains.
    batch_moves
        Whether a scan may apply many moves, or only one.
    solver_restarts
        The number of independent searches. The best wins, and ties go to the earliest.
    init
        Start from ``"kmeans++"`` seeding or from ``"random"`` labels.
    gain_tolerance
        The smallest gain, in nats, that is worth a move. By default it scales with the row's
        share of the weight.
    first_improvement
        Take the first move that gains instead of the best.
    collapse_duplicates
        Whether equal rows are merged before the search; None leaves it to the solver.
    """

    method: Literal["d_exchange"] = field(default="d_exchange", init=False, repr=False)
    rank_rtol: float | None = None
    seed: int = 0
    initializer_restarts: int = 8
    max_iter: int | None = None
    batch_moves: bool = True
    solver_restarts: int = 1
    init: Literal["kmeans++", "random"] = "kmeans++"
    gain_tolerance: float | None = None
    first_improvement: bool = False
    collapse_duplicates: bool | None = None


@dataclass(frozen=True, repr=False)
class MahalanobisLloydConfig(_Settings):
    """Relabel all rows at once by nearest bin mean, keeping a step only if it gains.

    Parameters
    ----------
    rank_rtol, seed, initializer_restarts, gain_tolerance, collapse_duplicates
        As in `DExchangeConfig`.
    max_iter
        The most relabelling steps.
    guard
        ``"exchange"`` finishes with the exact exchange; ``"reject"`` stops at the first step
        that does not gain.
    """

    method: Literal["mahalanobis_lloyd"] = field(
        default="mahalanobis_lloyd", init=False, repr=False
    )
    rank_rtol: float | None = None
    seed: int = 0
    initializer_restarts: int = 8
    max_iter: int = 100
    guard: Literal["exchange", "reject"] = "exchange"
    gain_tolerance: float | None = None
    collapse_duplicates: bool | None = None


@dataclass(frozen=True, repr=False)
class KMeansConfig(_Settings):
    """Weighted k-means, which maximises `NormalizedTrace`.

    Parameters
    ----------
    whiten
        Whether distances are taken after whitening by the unbinned information.
    rank_rtol, seed, solver_restarts
        As in `DExchangeConfig`.
    max_iter
        The most Lloyd steps of a restart.
    tolerance
        The relative improvement below which a restart stops.
    record_every
        The number of steps between snapshots in the trace.
    """

    method: Literal["kmeans"] = field(default="kmeans", init=False, repr=False)
    whiten: bool = True
    rank_rtol: float | None = None
    seed: int = 0
    solver_restarts: int = 8
    max_iter: int = 100
    tolerance: float = 1e-6
    record_every: int = 1


@dataclass(frozen=True, repr=False)
class SoftVoronoiConfig(_Settings):
    """Move the centres of a nearest-centre rule by Adam, on soft bins that harden as it goes.

    Parameters
    ----------
    whiten, rank_rtol, seed, record_every
        As in `KMeansConfig`.
    initializer_restarts, kmeans_max_iter, kmeans_tolerance
        The restarts, steps and tolerance of the k-means that gives the first centres.
    max_iter
        The number of gradient steps.
    learning_rate
        Adam's step size.
    gradient_clip
        The largest norm of a gradient.
    temperature_end_ratio
        The last temperature as a share of the first.
    max_steps
        Another name for ``max_iter``, under which it is stored.
    """

    method: Literal["soft_voronoi"] = field(default="soft_voronoi", init=False, repr=False)
    whiten: bool = True
    rank_rtol: float | None = None
    seed: int = 0
    initializer_restarts: int = 8
    kmeans_max_iter: int = 100
    kmeans_tolerance: float = 1e-6
    max_iter: int = _SOFT_STEPS
    learning_rate: float = 0.01
    gradient_clip: float = 10.0
    temperature_end_ratio: float = 0.05
    record_every: int = 10
    max_steps: InitVar[int | None] = None

    def __post_init__(self, max_steps: int | None) -> None:
        if max_steps is not None:
            if self.max_iter not in (_SOFT_STEPS, max_steps):
                raise ContractError("max_steps is another name for max_iter: give only one")
            self._set(max_iter=_count(max_steps, "max_steps"))
        super().__post_init__()


@dataclass(frozen=True, repr=False)
class ScalarDPConfig(_Settings):
    """The exact optimum for scores of rank one, by dynamic programming.

    Parameters
    ----------
    whiten, rank_rtol
        As in `KMeansConfig`.
    max_rows
        Refuse a table with more distinct rows than this; by default there is no cap.
    """

    method: Literal["scalar_dp"] = field(default="scalar_dp", init=False, repr=False)
    whiten: bool = True
    rank_rtol: float | None = None
    max_rows: int | None = None


PartitionConfig = DExchangeConfig | MahalanobisLloydConfig
QuantizerConfig = PartitionConfig | KMeansConfig | SoftVoronoiConfig | ScalarDPConfig
