"""What a small call costs the host, and what it asks of the device.

    python -m tests.support.ptxsim.host

Launches go through Triton's C launcher to a driver that does nothing, and inputs are tiny. So the
times leave out the real driver's few microseconds for each device operation.
"""

import collections
import time
from collections.abc import Callable
from functools import partial

import torch
import triton

import softdtw
from tests.support.ptxsim import switch

Step = Callable[[], object]

_FREE = {"empty", "empty_strided", "as_strided", "view", "resize_", "detach", "resolve_conj"}
_FREE |= {"to", "contiguous", "expand", "result_type", "alias", "lift_fresh", "reshape"}
_FREE |= {"resolve_neg"}
_KERNELS = {"fill_", "zero_", "copy_", "sum", "mean", "mul", "div", "add", "add_", "sub", "neg"}
"""Each is one operation, whatever it calls. Any other counts if it calls none and is not free."""


def microseconds(step: Step, rounds: int = 150, repeats: int = 10) -> float:
    """CPU time, in the best of many short rounds."""
    times = []
    for _ in range(rounds):
        start = time.thread_time()
        for _ in range(repeats):
            step()
        times.append(time.thread_time() - start)
    return min(times) / repeats * 1e6


def device_operations(step: Step) -> collections.Counter[str]:
    """Triton's launches, and those of torch's operators that would each be a kernel or a copy."""
    found: collections.Counter[str] = collections.Counter()

    def note(metadata: triton.compiler.compiler.LazyDict) -> None:
        found[f"triton {metadata.get()['name']}"] += 1

    triton.knobs.runtime.launch_enter_hook.add(note)
    try:
        with torch.profiler.profile(record_shapes=True) as profile:
            step()
    finally:
        triton.knobs.runtime.launch_enter_hook.remove(note)
    for event in profile.events():
        name, parents, parent = event.name.removeprefix("aten::"), set(), event
        while parent := parent.cpu_parent:
            parents.add(parent.name.removeprefix("aten::"))
        leaf = event.name.startswith("aten::") and not event.cpu_children and name not in _FREE
        if (name in _KERNELS or leaf) and not parents & _KERNELS and 0 not in event.input_shapes[0]:
            found[name] += 1
    return found


def training_step(loss: Callable[..., torch.Tensor], first: torch.Tensor, *rest: object) -> Step:
    """The loss, and its gradient in the first input."""
    first.requires_grad_()

    def step() -> None:
        first.grad = None
        loss(first, *rest).backward()

    return step


def usual_steps(batch: int = 2, steps: int = 8) -> dict[str, Step]:
    cost, loss = torch.rand(batch, steps, steps), softdtw.nn.SoftDTWLoss
    narrow, wide = (partial(torch.randn, batch, steps, features) for features in (3, 64))
    lengths = torch.randint(1, steps + 1, (2, batch))
    return {
        "torch alone: (cost * 2).sum()": training_step(lambda c: (c * 2).sum(), cost),
        "soft_dtw_from_cost": training_step(lambda c: softdtw.soft_dtw_from_cost(c).sum(), cost),
        "SoftDTWLoss": training_step(loss(), narrow(), narrow()),
        "SoftDTWLoss, 64 features": training_step(loss(), wide(), wide()),
        "SoftDTWLoss, lengths and a band": training_step(
            loss(band=2), narrow(), narrow(), *lengths
        ),
        "DILATELoss": training_step(softdtw.nn.DILATELoss(), narrow(), narrow()),
    }


def main() -> None:
    torch.set_num_threads(1)
    switch.install(execute=False)
    print(f"Triton {triton.__version__}; value and backward")
    with switch.through_gpu_kernels():
        for name, step in usual_steps().items():
            step()
            time_taken, operations = microseconds(step), device_operations(step)
            print(
                f"{name}: {time_taken:.0f} µs, {operations.total()} operations {dict(operations)}"
            )


if __name__ == "__main__":
    main()
