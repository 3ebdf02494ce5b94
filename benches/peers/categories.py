"""Categories on several observables, against gato-hep and against scikit-learn's network."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from gatohep.models import gato_gmm_model
from sklearn.neural_network import MLPClassifier

from benches.categories import CASES, JETS, N_ROWS, plain_significance
from benches.peers.timing import Row, timed
from scorebin import analysis as sa
from tests.analysis.models import model_of, two_signals_model

Events = dict[str, Any]


def gato(events: Events, n_bins: int) -> Callable[[Events], Any]:
    """The settings of its README, with each step as a graph. Returns what labels events."""

    def inputs(table: Events) -> Any:
        return tf.constant(np.column_stack([table["p1"], table["p2"]]), tf.float32)

    weights, data = tf.constant(events["weight"], tf.float32), {}
    for name in np.unique(events["process"]).tolist():
        is_own = events["process"] == name
        data[name] = {"NN_output": inputs(events)[is_own], "weight": weights[is_own]}
    tf.random.set_seed(0)
    mixture = gato_gmm_model(n_cats=n_bins, dim=2, temperature=0.3, mean_norm="softmax")
    optimiser = tf.keras.optimizers.RMSprop(0.05)

    # Under XLA, its gradients on these events are NaN.
    @tf.function
    def step(data: Any) -> Any:
        with tf.GradientTape() as tape:
            found = mixture.get_differentiable_significance(data, signal_labels=["s1", "s2"])
            loss = -tf.sqrt(found["s1"] * found["s2"])
        variables = mixture.trainable_variables
        optimiser.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    assert np.isfinite([step(data) for _ in range(100)]).all(), "the peer's training failed"
    return lambda table: mixture.get_bin_indices(inputs(table)).numpy()


def against_gato(n_bins: int) -> Row:
    make, model, figure, choose = CASES[f"two-signals-{n_bins}"]
    events, new = make(N_ROWS, 0), make(N_ROWS, 100)
    seconds, ours = timed(lambda: choose(model(events)))
    start, label = time.perf_counter(), gato(events, n_bins)
    peer_seconds = time.perf_counter() - start
    used, labels = np.unique(label(new), return_inverse=True)
    judge = two_signals_model(new | {"label": labels})
    theirs = plain_significance(sa.from_edges(judge, "label", np.arange(len(used) + 1)), judge)
    case = f"two_signals({N_ROWS:_}), {n_bins} bins"
    return Row(
        "optimize_binning", case, seconds, "gato-hep", peer_seconds, 20, figure(ours, judge), theirs
    )


def against_network() -> Row:
    """The peer's time is that of training alone. Its outputs are then binned by scorebin."""
    make, model, figure, choose = CASES["jets"]
    events, new = make(N_ROWS, 0), make(N_ROWS, 100)
    seconds, ours = timed(lambda: choose(model(events)))
    tables = [np.column_stack([one[name] for name in JETS]) for one in (events, new)]
    tables = [(table - tables[0].mean(axis=0)) / tables[0].std(axis=0) for table in tables]
    network, start = MLPClassifier((64, 64, 64), max_iter=25, random_state=0), time.perf_counter()
    network.fit(tables[0], events["process"])
    peer_seconds, outputs = time.perf_counter() - start, [f"is_{name}" for name in network.classes_]
    trained, judge = (
        model_of(one | dict(zip(outputs, network.predict_proba(table).T, strict=True)))
        for one, table in zip((events, new), tables, strict=True)
    )
    binnings = ours, sa.optimize_binning(trained, outputs, 8)
    figures = (1 / figure(binning, judge) for binning in binnings)
    case = f"four_vectors({N_ROWS:_}), six raw columns, 8 bins"
    return Row("optimize_binning", case, seconds, "MLPClassifier", peer_seconds, 2, *figures)


def rows() -> Iterator[Row]:
    yield from map(against_gato, (5, 10))
    yield against_network()
