"""Bin templates whose yields are linear in a few coefficients."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from scorebin import _core as core
from scorebin._base.arrays import (
    check_same_rows,
    named_columns,
    packed,
    pandas_index,
    snapshot,
)
from scorebin._base.input import as_bin_amounts, as_bin_values, as_labels, as_vector
from scorebin._base.settings import as_number, listed
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats, Mask
from scorebin._base.value import Value
from scorebin._scores.data.criteria import DOptimality, resolve_criterion
from scorebin._scores.data.sample import as_sample, score_table
from scorebin._scores.data.schema import ScoreSchema, as_schema
from scorebin.errors import ContractError
from scorebin.likelihood._deviance import Deviance
from scorebin.likelihood._engine import CoreSample, Data
from scorebin.likelihood._fit import Fit, Key, index_of

Bounds = Mapping[Any, tuple[float | None, float | None]]


@dataclass(frozen=True, repr=False, init=False, eq=False)
class TemplateModel(Value):
    """Independent Poisson counts whose means are linear in the coefficients ``c``.

    The yields are ``expected + templates @ (c - coefficients)``.

    Parameters
    ----------
    templates
        The change of each bin's yield per unit of each coefficient: an array of shape
        [bins, coefficients], or a dict or frame with a column for each coefficient.
    coefficients
        The reference values, in order or by name; 1 by default. Constraints are centred here.
    expected
        The yields at the reference, by default ``templates @ coefficients``. Give them when a
        background is fixed, or when a template is the slope of a shape variation.
    names
        The coefficients' names, by default the names of the columns.
    constraints
        Gaussian constraints, as ``{name or index: sigma}``.
    prior
        Information from elsewhere: the inverse covariance of a further Gaussian constraint.
    variances
        Each bin's simulation variance, the sum of its squared weights. Each bin then has a
        Gaussian nuisance of its own, which is profiled exactly (Barlow-Beeston).
    bounds
        ``{name or index: (lower, upper)}``, with None for no bound. By default a coefficient
        with a positive reference value is a yield and cannot be negative; any other is free.
    """

    templates: Floats
    coefficients: Floats
    expected: Floats
    names: tuple[str, ...] | None
    variances: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    _prior_root: Floats = field(init=False)
    _bin_index: Any = field(init=False)

    @serial_blas()
    def __init__(
        self,
        templates: Any,
        coefficients: Any = None,
        *,
        expected: Any = None,
        names: ScoreSchema | Iterable[str] | None = None,
        constraints: Mapping[Any, float] | None = None,
        prior: Any = None,
        variances: Any = None,
        bounds: Bounds | None = None,
    ) -> None:
        schema = as_schema(names)
        slopes, labels, epsilon = score_table(templates, schema, "templates").joined()
        self._set(templates=snapshot(slopes), names=schema.parameters if schema else labels)
        first = next(iter(templates.values())) if isinstance(templates, dict) else templates
        self._set(_bin_index=pandas_index(first))
        n_bins, n_coefficients = slopes.shape
        reference = self._point(coefficients, np.ones(n_coefficients))
        yields = (
            slopes @ reference
            if expected is None
            else as_bin_values(expected, "expected", n_bins, self._bin_index)
        )
        spread = (
            np.zeros(n_bins)
            if variances is None
            else as_bin_amounts(variances, "variances", n_bins, self._bin_index)
        )
        lower, upper = self._bounds(by_parameter(bounds, "bounds"), reference)
        self._set(
            coefficients=snapshot(reference),
            expected=snapshot(yields),
            variances=snapshot(spread),
            lower_bounds=snapshot(lower),
            upper_bounds=snapshot(upper),
            _prior_root=self._constraint_rows(by_parameter(constraints, "constraints"), prior),
        )
        self._check_yields()
        self._check_independent(max(1e-10, 10 * epsilon))

    @classmethod
    def from_scores(
        cls,
        scores: Any,
        labels: Any = None,
        weights: Any = None,
        *,
        coefficients: Any = None,
        n_bins: int | None = None,
        constraints: Mapping[Any, float] | None = None,
        prior: Any = None,
        bounds: Bounds | None = None,
        simulation_error: bool = False,
    ) -> "TemplateModel":
        """Fill templates from labelled scores; their information is the binned information.

        Parameters
        ----------
        scores
            A table of scores, or a `ScoreSample`.
        labels
            Each row's bin. Without labels each row is a bin of its own: the unbinned fit.
        weights
            Each row's expected number of events. They may be signed if every bin's sum is positive.
        coefficients
            The point at which the scores were taken. By default it is 0, so that the fit reports
            unbounded shifts from that point.
        n_bins
            By default the largest label plus one.
        constraints, prior, bounds
            As in the constructor.
        simulation_error
            Whether to include the simulation's own variance, the sum of squared weights.
        """
        sample = as_sample(scores, weights)
        n_rows, n_columns = sample.scores.shape
        weight = sample.weights
        if labels is None:
            templates, yields, squares = sample.scores * weight[:, None], weight, weight**2
        else:
            check_same_rows({"scores": scores, "labels": labels})
            bins, n_bins = as_labels(labels, n_rows, n_bins, "labels", sample.given_weights)
            slopes = core.sum_columns(bins, n_bins, [weight], packed(sample.scores))
            templates = slopes.reshape(n_bins, n_columns)
            sums = core.sum_columns(bins, n_bins, [weight, weight**2], None)
            yields, squares = sums.reshape(2, n_bins)
        return cls(
            templates,
            np.zeros(n_columns) if coefficients is None else coefficients,
            expected=yields,
            names=sample.schema,
            constraints=constraints,
            prior=prior,
            variances=squares if simulation_error else None,
            bounds=bounds,
        )

    def yields(self, coefficients: Any = None) -> Floats:
        """Return each bin's yield; coefficients that a mapping leaves out keep their reference."""
        point = self._point(coefficients, self.coefficients)
        yields = self.expected + self.templates @ (point - self.coefficients)
        # A bin that these coefficients empty must not come out as rounding noise of either sign.
        return np.where(np.abs(yields) > 1e-14 * self.expected, yields, 0.0)

    @serial_blas()
    def fit(self, counts: Any = None) -> Fit:
        """Maximise the likelihood.

        Parameters
        ----------
        counts
            The observed counts, which need not be whole. By default they are the yields at the
            reference: an Asimov fit.
        """
        observed = self.expected
        if counts is not None:
            observed = as_bin_amounts(counts, "counts", len(self.expected), self._bin_index)
        if (impossible := (observed > 0) & (self.expected == 0)).any():
            at = int(impossible.argmax())
            raise ContractError(
                f"bin {at} has {observed[at]:g} counts but expects none: merge it with another "
                "bin, or add the process that fills it"
            )
        zeros, counts = np.zeros(len(self.coefficients)), observed[self.expected > 0]
        data = Data(counts, zeros, np.zeros(len(counts)))
        bounds = self.lower_bounds - self.coefficients, self.upper_bounds - self.coefficients
        return Fit.of(Deviance(self, data, *bounds), zeros)

    @cached_property
    def _core(self) -> core.Likelihood:
        used = self.expected > 0
        return linear_core(
            self.templates[used], self.expected[used], self.variances[used], self._prior_root
        )

    @property
    def _origin(self) -> Floats:
        return self.coefficients

    @cached_property
    def _resolutions(self) -> Floats:
        return np.asarray(1 / np.linalg.norm(self._information_root(self.expected), axis=0))

    def _covariance(self, data: Data, point: Floats, is_free: Mask) -> Floats:
        """The inverse of the expected information."""
        inverse = np.linalg.inv(self._information_root(self.expected + self.templates @ point))
        return np.asarray(inverse @ inverse.T)

    def _information_root(self, yields: Floats) -> Floats:
        """A triangular root of the information. Forming the matrix would square its condition."""
        used = self.expected > 0
        variances = np.maximum(yields + self.variances, 1e-12 * self.expected)[used]
        design = np.vstack([self.templates[used] / np.sqrt(variances)[:, None], self._prior_root])
        return np.asarray(np.linalg.qr(design, mode="r"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_core"}

    def _index(self, parameter: Key) -> int:
        return index_of(parameter, self.names, self.templates.shape[1])

    def _title(self, index: int) -> str:
        return self.names[index] if self.names else f"column {index}"

    def _point(self, given: Any, default: Floats) -> Floats:
        if given is None:
            return default
        is_keyed = hasattr(given, "items") and all(isinstance(key, str) for key, _ in given.items())
        if not is_keyed and named_columns(given, "coefficients") is None:
            return as_vector(given, "coefficients", len(default))
        point = default.copy()
        for parameter, value in given.items():
            point[self._index(parameter)] = as_number(value, f"the coefficient {parameter!r}")
        return point

    def _bounds(self, bounds: Bounds, reference: Floats) -> tuple[Floats, Floats]:
        lower, upper = np.where(reference > 0, 0.0, -np.inf), np.full(len(reference), np.inf)
        for parameter, (low, high) in bounds.items():
            at = self._index(parameter)
            lower[at] = -np.inf if low is None else low
            upper[at] = np.inf if high is None else high
            if not (lower[at] <= reference[at] <= upper[at] and lower[at] < upper[at]):
                raise ContractError(
                    f"the bounds of {parameter!r} must be a range that holds its reference value "
                    f"{reference[at]:g}, not ({low}, {high})"
                )
        return lower, upper

    def _constraint_rows(self, constraints: Mapping[Any, float], prior: Any) -> Floats:
        """Rows whose Gram matrix is the whole prior."""
        size = self.templates.shape[1]
        rows = np.zeros((len(constraints), size))
        for row, (parameter, sigma) in zip(rows, constraints.items(), strict=True):
            title = f"the constraint on {parameter!r}"
            row[self._index(parameter)] = 1 / as_number(sigma, title, 1e-150)
        if rows.any(axis=0).sum() < len(rows):
            raise ContractError("constraints has a parameter both by name and by index")
        matrix = resolve_criterion(DOptimality(prior), size, as_schema(self.names)).prior
        if matrix is None:
            return rows
        scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
        kept = values > 1e-14 * size
        return np.vstack([rows, (vectors[:, kept] * np.sqrt(values[kept])).T * scale])

    def _check_yields(self) -> None:
        wrong = (self.expected < 0) | ((self.expected == 0) & self.templates.any(axis=1))
        if wrong.any():
            at = int(wrong.argmax())
            raise ContractError(
                f"bin {at} expects {self.expected[at]:g} events at the reference coefficients, "
                "but a bin that is not empty needs a positive net yield: merge it with another"
            )
        if not self.expected.any():
            raise ContractError("no bin expects any events")

    def _check_independent(self, tolerance: float) -> None:
        root = self._information_root(self.expected)
        lengths = np.linalg.norm(root, axis=0)
        root /= np.where(lengths > 0, lengths, 1.0)
        values = np.linalg.svd(root, compute_uv=False)
        if len(values) == len(lengths) and values[-1] > tolerance:
            return
        unmeasured = np.linalg.svd(root)[2][-1]
        titles = [self._title(int(at)) for at in np.flatnonzero(np.abs(unmeasured) > 1e-4)]
        if len(titles) == 1:
            raise ContractError(f"the template {titles[0]!r} is zero: drop it or constrain it")
        raise ContractError(
            f"the templates {listed(titles)} are identical or linearly dependent in these "
            f"{np.count_nonzero(self.expected)} bins, so no fit can tell them apart: merge or "
            "constrain them, or use more bins"
        )

    def _summary(self) -> dict[str, object]:
        return {
            "n_bins": len(self.expected),
            "names": self.names,
            "coefficients": self.coefficients,
            "total_yield": self.expected.sum(),
        }


def linear_core(
    slopes: Floats, expected: Floats, variances: Floats, prior_root: Floats
) -> core.Likelihood:
    """One sample, which each coefficient shifts alike on both sides."""
    (n_bins, size), up = slopes.shape, np.ascontiguousarray(slopes.T)
    sample = CoreSample((0, n_bins), (np.arange(size), -up, up, np.ones(size)))
    structure = core.Structure(
        n_bins, [sample], np.full(size, np.inf), np.zeros(size, bool), prior_root
    )
    no_locals = np.empty(0, np.intp), np.empty(0), np.empty(0, bool)
    return core.Likelihood(
        structure, expected, np.ones(n_bins), variances, np.full(n_bins, -1), no_locals
    )


def by_parameter(given: Any, name: str) -> dict[Any, Any]:
    if given is not None and not hasattr(given, "items"):
        raise TypeError(f"{name} must be a dict by name or index, not {type(given).__name__}")
    return {} if given is None else dict(given.items())
