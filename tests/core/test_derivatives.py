"""Second derivatives, tensor options, and torch's transforms and compiler."""

from functools import partial

import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close

import softdtw
from softdtw.core.operators import flat_grid
from softdtw.kernels import Grid, Rule
from tests.support import reference
from tests.test_functional import COSTS, value_and_gradients

OPTIONS = {"x_lengths": [5, 3], "band": 1, "warp_penalty": 0.3, "gamma": 0.6}


def doubles(*shape, device="cpu"):
    return torch.randn(*shape, dtype=torch.float64, device=device, requires_grad=True)


def hessian_product(function, inputs, tangents):
    gradients = torch.autograd.grad(function(*inputs), inputs, create_graph=True)
    return torch.autograd.grad(gradients, inputs, tangents)


@pytest.mark.parametrize("subsequence", [False, True])
@pytest.mark.parametrize("cost", ["table", *COSTS[:3]])
def test_hessian_products_equal_those_of_enumeration(backend, cost, subsequence):
    def ours(x, y, penalty):
        options = {"gamma": 0.6, "warp_penalty": penalty, "subsequence": subsequence}
        if cost == "table":
            return softdtw.soft_dtw_from_cost(x @ y.T, **options)
        return softdtw.soft_dtw(x, y, cost=cost, **options)

    def enumerated(x, y, penalty):
        table = x @ y.T if cost == "table" else reference.cost_table(x, y, cost)
        return reference.enumerated(table.cpu(), 0.6, penalty.cpu(), subsequence)

    inputs = doubles(3, 2, device=backend), doubles(4, 2, device=backend)
    inputs += (doubles((), device=backend).square(),)
    tangents = [torch.randn_like(each) for each in inputs]
    expected = hessian_product(enumerated, inputs, tangents)
    assert_close(hessian_product(ours, inputs, tangents), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("gamma", [0.0, 0.6])
def test_the_loss_has_two_derivatives(device, cost, gamma):
    loss = softdtw.nn.SoftDTWLoss(gamma, cost=cost, band=1, warp_penalty=0.3)
    inputs = doubles(2, 5, 2, device=device), doubles(1, 4, 2, device=device)
    function = partial(loss, x_lengths=[5, 3])
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("features", [2, 5])
def test_the_alignment_is_differentiable(device, cost, features):
    inputs = doubles(2, 5, features, device=device), doubles(4, features, device=device)
    function = partial(softdtw.alignment, cost=cost, **OPTIONS)
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True)


@pytest.mark.parametrize("function", [softdtw.soft_dtw_divergence, softdtw.alignment])
@pytest.mark.parametrize("cost", ["sqeuclidean", "l1"])
def test_gamma_and_penalty_get_their_gradients(device, function, cost):
    def of(x, gamma, penalty):
        return function(x, y, gamma=gamma, warp_penalty=penalty, cost=cost, x_lengths=[5, 3])

    x, y = doubles(2, 5, 2, device=device), doubles(2, 5, 2, device=device).detach()
    inputs = x, doubles(2, device=device).exp(), doubles((), device=device).exp()
    assert_close(of(*inputs)[0], of(x, inputs[1][0].item(), inputs[2].item())[0])
    assert gradcheck(of, inputs, check_forward_ad=True, fast_mode=True)
    if function is not softdtw.alignment:
        assert gradgradcheck(of, inputs, fast_mode=True)


def test_the_gradient_of_a_small_gamma_is_accurate_in_float32(device):
    x, y = torch.randn(2, 300, 2, device=device)
    gamma = torch.tensor(0.01, requires_grad=True)
    softdtw.soft_dtw(x, y, gamma=gamma).backward()
    ahead, behind = (reference.value_and_gradients(x, y, gamma=g)[0] for g in (0.01001, 0.00999))
    assert gamma.grad.item() == pytest.approx((ahead - behind).item() / 2e-5, rel=1e-4)


def test_a_tensor_gamma_of_zero_is_hard_dtw(device):
    x, y = torch.randn(2, 30, 2, device=device)
    found = value_and_gradients(softdtw.soft_dtw, x, y, gamma=torch.tensor(0.0))
    assert_close(found, value_and_gradients(softdtw.dtw, x, y))


def test_a_third_derivative_raises():
    x, y = doubles(4, 2), doubles(5, 2)
    derivative = softdtw.soft_dtw(x, y)
    for _ in range(2):
        (derivative,) = torch.autograd.grad(derivative.square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="two derivatives"):
        derivative.sum().backward()
    function = partial(softdtw.soft_dtw, y=y.detach())
    for outer in torch.func.jacfwd, torch.func.jacrev:
        with pytest.raises(NotImplementedError, match="two derivatives"):
            outer(torch.func.hessian(function))(x.detach())


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("kind", ["series", "table"])
def test_every_nesting_of_transforms_gives_the_hessian(device, outer, inner, kind):
    x, y = doubles(3, 2, device=device).detach(), doubles(4, 2, device=device).detach()
    cost = "sqeuclidean" if kind == "series" else reference.cost_table
    expected = torch.autograd.functional.hessian(
        lambda a: reference.enumerated(reference.cost_table(a, y).cpu(), 1.0), x
    )
    assert_close(outer(inner(partial(softdtw.soft_dtw, y=y, cost=cost)))(x), expected)


def test_functional_hvp_needs_no_third_derivative():
    x, y, v = doubles(3, 3, 2).detach()
    function = partial(softdtw.soft_dtw, y=y)
    _, product = torch.autograd.functional.hvp(function, x, v)
    assert_close(product, torch.autograd.functional.vhp(function, x, v)[1])


