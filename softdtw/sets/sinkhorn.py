"""Entropic optimal transport between two uniform distributions, solved to a set precision.

Sinkhorn's iteration gets near the answer quickly and then crawls, above all between a set and
itself, where the plan is nearly a permutation. So at each of some falling temperatures, a few
of its steps are followed by Newton's method on the dual.
"""

import math

import torch
from torch import Tensor

_FIRST_RANGE, _COOLING = 100.0, 4.0
_SINKHORN_STEPS, _NEWTON_STEPS, _HALVINGS = 4, 200, 20
_ROUGH_TOL = 1e-2
_FIRST_RADIUS = 16.0


def entropic_transport(cost: Tensor, tol: float) -> tuple[Tensor, Tensor]:
    """The least `<plan, cost> + KL(plan | uniform)` and its plan, for finite float64 `[p, q]`.

    The errors in the plan's marginals add up to `tol` at most; otherwise this raises.
    """
    p, q = cost.shape
    if q > p:  # Newton's method solves a system with an unknown for each column
        value, plan = entropic_transport(cost.T, tol)
        return value, plan.T
    floor = cost.amin(1, keepdim=True)
    cost = cost - floor
    span = float(cost.max())
    stages = math.ceil(math.log(max(span / _FIRST_RANGE, 1), _COOLING))
    potential = cost.new_zeros(q)
    for stage in range(stages, -1, -1):
        scaled, potential = cost / _COOLING**stage, potential * _COOLING
        for _ in range(_SINKHORN_STEPS):
            potential = potential - (potential - scaled).log_softmax(1).logsumexp(0)
        potential -= potential.mean()  # a constant changes nothing but the rounding
        potential, value, plan, error = _newton(scaled, potential, _ROUGH_TOL if stage else tol)
    if not error <= tol:
        raise RuntimeError(
            f"the transport did not converge: its marginals are off by {error:.1e}, with costs "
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


def _newton(cost: Tensor, potential: Tensor, tol: float) -> tuple[Tensor, Tensor, Tensor, float]:
    """Damped Newton steps. Returns the potential, its dual and plan, and the marginals' error."""
    p, q = cost.shape
    value, plan = _dual(cost, potential)
    rounding = 1e-14 * (1 + float(potential.abs().max() + value.abs()))
    radius = _FIRST_RADIUS  # of the trust region: about how far one step may move a potential
    for steps_left in range(_NEWTON_STEPS, -1, -1):
        received = plan.sum(0)
        lacking = 1 / q - received
        error = float(lacking.abs().sum())
        if error <= tol or not steps_left:
            break
        damping = lacking.abs().max() / radius + 1e-14
        curvature = (received + damping).diag().addmm_(plan.T, plan, alpha=-p)
        move = torch.linalg.solve_ex(curvature, lacking)[0]
        radius *= 2
        for _ in range(_HALVINGS):
            trial = _dual(cost, potential + move)
            if trial[0] >= value - rounding:
                potential, (value, plan) = potential + move, trial
                break
            move, radius = move / 2, max(float(move.abs().max()) / 2, 1)
    return potential, value, plan, error
