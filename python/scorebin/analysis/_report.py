"""A binning as one HTML page, with nothing to fetch and nothing to run."""

import base64
import io
import json
from collections.abc import Iterable, Iterator
from html import escape

import numpy as np

from scorebin import __version__
from scorebin._base.extras import needs_extra
from scorebin._base.value import html_table, to_plain
from scorebin.analysis import plotting
from scorebin.analysis._binning import Binning
from scorebin.analysis._closure import closure
from scorebin.analysis._compare import against_usual
from scorebin.analysis._evaluation import Evaluation
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.source import Source
from scorebin.analysis.plotting._templates import draw_variation

with needs_extra("plot"):
    import matplotlib.pyplot as plt
    from matplotlib.figure import Figure

_MOST_VARIATIONS = 60
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem;
  color: #222; background: white; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccc; margin-top: 2rem }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 1rem 0;
  font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.8rem; text-align: left; white-space: nowrap }
tr:nth-child(even) { background: #f3f4f6 }
img { max-width: 100% }
pre { background: #f3f4f6; padding: 1rem; white-space: pre-wrap }
"""


def page(binning: Binning, source: Source) -> str:
    result = binning.evaluate(source)
    single = source.hypothesis(source.hypotheses[0]) if source.hypotheses else source
    sections = {
        "Result": _result(binning, source, result),
        "Bins": _bins(binning, source, result),
        "What the limits cost": _costs(binning),
        "Templates": [_image(plotting.plot_templates(binning, source), "templates")],
        "Variations": _variations(binning, source, result),
        "Constraints and impacts": [
            _image(plotting.plot_impacts(binning, source), "impacts")
            if result.impacts
            else _text("The fit has no nuisances.")
        ],
        "Closure": _closure(binning, single),
        "Settings": _settings(binning),
    }
    body = "\n".join(f"<h2>{title}</h2>\n" + "\n".join(parts) for title, parts in sections.items())
    title = escape(f"{binning.n_bins} bins of {', '.join(binning.columns)}")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>\n{body}\n</html>\n"
    )


def _result(binning: Binning, source: Source, result: Evaluation) -> Iterator[str]:
    gain = against_usual(binning, source)
    usual, ours = gain.rows
    figure = gain._cells()[0][2]
    yield _text(
        f"These bins give {ours.ratio:.3f} ± {ours.ratio_error:.3f} times the {figure} of "
        f"{usual.name}. All figures are expected ones."
    )
    yield gain._repr_html_()
    figures = {"error": result.sigmas}
    if not any(one.is_coupling for one in result._templates.parameters):
        figures |= {"95% CL limit": result.expected_limits, "significance": result.significances}
    figures |= {"loss against its own bins": binning.losses} if binning.losses else {}
    yield _table(
        ["parameter", *figures],
        ([name, *(own[name] for own in figures.values())] for name in result.sigmas),
    )
    if len(source.hypotheses) > 1:
        yield _image(plotting.plot_limits(binning, source), "limits")
    elif len(result.sigmas) > 1:
        yield _image(plotting.plot_correlations(binning, source), "correlations")


def _bins(binning: Binning, source: Source, result: Evaluation) -> Iterator[str]:
    is_cut = all(rule._boxes for rule in binning.rules.values())
    header, *cuts = (
        binning.cuts()._cells()
        if is_cut
        else [["bin", "channel"], *([str(at), c] for at, c in enumerate(result.channels))]
    )
    errors = np.sqrt(result.variances @ ~result._templates.is_signal)
    rows = zip(cuts, result.signal, result.background, errors, strict=True)
    yield _table(
        [*header, "signal", "background", "its simulation error"],
        ([*cut, *own] for cut, *own in rows),
    )
    channel, rule = next(iter(binning.rules.items()))
    if len(rule.columns) > 1 and isinstance(source, Model):
        x, y, *_ = rule.columns
        yield _image(
            plotting.plot_bin_map(binning, source, x, y, channel=channel), "map of the bins"
        )


def _costs(binning: Binning) -> Iterator[str]:
    costs = binning.limit_costs | ({"plain cuts": binning.shape_cost} if binning.shape_cost else {})
    if not costs:
        yield _text("No limit on the bins costs more than 0.1%.")
    else:
        yield _table(
            ["limit", "raises the error by"],
            ([name, f"{cost - 1:.1%}"] for name, cost in costs.items()),
        )


def _variations(binning: Binning, source: Source, result: Evaluation) -> Iterator[str]:
    noted, impacts = result._noted(), result.impacts
    yield from (_text(f"{what.capitalize()}: {', '.join(names)}.") for what, names in noted.items())
    names = sorted(
        {n.systematic for n in result.notes if n.what in ("smoothed", "pruned") and n.channel},
        key=lambda name: -abs(impacts.get(name, 0)),
    )
    if not names:
        yield _text("No variation was smoothed: the fit uses each as it was given.")
        return
    if len(names) > _MOST_VARIATIONS:
        yield _text(f"These are the {_MOST_VARIATIONS} smoothed ones with the largest impacts.")
    versions = [source._with_smoothing(False)._tally(binning.rules).templates, result._templates]
    for name in names[:_MOST_VARIATIONS]:
        figure, ax = plt.subplots(figsize=(5, 3.2), layout="constrained")
        draw_variation(ax, versions, name)
        yield _image(figure, name)


def _closure(binning: Binning, source: Source) -> Iterator[str]:
    found = closure(binning, source, runs=100)
    yield _text(
        "The first parameter, over 100 new simulations of this size. The coverage should be 0.68."
    )
    bias = f"{found.bias:.2g} ± {found.bias_error:.1g}"
    yield _table(
        ["quoted error", "realised error", "bias", "coverage"],
        [[found.quoted, found.realised, bias, f"{found.coverage:.2f}"]],
    )
    if needs := [
        [name, f"{share:.0%}"] for name, share in found.needs_events.items() if share > 0.01
    ]:
        yield _table(["more events would help", "share of the variance"], needs)


def _settings(binning: Binning) -> Iterator[str]:
    settings = {"scorebin": __version__, "method": binning.method, **binning.settings}
    settings |= {"limits": binning.limits, "fixed": {c: binning.rules[c] for c in binning.fixed}}
    lines = (
        f"{name} = {json.dumps(to_plain(value), ensure_ascii=False)}"
        for name, value in settings.items()
    )
    yield "<pre>" + escape("\n".join(lines)) + "</pre>"


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    return html_table(
        [header, *([one if isinstance(one, str) else f"{one:.4g}" for one in row] for row in rows)]
    )


def _image(figure: Figure, title: str) -> str:
    figure.savefig(content := io.BytesIO(), format="png", dpi=150)
    plt.close(figure)
    data, width = base64.b64encode(content.getvalue()).decode(), round(90 * figure.get_figwidth())
    return f'<img alt="{escape(title)}" width="{width}" src="data:image/png;base64,{data}">'