@pytest.mark.parametrize("cost", ["sqeuclidean", "l1"])
@pytest.mark.parametrize("kind", ["soft", "sharp", "mean"])
def test_transforms_give_the_eager_result(device, kind, cost):
    def function(a, b, length):
        return softdtw.soft_dtw_divergence(a, b, kind, x_lengths=length, band=2, cost=cost)

    x, y, tangent = torch.randn(3, 4, 6, 2, device=device)
    lengths = torch.tensor([6, 2, 4, 5], device=device)
    whole = partial(function, b=y, length=lengths)
    value, grad = value_and_gradients(whole, x)
    assert_close(torch.vmap(function)(x, y, lengths), value)
    assert_close(torch.vmap(torch.func.grad(function))(x, y, lengths), grad)
    assert_close(value_and_gradients(lambda a: torch.vmap(function)(a, y, lengths), x)[1], grad)
    change = (grad * tangent).sum((1, 2))
    assert_close(torch.func.jvp(whole, (x,), (tangent,)), (value, change))
    with forward_ad.dual_level():
        assert_close(
            forward_ad.unpack_dual(whole(forward_ad.make_dual(x, tangent))).tangent, change
        )


@pytest.mark.parametrize("cost", ["sqeuclidean", lambda x, y: -x @ y.mT])
@pytest.mark.parametrize("function", [softdtw.soft_dtw, softdtw.alignment])
def test_autocast_changes_nothing(device, function, cost):
    x, y = torch.randn(2, 3, 9, 16, device=device)
    with torch.autocast(device.type, torch.bfloat16):
        found = function(x, y, cost=cost)
    assert torch.equal(found, function(x, y, cost=cost))


def every_loss(x, y, lengths, gamma):
    return (
        softdtw.nn.SoftDTWLoss(band=2, warp_penalty=0.1, divide_by_length=True)(x, y, lengths)
        + softdtw.nn.DILATELoss(gamma=0.5, cost="l1")(x, y, y_lengths=lengths)
        + softdtw.soft_dtw(x, y, gamma=gamma, cost="cosine", band=softdtw.Itakura(2.0)).sum()
        + softdtw.dtw(x, y[:, 1:], subsequence=True).sum()
        + softdtw.soft_dtw_divergence(x, y, "sharp").sum()
        + softdtw.soft_dtw_divergence(x, y, "mean").sum()
    )


@pytest.mark.real_device("the compiler traces with fake tensors of its own")
def test_compiles_whole_and_for_any_length(device):
    compiled = torch.compile(every_loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for steps, stance in (7, "default"), (11, "fail_on_recompile"):
        x, y = (torch.randn(3, steps, 2, device=device) for _ in "xy")
        lengths, gamma = (
            torch.tensor([steps, 3, 5], device=device),
            torch.tensor(0.7, device=device),
        )
        with torch.compiler.set_stance(stance):
            found = value_and_gradients(lambda a, b, g: compiled(a, b, lengths, g), x, y, gamma)  # noqa: B023
        expected = value_and_gradients(lambda a, b, g: every_loss(a, b, lengths, g), x, y, gamma)  # noqa: B023
        assert_close(found, expected)


@pytest.mark.real_device("the compiler traces with fake tensors of its own")
@pytest.mark.parametrize("dynamic", [None, True])
def test_a_compiled_loss_takes_a_new_gamma_at_each_step(device, dynamic):
    torch.compiler.reset()
    loss = softdtw.nn.SoftDTWLoss()
    compiled = torch.compile(loss, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    x, y = torch.randn(2, 3, 7, 2, device=device)
    for step in range(5):
        loss.gamma = 0.7**step
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            found = value_and_gradients(compiled, x, y)
        assert_close(found, value_and_gradients(loss, x, y))


@pytest.mark.real_device("the compiler traces with fake tensors of its own")
def test_a_compiled_gradient_transform(device):
    x, y = torch.randn(2, 6, 2, device=device)
    grad = torch.func.grad(softdtw.soft_dtw)
    assert_close(torch.compile(grad, fullgraph=True, backend="aot_eager")(x, y), grad(x, y))


@pytest.mark.real_device("it traces with fake tensors of its own")
def test_opcheck(device):
    x, y, cost = (
        torch.randn(shape, device=device) for shape in [(2, 1, 4, 3), (1, 3, 5, 3), (2, 3, 4, 5)]
    )
    penalties = torch.tensor([0.0, 0.3, 0.1], device=device).repeat(2, 1, 1)
    lengths, ops = torch.tensor([[4], [2]], device=device), torch.ops.softdtw
    soft, hard = (flat_grid(Grid(Rule(1, g, open_end=True), penalties, lengths)) for g in (0.5, 0))
    nothing, none = [False] * 4, [None] * 4
    for operator, *arguments in [
        (ops.value, x, y, *soft, nothing, none),
        (ops.end_values, cost, None, *soft, nothing, none),
        (ops.path, x, y, *hard, nothing, none),
        (ops.gradient, x, y, *soft, [True] * 4, none),
        (ops.gradient, cost, None, *soft, [True, False, False, False], none),
        (ops.hessian_product, x, y, *soft, [True] * 4, [x, y, penalties, None]),
        (ops.hessian_product, x, y, *soft, [True, False, False, False], [*none[:3], cost]),
        (ops.finite_and_not_negative, penalties, "penalties"),
        (ops.sweep, x.clone().requires_grad_(), y, *soft, [True, *nothing[1:]], True, x.dtype),
    ]:
        torch.library.opcheck(operator.default, tuple(arguments))
