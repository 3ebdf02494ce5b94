"""Parameters in which the weights are quadratic, as those of an effective field theory."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Self

import numpy as np

from scorebin._base.settings import as_number, listed
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._model.systematics import as_names
from scorebin.errors import ContractError
from scorebin.likelihood._templates import Norms, ProcessTemplate, Shapes, Templates

Monomial = tuple[str, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Couplings(Value):
    """At the couplings ``c``, an event weighs its weight plus each term times its couplings.

    Parameters
    ----------
    linear
        For each coupling, the column of its linear term. It may be negative or sum to zero.
    quadratic
        For pairs of couplings, the column of the term with their product.
    processes
        The processes that have these terms; by default all whose tables have the columns.
    at
        The couplings at which bins are chosen and Asimov data are made; zero by default.
    """

    linear: Mapping[str, Any]
    quadratic: Mapping[tuple[str, str], Any] | None = None
    _: KW_ONLY
    processes: Any = None
    at: Mapping[str, float] | None = None
    _constant: Mapping[str, float] | None = None
    """The weight at zero couplings, where that is not known to be the model's."""
    _terms: dict[Monomial, Mapping[str, float]] = field(init=False)
    """Each term as a sum of columns, with their factors."""

    def __post_init__(self) -> None:
        if not (isinstance(self.linear, Mapping) and isinstance(self.quadratic or {}, Mapping)):
            raise TypeError("linear and quadratic must be dicts whose values name columns")
        names, terms = as_names(self.linear, "linear"), dict[Monomial, Mapping[str, float]]()
        given = [
            *zip(zip(names), self.linear.values(), strict=True),
            *(self.quadratic or {}).items(),
        ]
        for place, (key, column) in enumerate(given):
            if place >= len(names) and not (isinstance(key, tuple) and len(key) == 2):
                raise TypeError(f"quadratic needs pairs of couplings as its keys, not {key!r:.40}")
            self._check_names(key, "quadratic")
            if (monomial := tuple(sorted(key, key=names.index))) in terms:
                raise ContractError(f"quadratic has the pair {monomial} twice")
            if not isinstance(column, str | Mapping):
                raise TypeError(f"the term of {key} must be the name of a column")
            terms[monomial] = {column: 1.0} if isinstance(column, str) else column
        self._check_names(self.at or {}, "at")
        self._set(
            at={name: as_number((self.at or {}).get(name, 0), f"at[{name!r}]") for name in names},
            processes=None if self.processes is None else as_names(self.processes, "processes"),
            _terms=terms | ({(): self._constant} if self._constant else {}),
        )

    @classmethod
    def from_points(
        cls,
        points: Mapping[str, Mapping[str, float]],
        *,
        processes: Any = None,
        at: Mapping[str, float] | None = None,
    ) -> Self:
        """Solve for the terms from the weights at benchmark points.

        Parameters
        ----------
        points
            For each column of weights, its couplings; those left out are zero. A pandas frame
            with a row for each column does too. Two couplings need six points, three need ten.
        processes, at
            As in the constructor.
        """
        points = points.to_dict("index") if hasattr(points, "iloc") else points  # type: ignore[attr-defined]
        names = as_names([name for point in points.values() for name in point], "points")
        monomials = [one for n in range(3) for one in combinations_with_replacement(names, n)]
        values = [
            {n: as_number(one.get(n, 0), f"a point's {n!r}") for n in names}
            for one in points.values()
        ]
        design = np.array([[value_of(one, point) for one in monomials] for point in values])
        scales = np.linalg.norm(design, axis=0) + 1e-300
        if np.linalg.matrix_rank(design / scales, tol=1e-9) < len(monomials):
            raise ContractError(
                f"the {len(points)} points do not determine the {len(monomials)} terms of "
                f"{listed(names)}"
            )
        mixtures = np.linalg.pinv(design / scales) / scales[:, None]
        constant, *terms = (dict(zip(points, row, strict=True)) for row in mixtures.tolist())
        pairs = combinations_with_replacement(names, 2)
        return cls(
            dict(zip(names, terms, strict=False)),
            dict(zip(pairs, terms[len(names) :], strict=True)),
            processes=processes,
            at=at,
            _constant=constant,
        )

    @property
    def _point(self) -> Mapping[str, float]:
        return self.at or {}

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(column for term in self._terms.values() for column in term))

    @property
    def _mixtures(self) -> Floats:
        """Of shape [term, column]."""
        return np.array(
            [[term.get(c, 0.0) for c in self._columns] for term in self._terms.values()]
        )

    @property
    def _slopes(self) -> Floats:
        """The derivative of each term's factor at the point, as [coupling, term]."""

        def slope(name: str, term: Monomial) -> float:
            rests = (term[:at] + term[at + 1 :] for at, own in enumerate(term) if own == name)
            return sum(value_of(rest, self._point) for rest in rests)

        return np.array([[slope(name, term) for term in self._terms] for name in self._point])

    def _check_names(self, names: Any, owner: str) -> None:
        if unknown := [name for name in names if name not in self.linear]:
            raise ContractError(
                f"{owner} has the coupling {unknown[0]!r}, which has no linear term"
            )

    def _summary(self) -> dict[str, object]:
        return {"at": self.at, "processes": self.processes}


def value_of(monomial: Monomial, point: Mapping[str, float]) -> float:
    return float(np.prod([point[name] for name in monomial]))


class Term(NamedTuple):
    """One term of one process, which templates hold as a process of its own."""

    process: str
    monomial: Monomial

    @property
    def name(self) -> str:
        return f"{self.process}_{'_'.join(self.monomial) or 'constant'}_term"


def with_terms(
    templates: Templates, terms: list[Term], yields: Floats, is_final: bool
) -> Templates:
    """Add terms whose yields are [bin, term]. Each shares the relative effects on its process."""
    places, channels = {one.name: at for at, one in enumerate(templates.parameters)}, []
    if taken := {term.name for term in terms} & set(templates.processes):
        raise ContractError(
            f"the process {min(taken)!r} has the name of a coupling's term: rename it"
        )
    for channel, bins in templates.ranges():
        samples, parents = list(channel.samples), {one.process: one for one in channel.samples}
        for term, own in zip(terms, yields[bins].T.copy(), strict=True):
            bare = ProcessTemplate(term.process, own, Norms.of([]), Shapes.of([], channel.n_bins))
            parent = parents.get(term.process, bare)
            # Fine cells have too few events to tell a ratio.
            shapes = parent.shapes if is_final else bare.shapes
            ratios = own / np.where(parent.yields > 0, parent.yields, np.inf)
            shapes = shapes._replace(down=shapes.down * ratios, up=shapes.up * ratios)
            factors = (*parent.factors, *map(places.__getitem__, term.monomial))
            samples.append(ProcessTemplate(term.name, own, parent.norms, shapes, factors))
        channels.append(channel._replace(samples=tuple(samples)))
    return replace(
        templates,
        channels=tuple(channels),
        processes=(*templates.processes, *(term.name for term in terms)),
        signal=(*templates.signal, *(term.name for term in terms if term.monomial)),
    )
