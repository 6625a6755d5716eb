"""What every kernel is given. The annotations are the types that it is compiled for.

`{float}` stands for the input's type. A tensor that is absent is passed as None, and arrives as a
null pointer, so it needs no machine code of its own. A name that starts with `d_` is a tangent.
"""

from typing import Annotated, Any, NamedTuple

Int32 = Annotated[Any, "i32"]
Int64 = Annotated[Any, "i64"]
Float = Annotated[Any, "{float}"]
Floats = Annotated[Any, "*{float}"]
Float64s = Annotated[Any, "*fp64"]
Int32s = Annotated[Any, "*i32"]
Int64s = Annotated[Any, "*i64"]
Constant = Annotated[Any, "constexpr"]


class Inputs(NamedTuple):
    """The tensors of `softdtw.kernels.Sweeps`, as the caller gave them."""

    x: Floats
    y: Floats
    penalties: Floats
    x_lengths: Int64s
    y_lengths: Int64s
    radii: Int64s
    d_x: Floats
    d_y: Floats
    d_penalties: Floats
    d_bias: Floats


class Outputs(NamedTuple):
    """What a launch writes. With a tangent, the four gradients are the gradients' tangents."""

    x: Floats
    y: Floats
    step_counts: Floats
    """`[..., strips, 3]`: each strip's part of the gradient in the penalties."""
    alignment: Floats
    value: Float64s
    end_values: Float64s
    spans: Int32s
    workspace: Int64s


class Numbers(NamedTuple):
    """A `softdtw.kernels.Rule`, as the kernels use it."""

    cost: Int32
    temperature: Float
    """γ · ln 2, since the hardware's exponential and logarithm have base 2."""
    rate: Float
    """1 / temperature, or 0 for hard DTW."""
    penalties: tuple[Float, Float, Float]
    small_penalties: Int32
    """Whether each is infinite, or so small beside γ that its sum with a total may be rounded."""
    weights: tuple[Float, Float, Float]
    open_start: Int32
    open_end: Int32
    radius: Int64
    slope: tuple[Int64, Int64]


class Shape(NamedTuple):
    """A batch of `[p, q]` pairs, each padded to n × m cells."""

    n: Int32
    m: Int32
    features: Int32
    q: Int64
    varies: Int32
    """Two bits for each of the `Inputs`: whether it varies with p, and whether with q."""


class Items(NamedTuple):
    """How many series x and y hold, before they broadcast."""

    x: Int64
    y: Int64


class Parts(NamedTuple):
    """Where each part of the workspace starts, in 64-bit words. It begins with two tickets."""

    down_edges: Int64
    up_edges: Int64
    reached: Int64
    spoiled: Int64
    ends: Int64
    seeds: Int64
    checkpoints: Int64
    carried: Int64
    probabilities: Int64
    costs: Int64
    d_costs: Int64
    gradients: Int64
    d_gradients: Int64


class Layout(NamedTuple):
    """How a pair is laid out in the workspace. `softdtw.kernels.cuda.plan` explains it."""

    strips: Int32
    slots: Int32
    pitch: Int32
    positions: Int32
    finish: Int32
    """The time by which every strip has ended."""
    checkpoints: Int64
    checkpoint_stride: Int64
    """Strip s keeps its registers at the start of window w in checkpoint `s * stride + w`."""
    recomputes: Int32
    """Whether the backward sweep recomputes the transition probabilities, or loads them."""
    parts: Parts


class Window(NamedTuple):
    """The times from `start` up to `stop`, for a run of consecutive pairs."""

    first_pair: Int64
    pairs: Int32
    start: Int32
    stop: Int32
    before: Int32
    after: Int32
    """The numbers of the checkpoints at its two ends."""
    needs_backward: Int32
    """Whether a backward sweep follows this forward one."""
    dirty_words: Int64
    """So many words of the workspace are to be cleared first."""


class Variant(NamedTuple):
    """The choices that are compiled in."""

    soft: Constant = False
    general: Constant = False
    """Whether steps may have weights, and the diagonal one a penalty."""
    has_tangent: Constant = False
