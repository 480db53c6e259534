"""PyTorch's own list of its ops, and a small sample input for each."""

import itertools
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from gradharness.errors import UsageError, describe
from gradharness.inputs.example import Held

PREAMBLE = "from torch.testing._internal.common_methods_invocations import op_db"

# Numbers in a sample: enough for ties and for every axis to matter, and no more, since each costs.
_IDEAL = 9
_SMALL = range(3, 25)
_LARGEST = 128  # beyond this, one op can take as long as all the others
_MOST_SAMPLES = 200

Sample = tuple[list[Any], dict[str, Any]]


@cache
def differentiable_ops() -> dict[str, Any]:
    try:
        from torch.testing._internal.common_methods_invocations import op_db
    except ImportError as error:
        raise UsageError(
            f"PyTorch's OpInfo cannot be imported ({describe(error)}): "
            "pip install 'gradharness[opinfo]'"
        ) from None
    return {
        op.full_name: op
        for op in op_db
        if op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    }


def source_of(name: str) -> str:
    return f"next(op for op in op_db if op.full_name == {name!r}).op"


def samples_of(name: str) -> Iterator[Sample]:
    """The most suitable first. Where all are large, a corner of each tensor stands for it."""
    op = differentiable_ops()[name]
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        given = op.sample_inputs("cpu", torch.float32, requires_grad=True)
        whole = [([s.input, *s.args], s.kwargs) for s in itertools.islice(given, _MOST_SAMPLES)]
    dense = [s for s in whole if all(x.layout == torch.strided and x.numel() for x in _tensors(s))]
    cut = [tree_map_only(Tensor, partial(_corner, k), s) for k in (3, 2) for s in dense]

    def rank(sample: Sample) -> tuple[bool, bool, int]:
        is_cut = not any(sample is own for own in dense)
        return _size(sample) not in _SMALL, is_cut, abs(_size(sample) - _IDEAL)

    for args, keywords in sorted(dense + cut, key=rank):
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            varied = [x for x in _tensors((args, keywords)) if x.requires_grad]
            results = [x for x in _tensors(op.op(*args, **keywords)) if x.requires_grad]
            is_finite = all(x.isfinite().all() for x in varied + results)
            if (
                is_finite
                and sum(x.numel() for x in results)
                and _size((args, keywords)) <= _LARGEST
            ):
                yield tree_map_only(Tensor, _held_unless_varied, (args, keywords))


def _tensors(things: Any) -> list[Tensor]:
    return [thing for thing in tree_leaves(things) if isinstance(thing, Tensor)]


def _size(sample: Sample) -> int:
    return sum(x.numel() for x in _tensors(sample) if x.requires_grad)


def _corner(length: int, tensor: Tensor) -> Tensor:
    return tensor[(slice(length),) * tensor.ndim].contiguous()


def _held_unless_varied(tensor: Tensor) -> Any:
    return (
        tensor if tensor.requires_grad or not tensor.is_floating_point() else Held(tensor.clone())
    )
