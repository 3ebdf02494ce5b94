"""Recognising Dask collections without importing Dask, so that none is gathered by accident."""

from typing import Any

from scorebin.errors import ContractError


class LazyRows:
    """Base of the samples whose rows stay in Dask."""


def is_lazy(value: Any) -> bool:
    """Whether a value is a Dask collection, or a sample or a dict of columns that holds one."""
    if isinstance(value, dict):
        return any(map(is_lazy, value.values()))
    if hasattr(type(value), "__dask_graph__"):
        # xarray has the method even for data in memory.
        return not type(value).__module__.startswith("xarray") or bool(value.chunks)
    return isinstance(value, LazyRows)


def refuse_lazy(value: Any, name: str) -> None:
    """Refuse a Dask collection where rows in memory are needed."""
    if is_lazy(value[0] if isinstance(value, list | tuple) and value else value):
        raise ContractError(
            f"{name} is a Dask collection, but is needed in memory here: compute it, or a sample "
            "of it, first. fit_quantizer, predict_scores, evaluate_scores, the information "
            "reports and analysis.Model take Dask as it is, and scorebin.dask.LazySample adds "
            "weights to it"
        )
