"""The contents of a saved rule, whichever format holds them, and every check on them."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from scorebin._base.arrays import real_array
from scorebin._base.input import as_labels, as_semidefinite, as_table, as_vector
from scorebin._base.json_text import Document, part
from scorebin._base.settings import MAX_BINS, as_choice, as_flag, as_number
from scorebin._base.types import Floats
from scorebin._scores.data.config import DEFAULT_EXECUTION
from scorebin._scores.data.criteria import (
    Criterion,
    DOptimality,
    NormalizedTrace,
    ProfiledDOptimality,
    resolve_criterion,
)
from scorebin._scores.data.provenance import RatioProvenance, ScoreProvenance
from scorebin._scores.data.schema import ScoreSchema, as_schema
from scorebin._scores.measure.transforms import SPECTRUM_ARRAYS, TRANSFORM_SETTINGS, FisherTransform
from scorebin.errors import ContractError


def to_document(rule: Mapping[str, Any]) -> Document:
    """Lay a `Quantizer`'s fields out as format 1 does, with the matrices still as arrays."""
    transform, schema = rule["transform"], rule["schema"]
    resolved = resolve_criterion(rule["criterion"], transform.input_dim, schema)
    return {
        "parameters": None if schema is None else schema.parameters,
        "matrix": transform.matrix,
        "centers": rule["centers"],
        "metric": rule["metric"],
        "criterion": resolved.criterion.to_dict(),
        "provenance": rule["provenance"].to_dict(),
        "transform": {
            name: getattr(transform, name) for name in SPECTRUM_ARRAYS + TRANSFORM_SETTINGS
        },
    }


def from_document(document: Document) -> dict[str, Any]:
    """Check a document, and return the fields of its `Quantizer`."""
    matrix = _matrix(document, "matrix")
    n_columns, rank = matrix.shape
    if rank > n_columns:
        raise ContractError(f"matrix has shape {matrix.shape}, with more columns than rows")
    centers = _matrix(document, "centers")
    _check_shape(centers, "centers", (min(len(centers), MAX_BINS), rank))
    metric = None
    if part(document, "metric") is not None:
        metric = _check_shape(_matrix(document, "metric"), "metric", (rank, rank))
        as_semidefinite(document["metric"], "metric")
        if not metric.any():
            raise ContractError("metric is zero")
    schema = as_schema(part(document, "parameters"))
    if schema is not None and schema.dimension != n_columns:
        raise ContractError(f"it names {schema.dimension} parameters for {n_columns} columns")
    return {
        "transform": _transform(part(document, "transform"), matrix),
        "centers": centers,
        "metric": metric,
        "schema": schema,
        "provenance": _provenance(part(document, "provenance")),
        "criterion": _criterion(part(document, "criterion"), n_columns, schema),
        "execution": DEFAULT_EXECUTION,
    }


def _matrix(section: Any, name: str) -> Floats:
    values, _ = real_array(part(section, name), name)
    if values.ndim != 2:
        raise ContractError(f"{name} must be a matrix, but has shape {values.shape}")
    return as_table(values, name).values


def _check_shape(array: Floats, name: str, shape: tuple[int, ...]) -> Floats:
    if array.shape != shape:
        raise ContractError(f"{name} has shape {array.shape}, where {shape} is needed")
    return array


def _vector(section: Any, name: str, length: int) -> Floats:
    return as_vector(part(section, name), name, length)


def _transform(section: Any, matrix: Floats) -> FisherTransform:
    n_columns, rank = matrix.shape
    eigenvectors = _matrix(section, "eigenvectors")
    return FisherTransform(
        matrix=matrix,
        eigenvectors=_check_shape(eigenvectors, "eigenvectors", (n_columns, n_columns)),
        eigenvalues=_vector(section, "eigenvalues", n_columns),
        retained_eigenvalues=_vector(section, "retained_eigenvalues", rank),
        rank_rtol=as_number(part(section, "rank_rtol"), "rank_rtol", 0),
        threshold=as_number(part(section, "threshold"), "threshold", 0),
        whiten=as_flag(part(section, "whiten"), "whiten"),
    )


def _provenance(section: Any) -> ScoreProvenance:
    given = {field.name: part(section, field.name) for field in fields(ScoreProvenance)}
    if given["ratio"] is not None:
        known = {field.name for field in fields(RatioProvenance)}
        ratio = {name: value for name, value in dict(given["ratio"]).items() if name in known}
        given["ratio"] = RatioProvenance(**ratio)
    return ScoreProvenance(**given)


def _criterion(section: Any, n_columns: int, schema: ScoreSchema | None) -> Criterion:
    known = (DOptimality.name, ProfiledDOptimality.name, NormalizedTrace.name)
    name = as_choice(part(section, "name"), "the criterion's name", known)
    criterion: Criterion = NormalizedTrace()
    if name == DOptimality.name:
        criterion = DOptimality(section.get("prior"))
    elif name == ProfiledDOptimality.name:
        # The keys of a JSON object are always strings.
        sigmas = {int(key): sigma for key, sigma in dict(section.get("constraints", {})).items()}
        # Some JSON writers give every number a decimal point.
        interest, _ = as_labels(part(section, "interest"), None, name="interest")
        criterion = ProfiledDOptimality(interest, sigmas, section.get("prior"))
    return resolve_criterion(criterion, n_columns, schema).criterion
