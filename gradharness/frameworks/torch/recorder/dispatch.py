"""Recording each ATen op that reaches the dispatcher. Whatever torch computes comes by there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.utils._python_dispatch import TorchDispatchMode

from gradharness.frameworks.torch.recorder import naming
from gradharness.frameworks.torch.recorder.aten import AtenCall
from gradharness.frameworks.torch.recorder.contents import Contents, Plumbing
from gradharness.frameworks.torch.recorder.kernels import (
    Circumstances,
    TorchKernel,
    among,
    can_move,
    is_plain,
    mapped,
    random_state,
    to_array,
    to_tensor,
)
from gradharness.record.model import Op, Record, Value
from gradharness.record.sites import Site, here

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk")
_RESHAPING = ("view", "_unsafe_view", "_reshape_alias")
_BY_SHAPE_ALONE = (
    *("empty_like", "zeros_like", "ones_like", "full_like", "is_same_size", "is_pinned"),
    *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
    "_assert_tensor_metadata",
)
_BY_MASK = ("index", "index_put", "_index_put_impl", "masked_select", "masked_scatter", "nonzero")


@dataclass(frozen=True)
class CallAgain:
    """A call again, with other tensors for the values among its arguments."""

    func: Any
    args: Any
    kwargs: Any
    inputs: Sequence[Value]

    def __call__(self, *tensors: Tensor) -> Any:
        given = dict(zip(self.inputs, tensors, strict=True))
        args, kwargs = mapped((self.args, self.kwargs), Value, given.__getitem__)
        return self.func(*args, **kwargs)

    def widened(self, wider: Callable[[torch.dtype], torch.dtype]) -> "CallAgain":
        args, kwargs = mapped((self.args, self.kwargs), torch.dtype, wider)
        return replace(self, args=args, kwargs=kwargs)


class Dispatch(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import all of Dynamo

    def __init__(self, record: Record, expands_composites: bool = False) -> None:
        super().__init__()
        self.record, self._expands_composites = record, expands_composites
        self.contents = Contents(record, self.site)
        self.known_site: Site | None = None  # for a replay, whose own frames say nothing
        self._ops_by_node: dict[int, Op] = {}  # by the number of their nodes in autograd's graph

    def site(self) -> Site:
        return self.known_site or here()

    def arguments(self, devices: Sequence[Any] = ()) -> list[Tensor]:
        record = self.record
        places = devices or ["cpu"] * len(record.arguments)
        tensors = [*map(to_tensor, record.arrays(record.arguments), places)]
        for tensor, value in zip(tensors, record.arguments, strict=True):
            self.contents.add_argument(tensor.requires_grad_(value.moves), value)
        return tensors

    def op_for(
        self, func: Any, name: str, args: Any, kwargs: Any, read: Any, how: Circumstances
    ) -> tuple[Op, Any, Any]:
        """An op that calls the function again, and its arguments with values for their tensors."""
        given: dict[Value, Tensor] = {}

        def value_of(tensor: Tensor) -> Value:
            given[value := read(tensor)] = tensor
            return value

        args, kwargs = mapped((args, kwargs), Tensor, value_of)
        inputs, tensors = list(given), given.values()
        function = CallAgain(func, args, kwargs, inputs)
        kernel = TorchKernel(function, [x.moves for x in inputs], [x.device for x in tensors], how)
        kernel.dtypes, kernel.layouts = [x.dtype for x in tensors], [x.layout for x in tensors]
        return Op(name, self.site(), kernel, inputs), args, kwargs

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind is not Tensor for kind in types):
            return NotImplemented  # a subclass comes back with its plain tensors
        # Under TorchScript the mode for whole calls is still on, and would see our own reading.
        with torch._C.DisableTorchFunction():
            return self._dispatch(AtenCall(func, args, kwargs or {}))

    def _dispatch(self, call: AtenCall) -> Any:
        func = call.func
        if self._expands_composites and func.has_kernel_for_dispatch_key(_COMPOSITE):
            with self:
                return func.decompose(*call.args, **call.kwargs)
        if torch.Tag.inplace_view in func.tags:
            self.contents.attached(call.tensors[0])
            return call.run()  # its new layout is read when it is used
        if func.is_view or call.name in _VIEWS:
            return self._view(call)
        if call.name in ("_local_scalar_dense", "equal", "is_nonzero"):
            return self._to_python(call)
        reads_nothing = not call.tensors or call.name in _BY_SHAPE_ALONE
        if reads_nothing and not (call.is_random or call.written):
            return self._literal(call.run())
        if call.name in _BY_MASK and not call.fills_by_mask:
            call = replace(call, args=mapped(call.args, Tensor, lambda x: self._decided(call, x)))
        return self._compute(call)

    def _literal(self, result: Any) -> Any:
        for tensor in filter(is_plain, among(result, Tensor)):
            # What a kernel then writes there through a pointer must not pass for the literal.
            array = to_array(tensor).copy(order="K") if self.record.guide else to_array(tensor)
            self.contents.hold(tensor, self.record.add_input(array, is_literal=True))
        return result

    def _view(self, call: AtenCall) -> Any:
        contents, base, result = self.contents, call.tensors[0], call.run()
        views = among(result, Tensor)
        if call.name == "lift_fresh":  # of Python's own numbers
            return self._literal(result) if base.ndim == 0 else result
        if call.name in ("detach", "alias"):
            contents.hold_view(result, contents.attached(base), base)
        elif call.name == "as_strided":
            contents.window(result, base)
        elif views:
            func, args, is_cast = call.func, call.args, views[0].dtype != base.dtype
            if call.name in _RESHAPING and not is_cast:  # a copy may lack the layout for a view
                func, args = torch.reshape, args[:2]
            name = naming.op_name(call.name)
            op, *_ = self.op_for(func, name, args, call.kwargs, contents.attached, Circumstances())
            op.native = Plumbing.BITS if is_cast else Plumbing.MOVE
            if _is_exotic([base, *views]):
                op.native = Plumbing.COMPLEX_OR_SPARSE
            for view, value in zip(views, self._add(op, views), strict=True):
                contents.hold_view(view, value, base)
        return result

    def _compute(self, call: AtenCall) -> Any:
        contents, is_random = self.contents, call.is_random
        how = Circumstances(random_state=random_state() if is_random else None)
        name, again = naming.op_name(call.name), _without_writing(call)
        op, args, kwargs = self.op_for(
            again, name, call.args, call.plain_kwargs, contents.read, how
        )
        op.native, op.is_random = AtenCall(call.func, args, kwargs), is_random
        naming.describe(op, call.functional, call.name, args, kwargs)
        before = {id(x): contents.before_write(x) for x in (*call.written, *call.statistics)}
        # A guide is told what the op requires, and may go on where it does not hold.
        is_skipped = call.name == "_linalg_check_errors" and self.record.guide
        result = None if is_skipped else call.run()
        results = among(result, Tensor) or call.written
        if _is_exotic([*call.tensors, *results]):
            op.native = Plumbing.COMPLEX_OR_SPARSE
        flows = any(x.moves for x in op.inputs) and (contents.hidden or torch.is_grad_enabled())
        outputs = self._add(op, results, [bool(flows) and can_move(x) for x in results])
        for tensor, value in zip(results, outputs, strict=True):
            if id(tensor) in before:
                contents.write(tensor, value, before[id(tensor)])
            else:
                contents.hold(tensor, value)
        if call.name == "clone" and (call.tensors[0].is_conj() or call.tensors[0].is_neg()):
            contents.resolved.add(id(result))
        for tensor in call.statistics:
            contents.forget(tensor)
        return result

    def _add(self, op: Op, results: Sequence[Tensor], moves: Sequence[bool] = ()) -> Any:
        """An op of a backward pass stands on the line of the op that it differentiates."""
        node = torch._C._current_autograd_node()
        if node is None:
            self._ops_by_node.setdefault(torch.autograd._get_sequence_nr() - 1, op)
        elif not isinstance(node, BackwardCFunction) and node._sequence_nr() in self._ops_by_node:
            forward = self._ops_by_node[node._sequence_nr()]
            op.name, op.site, op.note = forward.name, forward.site, "in its derivative"
            op.formula = op.spell = None
        return self.record.add(op, [*map(to_array, results)], moves)

    def _to_python(self, call: AtenCall) -> Any:
        tensor, *others = call.tensors
        if call.name != "_local_scalar_dense":
            with self:
                is_alike = not others or tensor.shape == others[0].shape
                return is_alike and (tensor == others[0] if others else tensor != 0).all().item()
        if not can_move(tensor):
            return self.record.ask(self.contents.read(tensor), self.site()).item()
        self.record.leave(self.contents.attached(tensor), self.site(), ".item(), float() or int()")
        return call.run()

    def _decided(self, call: AtenCall, tensor: Tensor) -> Tensor:
        """A mask that decides a shape is a branch."""
        if call.name == "nonzero":
            with self:
                tensor = tensor != 0
        elif tensor.dtype != torch.bool or tensor is call.args[0]:
            return tensor
        return to_tensor(self.record.ask(self.contents.read(tensor), self.site()), tensor.device)


def _is_exotic(tensors: Sequence[Tensor]) -> bool:
    return any(x.is_complex() or not is_plain(x) for x in tensors)


def _without_writing(call: AtenCall) -> Callable[..., Any]:
    if not call.written:
        return call.func
    if call.plain_kwargs.keys() != call.kwargs.keys():
        return call.functional
    func = call.func

    def on_copies(*args: Any, **kwargs: Any) -> Any:
        own = AtenCall(func, *mapped((args, kwargs), Tensor, Tensor.clone))
        return among(own.run(), Tensor) or own.written

    on_copies.namespace = func.namespace  # type: ignore[attr-defined]
    return on_copies


def record_decomposition(function: Callable[..., Any], record: Record) -> None:
    """For a function of torch's own that computes one ATen op from others."""
    dispatch = Dispatch(record, expands_composites=True)
    with dispatch.contents.hiding(), torch.no_grad():
        tensors = dispatch.arguments()
        with dispatch:
            result = function(*tensors)
        record.results = [*map(dispatch.contents.read, among(result, Tensor))]
