"""Calls whose ops the tape does not see as they run: those of `vmap` and of TorchScript."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch._functorch import apis
from torch.utils._pytree import _broadcast_to_and_flatten, tree_flatten, tree_unflatten

from gradharness.frameworks.torch.recorder.script import SCRIPT_KINDS
from gradharness.frameworks.torch.watcher.following import Composite, ScriptFunction, taped


def _sample_by_sample(
    function: Callable[..., Any], in_dims: Any, out_dims: Any, _: Any, /, *args: Any, **kwargs: Any
) -> Any:
    leaves, structure = tree_flatten(args)
    pairs = list(zip(leaves, _broadcast_to_and_flatten(in_dims, structure), strict=True))
    results = []
    for index in range(next(x.shape[dim] for x, dim in pairs if dim is not None)):
        sample = [x if dim is None else x.select(dim, index) for x, dim in pairs]
        outputs, shape = tree_flatten(function(*tree_unflatten(sample, structure), **kwargs))
        results.append(outputs)
    columns = zip(
        zip(*results, strict=True), _broadcast_to_and_flatten(out_dims, shape), strict=True
    )
    return [column[0] if dim is None else torch.stack(column, dim) for column, dim in columns]


def _taping_vmap(vmap: Callable[..., Any]) -> Callable[..., Any]:
    def vmap_impl(
        function: Any,
        in_dims: Any,
        out_dims: Any,
        randomness: Any,
        chunk: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        whole = partial(vmap, function, in_dims, out_dims, randomness, chunk, **kwargs)
        in_turn = partial(_sample_by_sample, function, in_dims, out_dims, **kwargs)
        return taped(Composite(whole, in_turn), "graph", args, {})

    return vmap_impl


def _taping_script(call: Callable[..., Any]) -> Callable[..., Any]:
    def __call__(script: Any, *args: Any, **kwargs: Any) -> Any:
        return taped(ScriptFunction(partial(call, script), script.name), "graph", args, kwargs)

    return __call__


@contextmanager
def following_opaque_calls() -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(patch.object(apis, "vmap_impl", _taping_vmap(apis.vmap_impl)))
        for kind in SCRIPT_KINDS:
            stack.enter_context(patch.object(kind, "__call__", _taping_script(kind.__call__)))
        yield
