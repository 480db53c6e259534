"""A call of a safe op: on dense tensors, on jagged ones, or under torch.fx."""

import importlib
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from gradharness.safe._graph.registry import OPS
from gradharness.safe._wiring.torch_dense import call_dense


def call(name: str, args: list[Any], params: list[Any], dim: int, keepdim: bool) -> Tensor:
    if torch.compiler.is_compiling():
        from gradharness.safe._wiring import torch_dynamo  # noqa: F401
    for value in (*args, *params, dim, keepdim):
        if isinstance(value, Proxy):
            return _as_fx_node(value, name, [*args, *params], dim, keepdim)
    for arg in args:
        if isinstance(arg, Tensor) and arg.layout == torch.jagged:
            return _call_jagged(name, args, params, dim, keepdim)
    return call_dense(name, args, params, dim, keepdim)


def _as_fx_node(proxy: Proxy, name: str, values: list[Any], dim: Any, keepdim: Any) -> Proxy:
    """Under `symbolic_trace`, an op is one node that calls the public function."""
    function = getattr(importlib.import_module("gradharness.safe.torch"), name)
    options = {"dim": dim, "keepdim": keepdim} if OPS[name].takes_any_length else {}
    return proxy.tracer.create_proxy("call_function", function, tuple(values), options)


def _call_jagged(name: str, args: list[Any], params: list[Any], dim: int, keepdim: bool) -> Tensor:
    nested = next(arg for arg in args if isinstance(arg, Tensor) and arg.is_nested)
    if len(args) > 1:
        # Multiplying leaves it to torch to broadcast, and to refuse structures that differ.
        ones = torch.ones_like(nested)
        args = [ones * arg if isinstance(arg, Tensor) else arg for arg in args]
        nested = next(arg for arg in args if isinstance(arg, Tensor))
    ragged = nested._ragged_idx
    if any(OPS[name].args.values()) and dim % nested.dim() <= ragged:
        raise ValueError(f"{name}: the vectors must lie on an axis after the jagged one")
    flat = [arg.values() if isinstance(arg, Tensor) else arg for arg in args]
    values = call_dense(name, flat, params, dim - 1 if dim > 0 else dim, keepdim)
    return torch.nested.nested_tensor_from_jagged(
        values,
        nested.offsets(),
        nested.lengths(),
        jagged_dim=ragged,
        min_seqlen=nested._maybe_min_seqlen,
        max_seqlen=nested._maybe_max_seqlen,
    )
