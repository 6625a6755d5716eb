"""Step rules and open ends, against the enumeration of every path and against other libraries."""

import math

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import softdtw
from softdtw import Steps
from tests.support import reference
from tests.test_functional import value_and_gradients

RULES = {
    "monotonic": Steps((0, 0, math.inf)),
    "symmetric2": Steps(weights=(2, 1, 1)),
    "penalties": Steps((0, 0.2, 0.7)),
    "everything": Steps((0.4, 0.1, 0.3), (1.5, 0.5, 0)),
    "no diagonal": Steps((math.inf, 0, 0)),
}
every_rule = pytest.mark.parametrize("rule", RULES)
every_end = pytest.mark.parametrize("subsequence", [False, True, "prefix", "suffix"])


def option(rule):
    return rule if rule in ("monotonic", "symmetric2") else RULES[rule]


def doubles(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@every_rule
@every_end
@pytest.mark.parametrize("gamma", [0.0, 0.7])
def test_ragged_series_and_tables_equal_enumeration(backend, rule, subsequence, gamma):
    x, y, lengths = doubles(2, 4, 2), doubles(2, 4, 2), ([4, 3], [3, 2])
    exact = {"penalty": 0.25, "subsequence": subsequence, "steps": RULES[rule]}
    options = {"gamma": gamma, "warp_penalty": 0.25, "subsequence": subsequence}
    options |= {"steps": option(rule), "x_lengths": lengths[0], "y_lengths": lengths[1]}

    def tables(x, y):
        each = zip(reference.cost_table(x, y), *lengths, strict=True)
        return [table[:n, :m] for table, n, m in each]

    def from_cost(x, y):
        return softdtw.soft_dtw_from_cost(reference.cost_table(x, y), **options)

    expected = value_and_gradients(
        lambda *s: torch.stack([reference.enumerated(k, gamma, **exact) for k in tables(*s)]), x, y
    )
    cells = [reference.enumerated_alignment(each, gamma, **exact) for each in tables(x, y)]
    x, y = x.to(backend), y.to(backend)
    table = reference.cost_table(x, y)
    assert_close(
        value_and_gradients(softdtw.soft_dtw, x, y, **options), expected, check_device=False
    )
    assert_close(value_and_gradients(from_cost, x, y), expected, check_device=False)
    for found in softdtw.alignment(x, y, **options), softdtw.alignment_from_cost(table, **options):
        for own, wanted in zip(found.cpu(), cells, strict=True):
            assert_close(
                own, torch.nn.functional.pad(wanted, (0, 4 - wanted.shape[1], 0, 4 - len(wanted)))
            )
    if gamma == 0:
        for paths in (
            softdtw.warping_path(x, y, **options),
            softdtw.warping_path_from_cost(table, **options),
        ):
            assert [each.tolist() for each in paths] == [each.nonzero().tolist() for each in cells]


@pytest.mark.parametrize("rule", ["monotonic", "everything"])
@pytest.mark.parametrize("subsequence", [False, True])
@pytest.mark.parametrize("cost", ["table", "euclidean"])
def test_second_derivatives_and_those_of_the_alignment_equal_enumeration(
    backend, rule, subsequence, cost
):
    def ours(x, y, penalty):
        options = {"gamma": 0.6, "warp_penalty": penalty, "subsequence": subsequence}
        options["steps"] = RULES[rule]
        if cost == "table":
            both = softdtw.soft_dtw_from_cost, softdtw.alignment_from_cost
            return [function(x @ y.T, **options) for function in both]
        return [f(x, y, cost=cost, **options) for f in (softdtw.soft_dtw, softdtw.alignment)]

    def enumerated(x, y, penalty):
        table = (x @ y.T if cost == "table" else reference.cost_table(x, y, cost)).cpu()
        options = {"penalty": penalty.cpu(), "subsequence": subsequence, "steps": RULES[rule]}
        both = reference.enumerated, reference.enumerated_alignment
        return [function(table, 0.6, **options).to(backend) for function in both]

    inputs = [
        each.to(backend).requires_grad_()
        for each in (doubles(4, 2), doubles(3, 2), doubles(()).exp())
    ]
    tangents, weights = [torch.randn_like(each) for each in inputs], doubles(4, 3).to(backend)

    def derivatives(function):
        value, alignment = function(*inputs)
        gradients = torch.autograd.grad(value, inputs, create_graph=True)
        return (
            torch.autograd.grad(gradients, inputs, tangents, retain_graph=True),
            torch.autograd.grad(alignment, inputs, weights),
            torch.func.jvp(lambda *a: function(*a)[1], tuple(inputs), tuple(tangents))[1],
        )

    assert_close(derivatives(ours), derivatives(enumerated))


@pytest.mark.parametrize("rule", ["penalties", "everything", "monotonic"])
@pytest.mark.parametrize("m", [4, 5])
def test_a_divergence_has_its_derivatives_under_any_rule(device, rule, m):
    def loss(x, y, gamma):
        return softdtw.soft_dtw_divergence(x, y, gamma=gamma, steps=RULES[rule], y_lengths=[4, 3])

    x, y, gamma = (
        each.to(device).requires_grad_()
        for each in (doubles(2, 5, 2), doubles(2, m, 2), doubles(2).exp())
    )
    sides = (x[0], y[0, :4]), (x[0], x[0]), (y[0, :4], y[0, :4])
    terms = [
        reference.enumerated(reference.cost_table(*k).cpu(), gamma[0].item(), steps=RULES[rule])
        for k in sides
    ]
    assert_close(loss(x, y, gamma)[0].cpu(), terms[0] - (terms[1] + terms[2]) / 2)
    assert gradcheck(lambda x, y: loss(x, y, 0.5), (x, y), fast_mode=True)
    assert gradcheck(loss, (x, y, gamma), fast_mode=True)
    assert gradgradcheck(loss, (x, y, gamma), fast_mode=True)


@pytest.mark.parametrize("kind", ["sharp", "mean"])
def test_the_other_divergences_weigh_costs_and_obey_forbidden_steps(kind):
    steps, x, y = Steps((0.3, 0, math.inf), (2, 1, 1)), doubles(5, 2), doubles(3, 2)

    def f(a, b):
        totals, _ = reference.path_totals(reference.cost_table(a, b), steps=steps)
        costs, _ = reference.path_totals(
            reference.cost_table(a, b), steps=Steps((0, 0, math.inf), (2, 1, 1))
        )
        return costs.mean() if kind == "mean" else costs @ torch.softmax(-totals, 0)

    assert_close(
        softdtw.soft_dtw_divergence(x, y, kind, steps=steps), f(x, y) - f(x, x) / 2 - f(y, y) / 2
    )


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_with_fewer_frames_than_tokens_there_is_no_monotonic_path(backend, gamma):
    cost = torch.rand(2, 6, 5, device=backend)
    options = {"steps": "monotonic", "x_lengths": [6, 4]}
    value, gradient = value_and_gradients(softdtw.soft_dtw_from_cost, cost, gamma=gamma, **options)
    assert value.isinf().tolist() == [False, True] and not gradient[1].any()
    assert_close(gradient[0].sum(1), torch.ones(6, device=backend))
    assert [len(each) for each in softdtw.warping_path_from_cost(cost, **options)] == [6, 0]


def test_the_monotonic_value_is_the_forward_sum(device):
    # CTC with a blank that never comes, and no token twice, sums over the same paths.
    log_p = torch.randn(3, 40, 7).log_softmax(-1)
    with_blank = torch.nn.functional.pad(log_p, (1, 0), value=-1e30).transpose(0, 1)
    tokens = torch.arange(1, 8).expand(3, 7)
    expected = torch.nn.functional.ctc_loss(with_blank, tokens, [40] * 3, [7] * 3, reduction="none")
    assert_close(softdtw.soft_dtw_from_cost(-log_p.to(device), steps="monotonic").cpu(), expected)


def test_monotonic_paths_in_float32_are_the_best_ones(device):
    cost = -torch.randn(8, 512, 128).log_softmax(-1)
    paths = softdtw.warping_path_from_cost(cost.to(device), steps="monotonic")
    for table, path in zip(cost.double(), paths, strict=True):
        best, _ = reference.value_and_alignment(table, 0, steps=RULES["monotonic"])
        assert table[tuple(path.cpu().T)].sum() < best + 1e-3


def test_a_weight_of_zero_does_not_open_a_forbidden_cell(backend):
    cost = torch.tensor([[0.0, math.inf, 0.0]], dtype=torch.float64, device=backend)
    for gamma in 0, 1:
        assert softdtw.soft_dtw_from_cost(cost, gamma=gamma, steps=RULES["everything"]) == math.inf


def test_symmetric2_is_the_default_of_dtw_python():
    dtw = pytest.importorskip("dtw").dtw
    x, y = np.random.default_rng(0).normal(size=(2, 40, 3))
    theirs, options = dtw(x, y[:30]), {"cost": "euclidean", "steps": "symmetric2"}
    assert softdtw.dtw(x, y[:30], **options) == pytest.approx(theirs.distance)
    path = softdtw.warping_path(x, y[:30], **options)
    assert path.T.tolist() == [theirs.index1.tolist(), theirs.index2.tolist()]


def test_penalties_and_weights_are_those_of_librosa():
    librosa = pytest.importorskip("librosa")
    cost = np.random.default_rng(0).random((20, 30))
    # Its steps are in the order (both, y alone, x alone).
    totals, path = librosa.sequence.dtw(
        C=cost, weights_add=np.array([0.1, 0.5, 0.2]), weights_mul=np.array([2.0, 1.5, 1.0])
    )
    steps = Steps((0.1, 0.2, 0.5), (2.0, 1.0, 1.5))
    assert softdtw.soft_dtw_from_cost(cost, gamma=0, steps=steps) == pytest.approx(totals[-1, -1])
    assert softdtw.warping_path_from_cost(cost, steps=steps).tolist() == path[::-1].tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"penalties": (0, 1)},
        {"penalties": (0, -1, 0)},
        {"penalties": (math.inf,) * 3},
        {"weights": (1, math.inf, 1)},
        {"weights": 2},
    ],
    ids=str,
)
def test_bad_steps_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        Steps(**options)


def test_a_bad_subsequence_is_named():
    with pytest.raises(ValueError, match="'prefix' or 'suffix', got 'start'"):
        softdtw.dtw(torch.zeros(3), torch.zeros(3), subsequence="start")
