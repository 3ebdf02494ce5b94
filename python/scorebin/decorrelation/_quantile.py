"""Decorrelation without training: an output's quantile in the background at each nuisance."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from scorebin._base import cpp_text, json_text
from scorebin._base.arrays import check_same_rows, packed
from scorebin._base.edges import bin_of
from scorebin._base.files import AnyPath, as_path, write_file
from scorebin._base.input import as_table, as_vector, as_weights
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin.decorrelation._groups import equal_weight_edges
from scorebin.errors import ContractError

_FORMAT = "scorebin-conditional-quantile"
_EVENTS_PER_SLICE, _MOST_SLICES = 150, 256
_BLOCK = 1 << 15


@dataclass(frozen=True, repr=False, eq=False)
class ConditionalQuantile(Value):
    """Makes any output uniform in the background, at every value of a nuisance.

    A cut on the result keeps the same share of the background everywhere, so it sculpts no peak.

    Attributes
    ----------
    outputs, nuisances, table
        ``table[i, j]`` is the share of the background at ``nuisances[i]`` that lies below
        ``outputs[j]``. It is interpolated between these, and held beyond them.
    """

    outputs: Floats
    nuisances: Floats
    table: Floats = field(repr=False)

    def __post_init__(self) -> None:
        outputs, nuisances = (
            as_vector(getattr(self, n), n).copy() for n in ("outputs", "nuisances")
        )
        table = as_table(self.table, "table").values.copy()
        is_rising = all(
            len(axis) > 1 and (np.diff(axis) > 0).all() for axis in (outputs, nuisances)
        )
        if (
            not is_rising
            or table.shape != (len(nuisances), len(outputs))
            or (np.diff(table) < 0).any()
        ):
            raise ContractError("the table must rise along its outputs, and fit two rising axes")
        self._set(outputs=outputs, nuisances=nuisances, table=table)

    @classmethod
    @serial_blas()
    def fit(cls, output: ArrayLike, nuisance: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Estimate it from background events that did not train the classifier.

        The distributions in narrow slices of the nuisance are smoothed by local straight lines,
        over the width that predicts left-out slices best. Weights may be signed.
        """
        from scipy.optimize import isotonic_regression
        from scipy.special import expit

        check_same_rows({"output": output, "nuisance": nuisance, "weights": weights})
        values = as_vector(output, "output")
        places, given = (
            as_vector(nuisance, "nuisance", len(values)),
            as_weights(weights, len(values)),
        )
        weight = np.ones(len(values)) if given is None else given / np.abs(given).max()
        levels = np.r_[0:1:257j, expit(np.linspace(-14, 14, 225))]
        outputs = np.unique(np.quantile(values, levels, method="nearest"))
        n_slices = int(
            np.clip(weight.sum() ** 2 / (weight @ weight) / _EVENTS_PER_SLICE, 2, _MOST_SLICES)
        )
        edges = equal_weight_edges(places, weight, n_slices)
        if len(outputs) < 2 or not len(edges):
            raise ContractError("the output and the nuisance must each have at least two values")

        # An event at one of the outputs lies half below it.
        slices, size = np.searchsorted(edges, places, "right"), len(outputs) + 1
        cells = (
            slices * size + np.searchsorted(outputs, values, side) for side in ("left", "right")
        )
        counts = sum(np.bincount(one, weight, (len(edges) + 1) * size) for one in cells)
        below = np.cumsum(np.reshape(counts, (-1, size)), axis=1)
        centres = np.bincount(slices, np.abs(weight) * places) / np.bincount(slices, np.abs(weight))
        nuisances = np.unique(
            np.r_[np.quantile(places, [1e-4, 1 - 1e-4], method="nearest"), centres]
        )
        rough = _smoothed(below[:, :-1] / below[:, -1:], centres, nuisances)
        # A trace of the whole distribution keeps the order of outputs that a slice never saw.
        table = np.array([isotonic_regression(row).x for row in rough]).clip(0, 1)
        return cls(outputs, nuisances, table + 1e-9 * (np.linspace(0, 1, len(outputs)) - table))

    def transform(self, output: ArrayLike, nuisance: ArrayLike) -> Floats:
        """Return each event's quantile, from 0 to 1. It never falls as the output rises."""
        check_same_rows({"output": output, "nuisance": nuisance})
        values = as_vector(output, "output")
        places, found = as_vector(nuisance, "nuisance", len(values)), np.empty(len(values))
        flat, size = self.table.ravel(), len(self.outputs)
        for start in range(0, len(values), _BLOCK):
            rows = slice(start, start + _BLOCK)
            (column, along), (row, across) = (
                _locate(values[rows], self.outputs),
                _locate(places[rows], self.nuisances),
            )
            corner = (row * size + column).astype(np.intp)
            low, high = (
                (first := flat[at:].take(corner)) + along * (flat[at + 1 :].take(corner) - first)
                for at in (0, size)
            )
            found[rows] = (1 - across) * low + across * high
        return found

    def to_cpp(self, name: str = "conditional_quantile") -> str:
        """Return C++11 source of ``double name(double output, double nuisance)``."""
        body = ["if (!std::isfinite(output) || !std::isfinite(nuisance)) return NAN;"]
        for value, axis in (("output", self.outputs), ("nuisance", self.nuisances)):
            body += cpp_text.array("double", f"{value}s", axis)
            body += cpp_text.locate(f"{value}_at", value, axis[1:-1])
            body += [
                f"const double* {value}_ends = {value}s + {value}_at;",
                f"{value} = ({value} - {value}_ends[0]) / ({value}_ends[1] - {value}_ends[0]);",
                f"{value} = std::min(std::max({value}, 0.0), 1.0);",
            ]
        body += [
            *cpp_text.array("double", "table", self.table),
            f"const double* low = table + nuisance_at * {len(self.outputs)} + output_at;",
            f"const double* high = low + {len(self.outputs)};",
            "return (1 - nuisance) * (low[0] + output * (low[1] - low[0]))",
            "    + nuisance * (high[0] + output * (high[1] - high[0]));",
        ]
        head = f"inline double {cpp_text.identifier(name)}(double output, double nuisance) {{"
        return "\n".join([*cpp_text.INCLUDES, "", head, *cpp_text.indented(body), "}", ""])

    def to_json(self) -> str:
        """Return it as JSON, from which every number comes back bit for bit."""
        return json_text.dumps({"format": _FORMAT, "format_version": 1, **self.to_dict()}) + "\n"

    def save(self, path: AnyPath) -> Path:
        """Write `to_json` at exactly this path."""
        return write_file(path, self.to_json().encode())

    @classmethod
    def load(cls, path: AnyPath) -> Self:
        """Read a file that `save` wrote."""
        try:
            saved = json_text.loads(as_path(path).read_bytes())
            json_text.check_header(saved, _FORMAT)
            return cls(*(json_text.part(saved, name) for name in ("outputs", "nuisances", "table")))
        except (ValueError, TypeError, RecursionError) as error:
            raise ContractError(f"{path} is not a usable conditional quantile: {error}") from None


