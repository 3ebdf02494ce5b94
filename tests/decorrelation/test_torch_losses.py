"""The PyTorch losses against their definitions, and their gradients against finite differences."""

import numpy as np
import pytest

from scorebin import ContractError, decorrelation

torch = pytest.importorskip("torch")
Adversary, DisCo = decorrelation.Adversary, decorrelation.DisCo
Flatness, MoDe = decorrelation.Flatness, decorrelation.MoDe

# A reversal of -1 leaves the true gradient.
LOSSES = {
    "DisCo": DisCo,
    "flatness": lambda: Flatness(4),
    "MoDe 1": lambda: MoDe(1, [0, 0.2, 0.5, 0.7, 1]),
    "MoDe 3": lambda: MoDe(3, 6),
    "adversary": lambda: Adversary("continuous", hidden=(8, 8), reversal=-1).double(),
}


@pytest.fixture
def batch():
    torch.manual_seed(0)
    nuisance = torch.rand(60, dtype=torch.float64)
    output = (nuisance**2 + torch.rand_like(nuisance)).div(2).requires_grad_()
    return output, nuisance, torch.rand_like(nuisance) - 0.2


@pytest.fixture(params=LOSSES)
def loss(request):
    torch.manual_seed(1)
    return LOSSES[request.param]()


def test_gradcheck(loss, batch):
    output, *rest = batch
    assert torch.autograd.gradcheck(lambda values: loss(values, *rest), output)


def test_gradcheck_by_a_second_network_and_of_the_two_point_adversary(batch):
    output, nuisance, weights = batch
    adversary = Adversary(reversal=-1).double()
    is_up, labels = nuisance > 0.5, weights > 0.3
    assert torch.autograd.gradcheck(lambda x: adversary(x, is_up, weights, labels=labels), output)
    both = output, nuisance[:, None].requires_grad_()
    assert torch.autograd.gradcheck(lambda x, y: DisCo()(x, y, weights), both)


def test_variation_weights_equal_repeated_events(loss, batch):
    output = batch[0]
    scales, weights = torch.tensor([0.1, 0.3, 0.4, 0.6, 0.9]), torch.rand(60, 5) - 0.1
    repeated = loss(output.repeat_interleave(5), scales.repeat(60), weights.flatten())
    assert loss(output, scales, weights).item() == pytest.approx(repeated.item(), rel=1e-12)


