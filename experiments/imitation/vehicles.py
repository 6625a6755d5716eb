"""Differentiable dynamics in the plane.

A state is a vector that begins with the position, and an action is any two numbers, which each
vehicle squashes to its own limits.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

TOP_SPEED = 12.0  # a rollout lasts one unit of time, and a demonstrated path is 8 units long
RESPONSE = 24.0  # force and drag close the gap to the commanded speed at this rate
TIGHTEST_TURN = 1 / 6  # the car's least radius


def point_mass(state: Tensor, action: Tensor, dt: float) -> Tensor:
    """The state is the position and the velocity, as a share of the top speed."""
    position, velocity = state.split(2)
    force = action * (1 + action @ action).rsqrt()
    velocity = velocity.lerp(force, min(RESPONSE * dt, 1))
    return torch.cat([position.add(velocity, alpha=TOP_SPEED * dt), velocity])


def car(state: Tensor, action: Tensor, dt: float) -> Tensor:
    """The state is the position, the heading's unit vector and the speed. There is no reverse."""
    x, y, cos, sin, speed = state.unbind()
    throttle, steering = action.unbind()
    speed = speed.lerp((2 * throttle).sigmoid(), min(RESPONSE * dt, 1))
    travel = speed * (TOP_SPEED * dt)
    heading = sin.atan2(cos).addcmul(travel, steering.tanh(), value=1 / TIGHTEST_TURN)
    cos, sin = heading.cos(), heading.sin()
    return torch.stack([x.addcmul(travel, cos), y.addcmul(travel, sin), cos, sin, speed])


class Vehicle(NamedTuple):
    step: Callable[[Tensor, Tensor, float], Tensor]
    at_rest: tuple[float, ...]


VEHICLES = {
    "point_mass": Vehicle(point_mass, (0.0, 0.0, 0.0, 0.0)),
    "car": Vehicle(car, (0.0, 0.0, 1.0, 0.0, 0.0)),
}
