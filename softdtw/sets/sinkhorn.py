"""Entropic optimal transport between two uniform distributions, solved to a set precision.

Sinkhorn's iteration gets near the answer quickly and then crawls, above all between a set and
itself, where the plan is nearly a permutation. So POT's log-domain solver does the first part, at
a falling temperature, and Newton's method on the dual does the rest.
"""

import math

import torch
from torch import Tensor

_FIRST_RANGE, _COOLING = 100.0, 4.0
_SINKHORN_STEPS, _NEWTON_STEPS, _HALVINGS = 4, 200, 20
_ROUGH = 1e-2
_FIRST_REACH = 16.0


def entropic_transport(cost: Tensor, tol: float) -> tuple[Tensor, Tensor]:
    """The least `<plan, cost> + KL(plan | uniform)` and its plan, for finite float64 `[p, q]`.

    No more than `tol` of the plan's mass is in the wrong column; otherwise this raises.
    """
    import ot

    p, q = cost.shape
    if q > p:  # Newton's method solves a system with an unknown for each column
        value, plan = entropic_transport(cost.T, tol)
        return value, plan.T
    floor = cost.amin(1, keepdim=True)
    cost = cost - floor
    rows, columns = cost.new_full((p,), 1 / p), cost.new_full((q,), 1 / q)
    span = float(cost.max())
    stages = math.ceil(math.log(max(span / _FIRST_RANGE, 1), _COOLING))
    potential = torch.zeros_like(columns)
    for stage in range(stages, -1, -1):
        warmed, potential = cost / _COOLING**stage, potential * _COOLING
        start = rows.log() - (potential - warmed).logsumexp(1), potential
        log = ot.bregman.sinkhorn_log(
            rows, columns, warmed, 1.0, _SINKHORN_STEPS, log=True, warn=False, warmstart=start
        )[1]
        potential, value, plan, error = _polished(warmed, log["log_v"], _ROUGH if stage else tol)
    if not error <= tol:
        raise RuntimeError(
            f"the transport did not converge: {error:.1e} of the mass is misplaced, with costs "
            f"that span {span:.1e} times epsilon; use a larger epsilon"
        )
    return value + floor.mean() + math.log(q), plan


def _dual(cost: Tensor, potential: Tensor) -> tuple[Tensor, Tensor]:
    """The dual objective at the columns' potential, and the plan, whose rows are right."""
    scores = potential - cost
    top = scores.amax(1, keepdim=True)
    # The floor is far below rounding, and keeps slow subnormal numbers out of the products.
    weights = scores.sub_(top).clamp_min_(-100).exp_()
    totals = weights.sum(1, keepdim=True)
    return potential.mean() - (top + totals.log()).mean(), weights.div_(totals * len(cost))


def _polished(cost: Tensor, potential: Tensor, tol: float) -> tuple[Tensor, Tensor, Tensor, float]:
    """Damped Newton steps. Returns the potential, its dual and plan, and the misplaced mass."""
    p, q = cost.shape
    value, plan = _dual(cost, potential)
    rounding = 1e-14 * (1 + float(potential.abs().max() + value.abs()))
    reach = _FIRST_REACH  # about how far one step may move a potential
    for steps_left in range(_NEWTON_STEPS, -1, -1):
        received = plan.sum(0)
        lacking = 1 / q - received
        error = float(lacking.abs().sum())
        if error <= tol or not steps_left:
            break
        damping = lacking.abs().max() / reach + 1e-14
        curvature = (received + damping).diag().addmm_(plan.T, plan, alpha=-p)
        move = torch.linalg.solve_ex(curvature, lacking)[0]
        reach *= 2
        for _ in range(_HALVINGS):
            trial = _dual(cost, potential + move)
            if trial[0] >= value - rounding:
                potential, (value, plan) = potential + move, trial
                break
            move, reach = move / 2, max(float(move.abs().max()) / 2, 1)
    return potential, value, plan, error