def test_weights_cancel_and_have_no_unit(loss, batch):
    output, nuisance, weights = (each.detach() for each in batch)
    rows = torch.tensor([*range(60), 3, 3, 4])
    padded = torch.cat([weights, torch.tensor([5.0, -5.0, 0.0])]) * 1e-30
    found = loss(output[rows], nuisance[rows], padded)
    assert found.item() == pytest.approx(loss(output, nuisance, weights).item(), rel=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_columns_of_lower_precision_keep_their_type(loss, batch, dtype):
    output, nuisance, weights = batch
    column = output.detach().to(dtype)[:, None].requires_grad_()
    expected = loss(column.double(), nuisance, weights).item()
    found = loss.to(dtype)(column, nuisance.numpy(), weights[:, None])
    found.backward()
    assert found.dtype == column.grad.dtype == dtype
    assert found.item() == pytest.approx(expected, rel=8 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("penalty", [DisCo(), Flatness(), MoDe(2)])
@pytest.mark.parametrize("constant", [0, 1])
def test_a_constant_gives_zero_and_a_finite_gradient(penalty, batch, constant):
    arguments = list(batch)
    arguments[constant] = torch.full((60,), 0.3, requires_grad=constant == 0)
    value = penalty(*arguments)
    value.backward()
    assert value.item() == 0
    assert arguments[0].grad.isfinite().all()


def test_disco_matches_dense_autograd_through_ties(batch):
    x, y = (each.detach().round(decimals=1).requires_grad_() for each in batch[:2])
    shares = batch[2] / batch[2].sum()

    def centred(values):
        distances = (values[:, None] - values).abs()
        means = distances @ shares
        return distances - means - means[:, None] + shares @ means

    a, b = centred(x), centred(y)
    xy, xx, yy = (shares @ product @ shares for product in (a * b, a * a, b * b))
    found, expected = (
        (value, *torch.autograd.grad(3 * value, (x, y)))
        for value in (DisCo()(x, y, shares), xy / (xx * yy).sqrt())
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("order", [0, 1, 2, 4])
def test_mode_matches_a_polynomial_fit_at_every_output(batch, order, monkeypatch):
    monkeypatch.setattr("scorebin.decorrelation._torch.penalties._WALK_NUMBERS", 100)
    output, nuisance, weights = (each.detach().numpy() for each in batch)
    nuisance, weights = np.floor(7 * nuisance), weights + 0.15
    points = np.unique(nuisance)
    shares = np.array([weights[nuisance == point].sum() for point in points]) / weights.sum()
    expected, ordered = 0.0, np.sort(output)
    for cut, gap in zip(ordered, np.diff(ordered), strict=False):
        passed = [np.average(output <= cut, weights=weights * (nuisance == at)) for at in points]
        fitted = np.polyval(np.polyfit(points, passed, order, w=np.sqrt(shares)), points)
        expected += gap * shares @ (passed - fitted) ** 2
    penalty = MoDe(order) if order else Flatness()
    assert penalty(batch[0], nuisance, weights).item() == pytest.approx(expected, rel=1e-10)


def test_mode_allows_exactly_its_order_across_wide_bins():
    nuisance = np.linspace(0, 1, 50) ** 2
    output = torch.tensor([0.0, 1.0], dtype=torch.float64).repeat_interleave(50)
    arguments = output, np.tile(nuisance, 2), np.r_[nuisance**2, 1 - nuisance**2]
    assert MoDe(2, 5)(*arguments) < 1e-25
    assert MoDe(1, 5)(*arguments) > 1e-3


def test_adversary_losses_are_the_plain_formulas(batch):
    output, nuisance, weights = batch
    labels, is_up = (weights > 0.3).double(), (nuisance > 0.5).double()
    for kind, target, formula in (
        ("two-point", is_up, torch.nn.BCEWithLogitsLoss(reduction="none")),
        ("continuous", nuisance, torch.nn.MSELoss(reduction="none")),
    ):
        adversary = Adversary(kind).double()
        guess = adversary.network(torch.stack([output, labels], 1))[:, 0]
        expected = formula(guess, target) @ weights / weights.sum()
        torch.testing.assert_close(adversary(output, target, weights, labels=labels), expected)


def test_reversal_turns_the_classifiers_gradient_only(batch):
    adversary = Adversary("continuous").double()
    gradients = {}
    for adversary.reversal in (-1, 10):
        by = batch[0], adversary.network[0].weight
        gradients[adversary.reversal] = torch.autograd.grad(adversary(*batch), by)
    assert gradients[-1][0].abs().max() > 1e-5
    torch.testing.assert_close(gradients[10], (-10 * gradients[-1][0], gradients[-1][1]))


def test_bad_batches_are_refused(loss, batch):
    output, nuisance, weights = batch
    for arguments, message in (
        ((output, nuisance[1:]), "length 59"),
        ((output, nuisance, -weights), "positive sum"),
        ((output, nuisance * np.nan), "nuisance must be finite"),
        ((output.reshape(30, 2), nuisance), "one value an event"),
        ((output, nuisance, output), r"weights.detach\(\)"),
        ((output, None), "nuisance must be an array"),
    ):
        with pytest.raises(ContractError, match=message):
            loss(*arguments)


def test_meaningless_requests_are_refused(batch):
    output, nuisance, _ = batch
    with pytest.raises(ContractError, match="bin 0 has no positive net weight"):
        Flatness([0, 0.1, 1])(output, nuisance, nuisance - 0.1)
    with pytest.raises(ContractError, match="two-point nuisance must be 0 or 1"):
        Adversary().double()(output, nuisance)
    with pytest.raises(ContractError, match="at least 4 bins"):
        MoDe(2, 3)


@pytest.mark.parametrize("loss", [Flatness(8), MoDe(1, 8), DisCo()], ids=type)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_gradients_are_the_rounded_true_ones(loss, dtype):
    generator = torch.Generator().manual_seed(0)
    mass = torch.rand(16_384, generator=generator)
    noise = torch.randn(len(mass), generator=generator)
    low = torch.sigmoid(noise + 2 * mass**2).to(dtype).requires_grad_()
    high = low.detach().double().requires_grad_()
    (1024 * loss(low, mass) + 1024 * loss(high, mass)).backward()
    assert (low.grad - high.grad).norm() < 0.01 * high.grad.norm()


def test_disco_refuses_a_second_derivative_and_still_gives_the_first():
    values = torch.rand(200, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    point = torch.tensor([1, 0.5], dtype=torch.float64, requires_grad=True)

    def penalty(coefficients):
        return DisCo()(torch.sigmoid(values @ coefficients), values[:, 1])

    (plain,) = torch.autograd.grad(penalty(point), point)
    (kept,) = torch.autograd.grad(penalty(point), point, create_graph=True)
    assert torch.equal(plain, kept)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.functional.hessian(penalty, point)
