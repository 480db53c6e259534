"""Diagnosing one call of a torch function."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from sys import modules
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from gradharness.diagnosis.frameworks import Framework
from gradharness.diagnosis.record import Array, Record
from gradharness.diagnosis.reproducer import literal
from gradharness.diagnosis.torch.backward import all_finite, follow_inner_gradients, leaves_of
from gradharness.diagnosis.torch.compiled import following_graphs
from gradharness.diagnosis.torch.following import following
from gradharness.diagnosis.torch.kernels import TorchKernel, can_move, to_tensor
from gradharness.diagnosis.torch.opaque import following_opaque_calls
from gradharness.diagnosis.torch.probes import prove_hooks
from gradharness.diagnosis.torch.replay import record_of
from gradharness.diagnosis.torch.tape import Tape, among
from gradharness.errors import UsageError


def _taped(function: Callable[..., Any], args: Sequence[Any]) -> tuple[list[Tensor], Tape]:
    prove_hooks()
    tape = Tape()
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if "torch._dynamo" in modules:
            stack.enter_context(following_graphs())
        stack.enter_context(following_opaque_calls())
        stack.enter_context(following(tape, {"grad": partial(follow_inner_gradients, tape)}))
        results = among(function(*args), Tensor)
    if not results or not can_move(results[0]):
        raise UsageError("the loss function must return a floating tensor")
    return results, tape


def record_call(
    function: Callable[..., Any], args: Sequence[Any]
) -> tuple[Tensor, Callable[[], Record]]:
    """The loss, which is the first result, and a way to its record."""
    (loss, *_), tape = _taped(function, args)
    return loss, partial(record_of, [(tape.source_of(loss), torch.ones_like(loss))], None)


def evaluate(function: Callable[..., Any], args: Sequence[Any]) -> Callable[[], Record] | None:
    """By whatever requires a gradient, or else by the floating arguments. It sets no `.grad`."""
    loss, make_record = record_call(function, args)
    if not loss.requires_grad:
        moving = tree_map_only(Tensor, lambda x: x.detach().requires_grad_(can_move(x)), args)
        loss, make_record = record_call(function, moving)
    leaves = leaves_of([loss])
    before = [leaf.grad for leaf in leaves]
    try:
        for leaf in leaves:
            leaf.grad = None
        if leaves:
            loss.backward(torch.ones_like(loss), retain_graph=True)
        is_finite = all_finite([loss, *(x.grad for x in leaves if x.grad is not None)])
    finally:
        for leaf, gradient in zip(leaves, before, strict=True):
            leaf.grad = gradient
    return None if is_finite else make_record


def record(function: Callable[..., Any], arrays: Sequence[Array]) -> Record:
    tensors = [to_tensor(array).requires_grad_() for array in arrays]
    results, tape = _taped(function, tensors)
    return record_of([(tape.source_of(x), torch.ones_like(x)) for x in results], tensors)


def reproducer(code: str, inputs: dict[str, Array], moving: Sequence[str], seed: float) -> str:
    lines = ["import torch", ""]
    for name, array in inputs.items():
        is_default = array.dtype.name in ("float32", "int64", "bool")
        words = [literal(array), "" if is_default else f"dtype=torch.{array.dtype.name}"]
        words.append("requires_grad=True" if name in moving else "")
        lines.append(f"{name} = torch.tensor({', '.join(filter(None, words))})")
    lines.append(f"result = {code}")
    if moving:
        lines.append(f"result.backward(torch.full_like(result, {seed!r}))")
    lines.append(f"print({', '.join(['result.detach()', *(f'{name}.grad' for name in moving)])})")
    return "\n".join(lines) + "\n"


FRAMEWORK = Framework(evaluate, record, TorchKernel, reproducer, ("dim", "keepdim"))
