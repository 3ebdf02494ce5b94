"""From events with systematics to bins, a plot and a pyhf workspace, on built-in data."""

import json
from pathlib import Path

from scorebin import analysis as sa
from scorebin import datasets
from scorebin.analysis import plotting


def model_of(seed: int) -> sa.Model:
    sizes = datasets.ANALYSIS_NORMS
    systematics = [
        *(sa.Normalization(f"{name}_norm", name, size) for name, size in sizes.items()),
        *(sa.WeightVariation(name, f"{name}_up", f"{name}_down") for name in ("scale", "tune")),
    ]
    events = datasets.analysis(400_000, seed)
    return sa.Model(
        events, process="process", weight="weight", signal="signal", systematics=systematics
    )


def main(folder: Path = Path("demo")) -> None:
    model = model_of(seed=0)
    binning = sa.optimize_binning(model, "bdt", 8)
    print(
        f"{model.n_events:,} events, {len(model.systematics)} systematics. Bins of the "
        "classifier:\n"
    )
    print(*(f"{edge:.3f}" for edge in binning.edges))

    binnings = {"TransfoD": sa.transfo_d(model, "bdt"), "scorebin": binning}
    table = sa.compare(model_of(seed=1), binnings)
    print(f"\nOn new events the error is {1 - table['scorebin'].ratio:.0%} smaller:\n\n{table}\n")

    folder.mkdir(exist_ok=True)
    plotting.plot_templates(binning, model).savefig(folder / "templates.png", dpi=150)
    (folder / "workspace.json").write_text(json.dumps(binning.to_pyhf(model), indent=1))
    print(f"Wrote {folder / 'templates.png'} and {folder / 'workspace.json'}")


if __name__ == "__main__":
    main()
