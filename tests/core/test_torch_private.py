"""If one of these fails, torch has changed an interface that `core/torch_private.py` relies on."""

import re
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import softdtw
from softdtw.core import torch_private


def test_transforms_and_forward_mode_are_seen():
    seen = [torch_private.is_transformed()]
    torch.vmap(lambda x: seen.append(torch_private.is_transformed()) or x)(torch.ones(2))
    with forward_ad.dual_level():
        seen.append(torch_private.is_transformed())
    assert seen == [False, True, True]


def test_a_dispatch_mode_is_seen():
    with FlopCounterMode(display=False):
        assert torch_private.is_traced(torch.ones(2))
    assert not torch_private.is_traced(torch.ones(2))


class Square(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x * x)
    setup_context = staticmethod(lambda ctx, inputs, _: ctx.save_for_backward(*inputs))
    backward = staticmethod(lambda ctx, weight: 2 * ctx.saved_tensors[0] * weight)


def test_a_function_can_be_applied_without_its_signature_being_read():
    x = torch.tensor(3.0, requires_grad=True)
    assert torch.autograd.grad(torch_private.apply_quickly(Square, x), x)[0] == 6
    assert torch.func.grad(lambda x: torch_private.apply_quickly(Square, x))(x) == 6


def test_forward_mode_can_be_turned_back_on():
    with forward_ad.dual_level(), torch.inference_mode(False), torch_private.forward_mode_enabled():
        assert forward_ad._is_fwd_grad_enabled()


def test_a_tensor_can_assert():
    with pytest.raises(RuntimeError, match="the message"):
        torch_private.assert_on_device(torch.tensor(False), "the message")


def test_no_other_module_uses_a_private_interface_of_torch():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*\._(?!_)|from torch\S* import _")
    package = Path(softdtw.__file__).parent
    users = {path.name for path in package.rglob("*.py") if private.search(path.read_text("utf-8"))}
    assert users == {"torch_private.py"}
