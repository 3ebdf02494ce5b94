import numpy as np
import pytest

from scorebin import ContractError
from scorebin import analysis as sa
from scorebin.audit import audit_binning

from ..analysis.test_systematics import B, S, exact, simple


@pytest.mark.parametrize(("size", "verdict"), [(0.1, "covers"), (0.8, "under-covers")])
def test_a_variation_with_the_signals_shape_is_all_bias(size, verdict):
    hidden = sa.SampleVariation("generator", {"b": exact(B + size * S)})
    binning, model = simple(sa.Normalization("b", "b", 0.05), hidden)
    audit = audit_binning(binning, model, "generator")
    assert [one.shift for one in audit.findings] == pytest.approx([-size, size], rel=1e-4)
    assert audit.verdict == verdict
    assert audit.uncertainty == pytest.approx(
        simple(sa.Normalization("b", "b", 0.05))[0].sigma, rel=0.01
    )
    assert audit.statistical_uncertainty == pytest.approx(np.sum(S**2 / (S + B)) ** -0.5, rel=0.01)
    assert len(audit_binning(binning, model).findings) == 4
    with pytest.raises(ContractError, match="'herwig'"):
        audit_binning(binning, model, ["herwig"])
