"""Keeping iterative solvers out of `torch.compile`, which would trace their every step anew."""

from collections.abc import Callable
from functools import wraps

import torch


def eager[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """`torch.compiler.disable`, without the second or so that it takes to import the compiler."""

    @wraps(function)
    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(function)(*arguments, **options)
        return function(*arguments, **options)

    # The compiler limits its variants of each code object, so the wrappers must not share one.
    call.__code__ = call.__code__.replace(co_name=function.__name__)  # type: ignore[attr-defined]
    return call
