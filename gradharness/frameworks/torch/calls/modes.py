"""Each way to differentiate a batched torch function. Results have the shapes of `Backend`."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import get_gradient_edge

from gradharness.backends import running
from gradharness.backends.base import NotRun

Function = Callable[..., Tensor]
# New tensors for every pass, since a function may write into its arguments.
Arguments = Callable[[], list[Tensor]]
Method = Callable[[Function, Arguments, float], Tensor]  # given the size of its seeds


def flat(batch: Tensor) -> Tensor:
    return batch.reshape(len(batch), -1)


def seeds(batch: Tensor, size: float) -> Iterator[Tensor]:
    """For each entry of a point, the batch that is `size` there and 0 elsewhere."""
    if batch.ndim == 1:
        yield batch.new_full(batch.shape, size)
        return
    for entry in range(batch[0].numel()):
        seed = batch.new_zeros(batch.shape)
        flat(seed)[:, entry] = size
        yield seed


def join(parts: Sequence[Tensor]) -> Tensor:
    """One part for each argument, side by side."""
    return flat(parts[0]) if len(parts) == 1 else torch.cat([flat(part) for part in parts], dim=1)


def stack(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0].unsqueeze(dim) if len(parts) == 1 else torch.stack(list(parts), dim)


def _pull(result: Tensor, args: list[Tensor], seed: Tensor, graph: bool = False) -> list[Tensor]:
    found = [None] * len(args)
    if result.requires_grad:
        found = torch.autograd.grad(
            result, args, seed, retain_graph=True, create_graph=graph, allow_unused=True
        )
    return [torch.zeros_like(x) if g is None else g for x, g in zip(args, found, strict=True)]


def _record(function: Function, args: list[Tensor]) -> Tensor:
    result = function(*args)
    if not (result.requires_grad and _reaches(result, args)):
        raise running.NoGradient
    return result


def _reaches(result: Tensor, args: list[Tensor]) -> bool:
    """A result may require a gradient for the sake of other tensors alone."""
    wanted = {get_gradient_edge(arg).node for arg in args}
    pending, seen = [get_gradient_edge(result).node], set()
    while pending and pending[-1] not in wanted:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions if parent is not None]
    return bool(pending)


def _leaves(arguments: Arguments) -> list[Tensor]:
    return [arg.requires_grad_() for arg in arguments()]


def _tangent(dual: Tensor) -> Tensor:
    primal, tangent = forward_ad.unpack_dual(dual)
    # The copy also turns torch's symbolic zero tensor into a real one.
    return torch.zeros_like(primal) if tangent is None else tangent.detach().clone()


def value(function: Function, arguments: Arguments, size: float) -> Tensor:
    return flat(function(*arguments()))


def reverse(function: Function, arguments: Arguments, size: float) -> Tensor:
    args = _leaves(arguments)
    result = _record(function, args)
    if result.ndim == 1:
        return join(_pull(result, args, result.new_full(result.shape, size))).unsqueeze(1)
    # Thousands of rows that are kept apart until the end would fragment the heap.
    rows = result.new_empty((len(result), result[0].numel(), sum(x[0].numel() for x in args)))
    for row, seed in enumerate(seeds(result, size)):
        rows[:, row] = join(_pull(result, args, seed))
    return rows


def zero_cotangent(function: Function, arguments: Arguments, size: float) -> Tensor:
    args = _leaves(arguments)
    result = _record(function, args)
    gradient = join(_pull(result, args, result.new_zeros(result.shape)))
    return gradient.unsqueeze(1).expand(-1, result[0].numel(), -1)


def forward(function: Function, arguments: Arguments, size: float) -> Tensor:
    columns = []
    attached = False
    for place, moved in enumerate(arguments()):
        for seed in seeds(moved, size):
            args = arguments()
            with forward_ad.dual_level():
                args[place] = forward_ad.make_dual(args[place], seed)
                result = function(*args)
                attached |= forward_ad.unpack_dual(result).tangent is not None
                columns.append(flat(_tangent(result)))
    if not attached:
        raise running.NoGradient
    return stack(columns, 2)


def zero_tangents(function: Function, arguments: Arguments, size: float) -> Tensor:
    args = arguments()
    with forward_ad.dual_level():
        duals = [forward_ad.make_dual(arg, arg.new_zeros(arg.shape)) for arg in args]
        tangent = flat(_tangent(function(*duals)))
    return tangent.unsqueeze(2).expand(-1, -1, sum(arg[0].numel() for arg in args))


def reverse_over_reverse(function: Function, arguments: Arguments, size: float) -> Tensor:
    args = _leaves(arguments)
    result = _record(function, args)
    hessians = []
    for seed in seeds(result, size):
        gradients = _pull(result, args, seed, graph=True)
        rows = [join(_pull(part, args, row)) for part in gradients for row in seeds(part, size)]
        hessians.append(stack(rows, 1))
    return stack(hessians, 1)


def forward_over_reverse(function: Function, arguments: Arguments, size: float) -> Tensor:
    columns = []
    for place, moved in enumerate(arguments()):
        for direction in seeds(moved, size):
            args = _leaves(arguments)
            with forward_ad.dual_level():
                args[place] = forward_ad.make_dual(args[place], direction)
                result = _record(function, args)
                gradients = [_pull(result, args, seed, graph=True) for seed in seeds(result, size)]
                columns.append(stack([join([_tangent(g) for g in row]) for row in gradients], 1))
    return stack(columns, 3)


def refuse_once_differentiable(function: Function, arguments: Arguments) -> None:
    """The mark shows only under a cotangent that requires grad; otherwise the Hessian reads 0."""
    args = _leaves(arguments)
    result = function(*args)
    seed = result.new_ones(result.shape).requires_grad_()
    pending = [gradient.grad_fn for gradient in _pull(result, args, seed, graph=True)]
    seen = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            if node.name() == "torch::autograd::Error":
                raise NotRun("the function is marked once_differentiable")
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]


METHODS: dict[str, Method] = {
    "value": value,
    "reverse": reverse,
    "forward": forward,
    running.ZERO_COTANGENT: zero_cotangent,
    running.ZERO_TANGENTS: zero_tangents,
    running.REVERSE_OVER_REVERSE: reverse_over_reverse,
    running.FORWARD_OVER_REVERSE: forward_over_reverse,
}
