"""The histograms that a datacard points to."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scorebin._base.extras import needs_extra
from scorebin._base.types import Floats
from scorebin.analysis._formats.card_text import Card, Line
from scorebin.analysis._formats.root import Histogram
from scorebin.analysis._rules.base import EdgeAxis
from scorebin.errors import ContractError

_WIDTHS = {"TH1F": ">f4", "TH1D": ">f8"}


class Location(NamedTuple):
    """Where a histogram is. ``key`` may still hold ``$MASS``."""

    file: Path
    key: str


class ShapeFiles(ExitStack):
    """Opens each file once."""

    def __init__(self, mass: str | None) -> None:
        super().__init__()
        self.mass = mass
        self._files: dict[Path, tuple[Any, dict[str, Any]]] = {}

    def locate(
        self, card: Card, line: Line, channel: str, process: str, systematic: str = ""
    ) -> Location:
        place = 5 if systematic else 4
        if len(line.words) <= place:
            raise card.error(line, f"names no histogram for {systematic or process!r}")
        if ":" in line.words[place]:
            raise card.error(
                line, "takes a parametric shape from a RooWorkspace, which is not modelled"
            )
        if self.mass is None and "$MASS" in line.words[3] + line.words[place]:
            raise card.error(line, "has $MASS, so it needs mass=")
        values = {"$CHANNEL": channel, "$PROCESS": process, "$SYSTEMATIC": systematic}
        file, key = (
            re.sub(
                r"\$(CHANNEL|PROCESS|SYSTEMATIC)", lambda found: values[found[0]], line.words[at]
            )
            for at in (3, place)
        )
        return Location(card.path.parent / self.at_mass(file), key.strip("/"))

    def at_mass(self, text: str) -> str:
        return text.replace("$MASS", self.mass or "")

    def masses(self, location: Location) -> list[str]:
        """Every mass for which the file has this histogram."""
        pattern = re.compile(re.escape(location.key).replace(r"\$MASS", r"(\d+(?:[.p]\d+)?)"))
        matches = map(pattern.fullmatch, self._open(location.file)[1] if pattern.groups else ())
        return [match[1] for match in matches if match]

    def has(self, location: Location) -> bool:
        return self.at_mass(location.key) in self._open(location.file)[1]

    def histogram(self, location: Location) -> Histogram:
        """Combine ignores the flow bins."""
        found = self._key(location).get()
        if not found.classname.startswith("TH1"):
            raise ContractError(
                f"{location.key} in {location.file} is a {found.classname}, but only TH1 shapes "
                "are modelled"
            )
        values, variances = (np.asarray(read(), float) for read in (found.values, found.variances))
        return Histogram(
            EdgeAxis("x", np.asarray(found.axis().edges(), float)), values, np.abs(variances)
        )

    def yields(self, location: Location, n_bins: int) -> Floats:
        """A variation's contents. They end a TH1, so its thousands of fellows need no parsing."""
        key = self._key(location)
        if key.fClassName in _WIDTHS:
            dtype = np.dtype(_WIDTHS[key.fClassName])
            tail = (
                key.get_uncompressed_chunk_cursor()[0]
                .raw_data[-4 - (n_bins + 2) * dtype.itemsize :]
                .tobytes()
            )
            if int.from_bytes(tail[:4]) == n_bins + 2:
                return np.frombuffer(tail, dtype, offset=4)[1:-1].astype(float)
        values = self.histogram(location).yields
        if len(values) != n_bins:
            raise ContractError(
                f"{location.key} in {location.file} has {len(values)} bins, not {n_bins}"
            )
        return values

    def _key(self, location: Location) -> Any:
        if not self.has(location):
            raise ContractError(f"{location.file} has no histogram {self.at_mass(location.key)!r}")
        key = self.at_mass(location.key)
        return self._open(location.file)[1][key].key(key.rpartition("/")[2])

    def _open(self, path: Path) -> tuple[Any, dict[str, Any]]:
        """The file, and the folder of each of its objects."""
        if path not in self._files:
            with needs_extra("hep"):
                import uproot

            if not path.is_file():
                raise ContractError(f"the shape file {path} does not exist")
            file = self.enter_context(uproot.open({path: None}, handler=uproot.MemmapSource))
            names = file.keys(cycle=False)
            folders = {
                name: file[name] if name else file for name in {n.rpartition("/")[0] for n in names}
            }
            self._files[path] = file, {name: folders[name.rpartition("/")[0]] for name in names}
        return self._files[path]
