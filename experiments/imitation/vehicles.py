"""Differentiable dynamics: a point mass in any dimension, and a car in the plane.

A state is a vector that begins with the position. An action has one number for each dimension,
which each vehicle squashes to its own limits.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

TOP_SPEED = 12.0  # a rollout lasts one unit of time, and a demonstrated path is 8 units long
RESPONSE = 24.0  # force and drag close the gap to the commanded speed at this rate
TIGHTEST_TURN = 1 / 6  # the car's least radius


def point_mass(state: Tensor, action: Tensor, dt: float) -> Tensor:
    """The state is the position and the velocity, as a fraction of the top speed."""
    position, velocity = state.chunk(2)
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
    dimensions: int


def make_vehicle(name: str, dimensions: int) -> Vehicle:
    if name == "point_mass":
        return Vehicle(point_mass, (0.0,) * (2 * dimensions), dimensions)
    if dimensions != 2:
        raise ValueError(
            f"the car drives in 2 dimensions, not {dimensions}: use --model.vehicle point_mass"
        )
    return Vehicle(car, (0.0, 0.0, 1.0, 0.0, 0.0), 2)
