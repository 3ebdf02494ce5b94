import subprocess

import numpy as np
import pytest
from scipy import stats

from scorebin import ContractError
from scorebin.audit import Sample, audit_classifier, plot_sculpting, sculpting
from scorebin.decorrelation import ConditionalQuantile


def background(seed, n_rows=200_000):
    """A classifier's output that peaks with the mass, and each event's true quantile."""
    rng = np.random.default_rng(seed)
    mass, pull = 50 + rng.exponential(50, n_rows), rng.normal(size=n_rows)
    logit = 3 * np.exp(-0.5 * ((mass - 85) / 15) ** 2) + pull * (0.8 + mass / 400) - 3
    return 1 / (1 + np.exp(-logit)), mass, stats.norm.cdf(pull)


@pytest.fixture(scope="module", params=["plain", "signed"])
def fitted(request):
    output, mass, _ = background(0)
    signs = np.where(np.arange(len(mass)) % 10, 1e-3, -1e-3)
    return ConditionalQuantile.fit(output, mass, signs if request.param == "signed" else None)


def test_it_finds_the_true_quantile_also_in_the_tails(fitted):
    output, mass, truth = background(1, 1_000_000)
    found = fitted.transform(output, mass)
    assert np.sqrt(np.mean((found - truth) ** 2)) < 0.015
    for low, high in ((50, 65), (65, 80), (80, 90), (90, 120), (120, 300)):
        own = found[(mass >= low) & (mass < high)]
        assert np.mean(own > 0.9) == pytest.approx(0.1, rel=0.08)
        assert np.mean(own > 0.995) == pytest.approx(0.005, rel=0.3)


def test_it_rises_with_the_output_and_has_no_steps_in_the_nuisance(fitted):
    output, mass = np.meshgrid(np.linspace(-0.1, 1.1, 400), np.linspace(0, 300, 6_000))
    found = fitted.transform(output.ravel(), mass.ravel()).reshape(output.shape)
    assert np.diff(found, axis=1).min() >= -1e-15
    assert np.abs(np.diff(found, axis=0)).max() < 0.01
    assert 0 <= found.min() < found.max() <= 1


def test_it_saves_and_compiles(fitted, tmp_path):
    output, mass, _ = background(2, 500)
    expected = fitted.transform(1.2 * output - 0.1, mass - 20)
    loaded = ConditionalQuantile.load(fitted.save(tmp_path / "q.json"))
    np.testing.assert_array_equal(loaded.transform(1.2 * output - 0.1, mass - 20), expected)
    loop = 'while (scanf("%lf %lf", &a, &b) == 2) printf("%.17g ", f(a, b));'
    main = f"int main() {{ double a, b; {loop} }}"
    (tmp_path / "main.cpp").write_text(f"{fitted.to_cpp('f')}#include <stdio.h>\n{main}")
    subprocess.run(
        ["c++", "-std=c++11", "-Wall", "-Werror", "main.cpp", "-o", "main"],
        cwd=tmp_path,
        check=True,
    )
    text = " ".join(map(str, np.column_stack([1.2 * output - 0.1, mass - 20]).ravel()))
    said = subprocess.run(
        [tmp_path / "main"], input=text, text=True, capture_output=True, check=True
    )
    np.testing.assert_allclose(np.array(said.stdout.split(), float), expected, atol=1e-14)
    (tmp_path / "q.json").write_text(fitted.to_json()[:-50])
    with pytest.raises(ContractError, match="truncated"):
        ConditionalQuantile.load(tmp_path / "q.json")


def test_sculpting_falls_to_that_of_a_random_cut(fitted):
    output, mass, _ = background(3, 20_000)
    signal, edges = np.linspace(0.5, 1, 1_001), np.linspace(50, 250, 21)
    raw = sculpting(Sample(signal, output), mass, 0.5, edges)
    passing, failing = (
        np.histogram(mass[cut], edges)[0] for cut in (output >= 0.75, output < 0.75)
    )
    p, q = passing / passing.sum(), failing / failing.sum()
    assert raw.jsd[0] == pytest.approx(
        stats.entropy((p + q) / 2, base=2)
        - (stats.entropy(p, base=2) + stats.entropy(q, base=2)) / 2
    )
    flat = sculpting(Sample(signal, fitted.transform(output, mass)), mass, 0.5, edges)
    assert flat.jsd[0] < 2.5 * flat.floor[0] < raw.jsd[0] / 30
    randoms = [
        sculpting(Sample(signal, np.random.default_rng(seed).random(20_000)), mass, 0.5, edges)
        for seed in range(60)
    ]
    assert np.mean([one.jsd for one in randoms]) == pytest.approx(flat.floor[0], rel=0.15)
    assert plot_sculpting({"raw": raw, "flat": flat}).axes[0].lines[3].get_xydata().tolist() == [
        [flat.rejections[0], 1 / flat.jsd[0]]
    ]
    assert "1 / JSD" in str(
        audit_classifier(
            Sample(signal, output), {}, {"v": Sample(signal, output**2)}, nuisance=mass
        )
    )


def test_a_constant_nuisance_is_refused():
    with pytest.raises(ContractError, match="at least two values"):
        ConditionalQuantile.fit(np.arange(9), np.ones(9))
