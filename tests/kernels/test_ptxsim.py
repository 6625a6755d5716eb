"""Plain kernels that the simulator must get right, and broken ones that it must catch."""

import pytest
import torch

pytest.importorskip("triton")

import triton
import triton.language as tl

from tests.support.ptxsim.device import KernelError

pytestmark = [
    pytest.mark.usefixtures("simulator"),
    pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION"),
]


@triton.jit
def add(
    x,
    y,
    out,
    n,
    BLOCK: tl.constexpr,
    SLACK: tl.constexpr,
):
    k = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = k < n + SLACK
    tl.store(out + k, tl.load(x + k, inside) + tl.load(y + k, inside), inside)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    k = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + k, k < n, -float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + tl.program_id(0) * n + k, weights / tl.sum(weights, 0), k < n)


@triton.jit
def cumsum(x, out, BLOCK: tl.constexpr):
    k = tl.arange(0, BLOCK)
    tl.store(out + k, tl.cumsum(tl.load(x + k), 0))


@triton.jit
def transpose(x, out, N: tl.constexpr):
    k = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + k, tl.load(x + k).T)


@triton.jit
def divide(x, y, out, BLOCK: tl.constexpr):
    k = tl.arange(0, BLOCK)
    a, b = tl.load(x + k), tl.load(y + k)
    tl.store(out + k, a // b * 1000 + a % b)


@triton.jit
def count(total, ATOMIC: tl.constexpr):
    if ATOMIC:
        tl.atomic_add(total, 1, sem="relaxed")
    else:
        tl.store(total, tl.load(total) + 1)


@triton.jit
def reverse_in_place(x, BLOCK: tl.constexpr, BARRIER: tl.constexpr):
    k = tl.arange(0, BLOCK)
    found = tl.load(x + (BLOCK - 1 - k))
    if BARRIER:
        tl.debug_barrier()
    tl.store(x + k, found)


@triton.jit
def relay(flags, BY_TICKET: tl.constexpr):
    place = tl.atomic_add(flags, 1, sem="relaxed") if BY_TICKET else tl.program_id(0)
    while tl.load(flags + 1 + place, volatile=True) == 0:
        pass
    tl.atomic_xchg(flags + 2 + place, place + 2, sem="relaxed")


@triton.jit
def false_promise(x, out, shift):
    k = tl.arange(0, 128)
    tl.store(out + k, tl.load(x + tl.multiple_of(shift * 3, 16) + k))


def test_a_sum_and_the_bytes_that_it_moves(simulator):
    x, y, out = torch.randn(3, 1000)
    add[(4,)](x, y, out, 1000, 256, 0)
    assert torch.equal(out, x + y) and simulator.bytes_moved == 12_000


@pytest.mark.parametrize(
    ("dtype", "warps", "error"), [(torch.float32, 1, 2e-6), (torch.float64, 4, 1e-14)]
)
def test_reductions_and_exponentials(dtype, warps, error):
    x = torch.randn(5, 300, dtype=dtype)
    softmax[(5,)](x, out := torch.empty_like(x), 300, 512, num_warps=warps)
    torch.testing.assert_close(out, x.softmax(1), rtol=error, atol=0)


def test_a_scan_across_warps():
    x = torch.randint(-(2**40), 2**40, (512,))
    cumsum[(1,)](x, out := torch.empty_like(x), 512, num_warps=4)
    assert torch.equal(out, x.cumsum(0))


@pytest.mark.parametrize(("dtype", "warps"), [(torch.float32, 1), (torch.int16, 4)])
def test_a_transposition_through_shared_memory(dtype, warps):
    x = torch.arange(32 * 32).view(32, 32).to(dtype)
    transpose[(1,)](x, out := torch.empty_like(x), 32, num_warps=warps)
    assert torch.equal(out, x.T)


def test_lanes_that_part_ways():
    # Those with small numbers take a shorter branch.
    x, y = torch.randint(-(2**33), 2**33, (64,)), torch.randint(1, 999, (64,))
    divide[(1,)](x, y, out := torch.empty_like(x), 64, num_warps=1)
    assert torch.equal(out, x.div(y, rounding_mode="trunc") * 1000 + x.fmod(y))


def test_a_race_between_blocks(simulator):
    def counted(atomic):
        count[(200,)](total := torch.zeros(1, dtype=torch.int32), atomic, num_warps=1)
        return total

    assert counted(True) == 200
    with pytest.raises(KernelError, match="race"):
        counted(False)
    simulator.find_races = False
    assert counted(False) < 200


def test_a_race_between_warps():
    reverse_in_place[(1,)](x := torch.arange(128.0), 128, True)
    assert torch.equal(x, torch.arange(128.0).flip(0))
    with pytest.raises(KernelError, match="race"):
        reverse_in_place[(1,)](x, 128, False)


def test_blocks_that_wait_in_the_order_of_their_numbers_deadlock(simulator):
    def relayed(by_ticket):
        flags = torch.tensor([0, 1] + [0] * 40, dtype=torch.int32)
        relay[(40,)](flags, by_ticket, num_warps=2)
        return flags[1:].tolist()

    simulator.resident = 3
    assert relayed(True) == list(range(1, 42))
    with pytest.raises(KernelError, match="deadlock"):
        relayed(False)


def test_stray_accesses():
    with pytest.raises(KernelError, match="out of bounds"):
        add[(4,)](torch.zeros(1000), torch.zeros(1000), torch.zeros(1000), 1000, 256, 1)
    with pytest.raises(KernelError, match="misaligned"):
        false_promise[(1,)](torch.zeros(256), torch.zeros(128), 3, num_warps=1)
