"""The operator `gradharness::safe_op`, which stands for a program in a recorded graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.functional_tensor import FunctionalTensorMode

from gradharness.safe._graph.program import SafeProgram
from gradharness.safe._graph.registry import ARRAY, OPS
from gradharness.safe._wiring.torch_arguments import (
    PRECISIONS,
    check_parameter,
    result_dtype,
    working_dtype,
)
from gradharness.safe._wiring.torch_evaluate import evaluate, output_shape
from gradharness.safe._wiring.torch_recipes import program_of, recipe_of
from gradharness.safe._wiring.torch_recording import is_exporting

Runner = Callable[[SafeProgram, Sequence[Tensor]], Sequence[Tensor]]

_LIBRARY = torch.library.Library("gradharness", "FRAGMENT")
_LIBRARY.define(
    "safe_op(str recipe, Tensor[] inputs) -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,)
)
_SAFE_OP = torch.ops.gradharness.safe_op.default


def call(program: SafeProgram, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(_SAFE_OP(recipe_of(program), list(inputs)))


def call_below_autograd(program: SafeProgram, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    with torch._C._AutoDispatchBelowAutograd():
        return call(program, inputs)


def differentiate_by(runner: Runner) -> None:
    """`register_autograd` would give neither forward mode nor torch.func."""
    for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
        _LIBRARY.impl("safe_op", partial(_kernel, runner), key)


def _kernel(runner: Runner, recipe: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    # A graph may be run on other dtypes than it was recorded with, as under autocast.
    dtype = result_dtype("a safe op", inputs)
    working = working_dtype(dtype)
    program = program_of(recipe, PRECISIONS[working])
    _check_parameters(program, inputs)
    outputs = runner(program, [_as(working, tensor) for tensor in inputs])
    # A graph relies on the strides that it was recorded with, so every runner gives the same.
    return [_as(dtype, output).contiguous() for output in outputs]


def _as(dtype: torch.dtype, tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _check_parameters(program: SafeProgram, inputs: Sequence[Tensor]) -> None:
    if ARRAY in program.params:
        params = zip(OPS[program.name].params, program.params, strict=True)
        names = [name for name, value in params if value == ARRAY]
        for name, tensor in zip(names, inputs[-len(names) :], strict=True):
            check_parameter(program.name, name, tensor)


def _empty_outputs(program: SafeProgram, inputs: Sequence[Tensor]) -> list[Tensor]:
    shape = torch.broadcast_shapes(*(tensor.shape for tensor in inputs))
    return [inputs[0].new_empty(output_shape(program, node, shape)) for node in program.outputs]


def _fake_kernel(recipe: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    return _kernel(_empty_outputs, recipe, inputs)


def _functionalize(mode: Any, operator: Any, types: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """Gives a compiler the steps where autograd has not, as in the body of a higher-order op."""
    if is_exporting():
        return mode.__torch_dispatch__(operator, types, args, kwargs)
    with mode:
        return _kernel(evaluate, *args, **kwargs)


_LIBRARY.impl("safe_op", partial(_kernel, evaluate), "CompositeExplicitAutograd")
torch.library.register_fake(_SAFE_OP, _fake_kernel, lib=_LIBRARY)
torch.library.register_torch_dispatch(_SAFE_OP, FunctionalTensorMode, _functionalize, lib=_LIBRARY)
