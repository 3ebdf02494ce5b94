"""Is a scale band a trend or counting noise? For the paper's published band, and for ours."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import linregress

from studies import report
from studies.tables import FOLDER, Floats

EFFICIENCY = 0.1
PAPER_TEST_BACKGROUND = 41_000


class Band(NamedTuple):
    """The rejection at each scale."""

    scales: Floats
    rejections: Floats
    n_background: float
    """The effective number in half of the events, which a new split draws for each scale."""

    @property
    def half_width(self) -> float:
        """Of the band from the lowest rejection to the highest, as the paper draws it."""
        return float(np.ptp(self.rejections) / 2 / self.rejections.mean())

    @property
    def counting_noise(self) -> float:
        """The relative scatter of the passing background from one half to the next."""
        return float(np.sqrt((self.rejections.mean() - 1) / (2 * self.n_background)))

    def line(self) -> tuple[float, float, float]:
        """The relative change for each doubling of the scale, its error, and the scatter left."""
        x, y = np.log2(self.scales), np.log(self.rejections)
        fit = linregress(x, y)
        return fit.slope, fit.stderr, float(np.std(y - fit.slope * x, ddof=2))


Bands = Mapping[str, Sequence[Band]]


def published() -> Iterator[tuple[str, Band]]:
    """The curves that Ghosh and Nachman saved with their code, for arXiv:2109.08159."""
    header, *rows = np.loadtxt(FOLDER / "paper_single_top.csv", str, delimiter=",")
    scales = np.array([name.removeprefix("scale_") for name in header[2:-1]], float)
    for name in ("nominal", "adversary"):
        efficiencies, *curves, _ = np.array([row[1:] for row in rows if row[0] == name], float).T
        rejections = np.array([np.interp(EFFICIENCY, efficiencies, curve) for curve in curves])
        yield f"published, {name}", Band(scales, rejections, PAPER_TEST_BACKGROUND)


def table(bands: Bands) -> str:
    header = [
        "band",
        "rejection",
        "half-width, %",
        "trend, % a doubling",
        "scatter, %",
        "counting, %",
    ]
    rows = []
    for name, own in bands.items():
        slopes, errors, scatters = 100 * np.array([band.line() for band in own]).T
        rows.append(
            [
                name,
                report.spread((band.rejections.mean() for band in own), ".1f"),
                report.spread((100 * band.half_width for band in own), ".1f"),
                f"{report.spread(slopes, '+.1f')} [{np.median(errors):.1f}]",
                report.spread(scatters, ".1f"),
                f"{100 * np.mean([band.counting_noise for band in own]):.1f}",
            ]
        )
    return report.markdown(f"A new split for each scale, at {EFFICIENCY:.0%}", header, rows)
