"""Many channels, variations and samples, whose work is shared out and kept sparse."""

import numpy as np
import pytest

import scorebin as sq
from scorebin import analysis as sa
from scorebin import datasets
from tests.analysis.models import XS, many_variations, many_variations_model, model_of


def test_processes_that_a_variation_leaves_alone_need_not_be_named():
    events = many_variations(6_000, 60) | {"channel": np.arange(6_000) % 10}
    # This change cancels in every total.
    first, second = np.flatnonzero((events["process"] == "background3") & (events["channel"] == 0))[
        :2
    ]
    events["bdt"][[first, second]] = 0.1, 0.9
    events["up0"][[first, second]] += [1, -1]
    names = ["signal", *(f"background{at}" for at in range(1, 10))]
    declared = [
        sa.WeightVariation(
            f"v{at}",
            f"up{at}",
            f"down{at}",
            processes=[names[at % 10], *["background3"][: at == 0]],
        )
        for at in range(60)
    ]
    models = (
        many_variations_model(events, 60, "channel"),
        model_of(events, declared, channel="channel"),
    )
    found, expected = (sa.from_edges(model, "bdt", [0, 0.5, 1]).to_hist(model) for model in models)
    assert found.keys() == expected.keys()
    for key, histogram in found.items():
        np.testing.assert_allclose(histogram.values(), expected[key].values(), atol=1e-9)
    assert np.ptp(found["0/background3_v0Up"].values() - found["0/background3"].values()) > 0.1


def channels():
    events = many_variations(20_000, 120) | {"channel": np.arange(20_000) % 5}
    return sa.optimize_binning(many_variations_model(events, 120, "channel"), "bdt", 15)


def samples():
    events = datasets.analysis(24_000)
    shifted = (events | {"x0": events["x0"] + 0.01 * at} for at in range(1, 13))
    varied = [sa.SampleVariation(f"v{at}", one) for at, one in enumerate(shifted)]
    return sa.optimize_binning(model_of(events, varied), XS, 5, folds=2)


@pytest.mark.parametrize("search", [channels, samples])
def test_the_number_of_threads_changes_nothing(search):
    found = []
    try:
        for n_threads in (1, 3):
            sq.set_threads(n_threads)
            found.append(search().to_json())
    finally:
        sq.set_threads(None)
    assert found[0] == found[1]
