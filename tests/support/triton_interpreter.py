"""Additions to Triton's interpreter: speed, a check of every access, and real concurrency."""

import dataclasses
import functools
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime import interpreter

BUILDER = interpreter.interpreter_builder


def hasten(monkeypatch):
    """Make the interpreter over twice as fast, without changing what it computes."""
    patch_and_call = interpreter.InterpretedFunction.__call__

    def call(helper, *arguments, **options):
        # It patches the language again for each call of a helper, though the launch has done so.
        if helper.fn.__module__.startswith("softdtw"):
            return helper.rewrite()(*arguments, **options)
        return patch_and_call(helper, *arguments, **options)

    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", call)
    # It repeats each integer sum in 64 bits, for an assertion that it then skips.
    options = dataclasses.replace(BUILDER.options, sanitize_overflow=False)
    monkeypatch.setattr(BUILDER, "options", options)
    if triton.__version__.startswith("3.6."):
        monkeypatch.setattr(interpreter, "_implicit_cvt", _with_bools)


def _with_bools(argument, original=interpreter._implicit_cvt):
    """Triton 3.6's interpreter, unlike its compiler, cannot take a bool as an argument."""
    if isinstance(argument, bool):
        return tl.tensor(interpreter.TensorHandle(np.array([argument]), tl.int1), tl.int1)
    return original(argument)


def _tensors_in(arguments):
    for each in arguments:
        if isinstance(each, tuple):
            yield from _tensors_in(each)
        elif isinstance(each, torch.Tensor) and each.numel():
            yield each


def _check(accesses, tensors):
    addresses = np.concatenate([found for _, _, found in accesses])
    kinds, blocks = (
        np.repeat([each[k] for each in accesses], [len(each[2]) for each in accesses])
        for k in (0, 1)
    )
    inside = np.zeros(len(addresses), bool)
    for tensor in tensors:
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        first = tensor.data_ptr()
        inside |= (addresses >= first) & (addresses <= first + last * tensor.itemsize)
    assert inside.all(), "an access lies outside the launch's tensors"

    def touched_by_several(wanted):
        places, counts = np.unique(
            np.unique(np.stack([addresses, blocks])[:, wanted], axis=1)[0], return_counts=True
        )
        return places[counts > 1]

    shared = np.isin(addresses, touched_by_several(slice(None)))
    written = np.isin(addresses, addresses[~np.isin(kinds, ["load", "poll"])])
    unordered = shared & written & ~np.isin(kinds, ["poll", "send", "ticket"])
    assert not unordered.any(), f"blocks race by {set(kinds[unordered])}"
    assert not len(touched_by_several(kinds == "send")), "two blocks send the same word"


def watch_memory(monkeypatch):
    """Fail a launch that leaves its tensors, or whose blocks share more than tickets and edges.

    The interpreter runs blocks in turn, so waiting for a word is waiting for ever: fail that too.
    """
    accesses = []

    def note(kind, pointers, mask):
        found = pointers.data[np.broadcast_to(mask.data, pointers.data.shape)].astype(np.int64)
        accesses.append((kind, hash(BUILDER.grid_idx), found))

    def load(pointers, mask, *rest, original=BUILDER.create_masked_load):
        volatile = rest[-1]
        note("poll" if volatile else "load", pointers, mask)
        result = original(pointers, mask, *rest)
        assert not volatile or result.data.all(), "a block waits for a word that nobody sends"
        return result

    def store(pointers, value, mask, *rest, original=BUILDER.create_masked_store):
        note("store", pointers, mask)
        return original(pointers, value, mask, *rest)

    def atomic(operation, pointers, value, mask, *rest, original=BUILDER.create_atomic_rmw):
        is_word = value.data.dtype == np.int64
        kind = {"XCHG": "send", "ADD": "ticket"}[operation.name] if is_word else "sum"
        note(kind, pointers, mask)
        return original(operation, pointers, value, mask, *rest)

    def launch(executor, *arguments, original=interpreter.GridExecutor.__call__, **options):
        accesses.clear()
        original(executor, *arguments, **options)
        _check(accesses, list(_tensors_in(arguments)))

    monkeypatch.setattr(BUILDER, "create_masked_load", load)
    monkeypatch.setattr(BUILDER, "create_masked_store", store)
    monkeypatch.setattr(BUILDER, "create_atomic_rmw", atomic)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch)


def run_side_by_side(monkeypatch, kernel, resident):
    """Run the blocks of a kernel that goes by tickets on threads, `resident` at a time."""
    block = kernel.rewrite()

    @functools.wraps(block)
    def all_blocks(**arguments):
        if BUILDER.grid_idx[0] == 0:
            with ThreadPoolExecutor(resident) as pool:
                list(pool.map(lambda _: block(**arguments), range(BUILDER.grid_dim[0])))

    all_blocks.__signature__ = inspect.signature(block)
    monkeypatch.setattr(kernel, "rewrite", lambda: all_blocks)
