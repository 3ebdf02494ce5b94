"""The ``scorebin`` command."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from scorebin import __version__
from scorebin import analysis as sa
from scorebin._base.progress import progress
from scorebin._base.value import to_plain
from scorebin.analysis._compare import against_usual
from scorebin.analysis._objectives import ObjectiveName
from scorebin.errors import ScoreQuantError

_DEFAULTS = sa.BinLimits()
_KEYWORD = re.compile(r"(?<![\w'/])(mass|measurement|fixed|min_background|max_mc_error)=")
_OTHER_WORDS = {'n_bins="auto"': "no --bins", " in BinLimits": ""}


def _in_shell_words(message: str) -> str:
    """The library's messages name its keywords, which are options here."""
    message = _KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-')} ", message)
    for keyword, option in _OTHER_WORDS.items():
        message = message.replace(keyword, option)
    return " ".join(message.split())


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from None
        except (ScoreQuantError, OSError, ImportError) as error:
            raise click.ClickException(_in_shell_words(str(error))) from None


@click.group(cls=_Commands)
@click.version_option(__version__)
def main() -> None:
    """Bins for template fits, from a pyhf workspace or Combine datacards."""


def _reads_a_model(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
        click.option("--measurement", help="A workspace's measurement; by default the first."),
        click.option("--mass", multiple=True, help="What $MASS stands for. Repeat it for a scan."),
        click.argument(
            "inputs", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False)
        ),
    ):
        command = decorate(command)
    return command


def _model(
    inputs: tuple[str, ...], mass: tuple[str, ...], measurement: str | None
) -> sa.BinnedModel:
    masses = mass if len(mass) > 1 else next(iter(mass), None)
    return sa.BinnedModel.load(inputs, mass=masses, measurement=measurement)


@main.command()
@_reads_a_model
@click.option(
    "-o", "--output", required=True, type=Path, help="The new workspace, or a folder for the cards."
)
@click.option(
    "--objective",
    type=click.Choice(get_args(ObjectiveName)),
    help="By default both the error and the limit.",
)
@click.option("--bins", type=int, help="The number of bins in all; by default as many as pay.")
@click.option("--fixed", multiple=True, help="A channel that keeps its bins. Repeat it for more.")
@click.option(
    "--min-background", default=_DEFAULTS.min_background, show_default=True, help="In each bin."
)
@click.option(
    "--max-mc-error",
    default=_DEFAULTS.max_mc_error,
    show_default=True,
    help="Of each bin's background.",
)
@click.option("--report", type=Path, help="Also write this HTML page.")
def rebin(
    *, output: Path, bins: int | None, report: Path | None, as_json: bool, **given: Any
) -> None:
    """Merge the bins of a workspace or of datacards, and write the same kind."""
    with progress("rebin"):
        model = _model(given["inputs"], given["mass"], given["measurement"])
        binning = sa.rebin(
            model,
            "auto" if bins is None else bins,
            objective=given["objective"],
            fixed=given["fixed"],
            limits=sa.BinLimits(given["min_background"], given["max_mc_error"]),
        )
        written = binning.export(output)
        if report:
            binning.report(path=report)
        gain, files = against_usual(binning), list(map(str, [*written, *filter(None, [report])]))
    summary = {"edges": {name: rule.to_dict()["edges"] for name, rule in binning.rules.items()}}
    summary |= {"comparison": gain.to_dict(), "limit_costs": binning.limit_costs}
    costs = ", ".join(f"{name} {cost - 1:.1%}" for name, cost in binning.limit_costs.items())
    costs = costs and f"\nThe limits on the bins raise the error: {costs}"
    click.echo(
        json.dumps(to_plain({**summary, "written": files}))
        if as_json
        else f"{binning.cuts()}\n\n{gain}{costs}\n\nWrote {', '.join(files)}"
    )


@main.command()
@_reads_a_model
@click.option("--unblind", is_flag=True, help="Also fit the observed data.")
def inspect(*, unblind: bool, as_json: bool, **given: Any) -> None:
    """Check the templates, and print the expected error, limit and significance."""
    with progress("inspect"):
        result = sa.inspect(_model(**given), unblind=unblind)
    click.echo(json.dumps(result.to_dict()) if as_json else result)
