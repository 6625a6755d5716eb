"""What the compiler makes of the kernels for float32 input."""

import pytest

pytest.importorskip("triton")

import triton

from softdtw.kernels.cuda import launch, pair_per_thread
from softdtw.kernels.cuda.plan import CHUNK
from tests.support import machine_code
from tests.support.machine_code import FLOAT32_VARIANTS, FLOAT64, SPILLS, count


def variants_of(*kernels):
    every = [(kernel, variant) for kernel in kernels for variant in FLOAT32_VARIANTS[kernel]]
    names = [machine_code.name_of(*each) for each in every]
    return pytest.mark.parametrize(("kernel", "variant"), every, ids=names)


@variants_of(*FLOAT32_VARIANTS)
def test_no_loop_has_float64_and_no_inner_loop_spills(gpu, kernel, variant):
    code = machine_code.read(kernel, variant, gpu)
    assert code.working_loops()
    assert not any(count(loop, *FLOAT64) for loop in code.loops)
    assert not any(count(loop, *SPILLS) for loop in code.working_loops())


@pytest.mark.parametrize("variant", machine_code.PLAIN, ids=["soft", "hard"])
def test_a_forward_tick_has_80_instructions_and_16_warps_fit(gpu, variant):
    code = machine_code.read(launch.forward, variant, gpu)
    small_penalties, any_penalties = code.working_loops()
    assert small_penalties.total() <= 80 * CHUNK
    if triton.runtime.driver.active.get_current_target().arch >= 90:  # older ones need a few more
        assert small_penalties.total() <= 70 * CHUNK and any_penalties.total() <= 80 * CHUNK
    assert 16 * 32 * code.registers <= 65536


@variants_of(launch.forward, launch.backward)
def test_ticks_stay_in_registers_and_strips_hand_over_without_fences(gpu, kernel, variant):
    code, channels = machine_code.read(kernel, variant, gpu), 2 if variant.has_tangent else 1
    for loop in code.working_loops():
        # A chunk's costs, or its results, make one trip through shared memory.
        assert count(loop, "BAR") <= 3 and count(loop, "LDS", "STS") <= 16 * channels
        assert 16 * channels <= count(loop, "SHFL") <= 42 * channels
    assert not any(count(loop, "MEMBAR", "CCTL", "ATOM", "RED.", "REDG") for loop in code.loops)
    sending = [loop for loop in code.loops if count(loop, "STG.E.64.STRONG")]
    assert sending and all(count(loop, "STG.E.64.STRONG") == channels for loop in sending)
    # Each wait reads whole words past the cache on every turn.
    waits = [
        loop for loop in code.inner_loops if loop.total() < 40 and count(loop, "LDG.E.64.STRONG")
    ]
    assert len(waits) == channels * len(sending)


@variants_of(pair_per_thread.values_by_thread)
def test_threads_with_a_pair_each_share_nothing(gpu, kernel, variant):
    (loop,) = machine_code.read(kernel, variant, gpu).working_loops()
    assert not count(loop, "BAR", "LDS", "STS", "SHFL")
