"""Branch and bound, and the error of a retention, against scorequant's faster backend."""

from collections.abc import Iterator
from functools import partial

import scorequant

import scorebin
from benches.peers.timing import Row, timed
from scorebin import datasets

ON_NUMPY = scorequant.ExecutionConfig(backend="numpy")


def rows() -> Iterator[Row]:
    for case, (scores, weights), n_bins in [
        ("gaussian(24, 2)", datasets.gaussian(24, 2), 3),
        ("gaussian(26, 3)", datasets.gaussian(26, 3), 4),
        ("peak(22)", datasets.peak(22), 4),
        ("templates(24, 4)", datasets.templates(24, 4), 5),
    ]:
        problem = {"weights": weights, "n_bins": n_bins}
        seconds, proof = timed(partial(scorebin.certify.certify_partition, scores, **problem))
        peer_seconds, peer_proof = timed(
            partial(scorequant.certify.certify_partition, scores, **problem, execution=ON_NUMPY)
        )
        assert proof.status == peer_proof.status == "optimal"
        assert abs(proof.objective - peer_proof.objective) < 1e-9
        yield Row(
            "certify_partition", f"{case}, {n_bins} bins", seconds, "scorequant", peer_seconds, 50
        )

    scores, _ = datasets.templates(1_000_000, 4)
    labels = scorebin.fit_quantizer(scores[:10_000], n_bins=16).predict_scores(scores)
    seconds, _ = timed(partial(scorebin.retention_uncertainty, scores, labels))
    peer_seconds, _ = timed(
        partial(scorequant.retention_uncertainty, scores, labels, execution=ON_NUMPY)
    )
    yield Row(
        "retention_uncertainty",
        "templates(1_000_000, 4), 16 bins",
        seconds,
        "scorequant",
        peer_seconds,
        10,
    )