def _locate(values: Floats, axis: Floats) -> tuple[Labels, Floats]:
    at = bin_of(packed(values), axis[1:-1])
    return at, ((values - axis.take(at)) / np.diff(axis).take(at)).clip(0, 1)


def _smoothed(shares: Floats, centres: Floats, wanted: Floats) -> Floats:
    """Shares as [slice, output], at other nuisances. The widths count slices."""
    ranks = np.arange(len(centres))

    def mixtures(places: Floats, width: float, left_out: Floats | float = 0.0) -> Floats:
        apart = (centres - places[:, None]) / np.ptp(centres)
        kernel = np.exp(
            -0.5 * (np.subtract.outer(np.interp(places, centres, ranks), ranks) / width) ** 2
        )
        kernel *= 1 - left_out
        kernel /= kernel.sum(axis=1, keepdims=True)
        mean = (kernel * apart).sum(axis=1, keepdims=True)
        spread = (kernel * (apart - mean) ** 2).sum(axis=1, keepdims=True)
        # The second term keeps a line from reaching far beyond the slices that fix it.
        return np.asarray(kernel * (1 - mean * (apart - mean) / (spread + 0.05 * mean**2 + 1e-300)))

    whole = shares.mean(axis=0).clip(1e-3, 1 - 1e-3)

    def misfit(width: float) -> float:
        squares = (mixtures(centres, width, np.eye(len(centres))) @ shares - shares) ** 2
        return float(squares.sum(axis=0) @ (1 / (whole * (1 - whole))))

    return mixtures(wanted, min(np.geomspace(0.5, len(centres), 16), key=misfit)) @ shares
