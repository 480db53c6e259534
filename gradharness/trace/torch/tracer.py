"""Running a torch function on real tensors, with a node beside each entry."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from gradharness.errors import UsageError
from gradharness.expr import graph as g
from gradharness.expr.library import Array
from gradharness.floats import Floats
from gradharness.safe._wiring import torch_autograd
from gradharness.trace import entries, safe_ops
from gradharness.trace.elementwise import each
from gradharness.trace.limits import Refusal, leaves_the_framework, unknown_form, unknown_op
from gradharness.trace.path import Path, Rule, Step
from gradharness.trace.places import Place, definition_of, innermost, instruction_in, stack_from
from gradharness.trace.torch import rules
from gradharness.trace.torch.call import Call
from gradharness.trace.torch.custom import CustomCall, entering_custom
from gradharness.trace.torch.replay import numbers_of, replay_of
from gradharness.trace.torch.script import unoptimised
from gradharness.trace.torch.shadow import Shadow, format_of, storage_key

# The function with its other arguments held, and with one floating result or a tuple of them.
BINDING = """\
import torch
from torch.utils._pytree import tree_leaves

def bound({names}):
    {names}, = (k.clone() for k in [{names}])
    result = {call}
    parts = [k for k in tree_leaves(result) if torch.is_tensor(k) and k.is_floating_point()]
    parts = [result] if isinstance(result, int | float) else [k for k in parts if k.numel()]
    parts = [torch.as_tensor(k, dtype={first}.dtype) for k in parts]
    return parts[0] if len(parts) == 1 else tuple(parts)
"""

_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "unsafe_chunk")
_BY_SHAPE_ALONE = (
    *("empty_like", "zeros_like", "ones_like", "full_like", "is_same_size", "is_pinned"),
    *("new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full"),
    "_assert_tensor_metadata",
)
_BY_MASK = ("index", "index_put", "_index_put_impl", "masked_select", "masked_scatter", "nonzero")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_EXITS = ("tolist", "numpy", "__array__", "__dlpack__", "data_ptr")


def native(array: Any) -> Tensor:
    return array if isinstance(array, Tensor) else torch.as_tensor(np.array(array))


# What every call of the function runs inside.
calling = unoptimised
# The methods that give Python a truth value.
TRUTHS = ((Tensor, "__bool__"), (Tensor, "item"))


def run(function: Any, path: Path, args: list[Array], numbers: list[Floats]) -> list[Array]:
    dtype = getattr(torch, path.fmt.name)
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        tensors = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in numbers]
        follower = _Follower(path, tensors, args)
        try:
            with follower.following():
                result = function(*tensors)
            parts = tree_leaves(result)
            arrays = [*map(follower.read, parts)]
            if path.comparison:
                pairs = _with_numbers(arrays, parts)
                with path.at(path.place):
                    path.comparison.hold("that gives its result", pairs, lambda: pairs)
            return arrays
        finally:
            for repair in path.repairs:
                repair()


def _tensors(things: Any) -> list[Tensor]:
    return [thing for thing in tree_leaves(things) if isinstance(thing, Tensor)]


def _with_numbers(arrays: Sequence[Array], tensors: Sequence[Tensor]) -> list[tuple[Array, Floats]]:
    return [(array, numbers_of(x)) for array, x in zip(arrays, tensors, strict=True)]


def _here() -> Place:
    return innermost(stack_from(sys._getframe()))


class _Follower(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import all of Dynamo

    def __init__(self, path: Path, tensors: list[Tensor], args: list[Array]) -> None:
        super().__init__()
        self.path, self.shadow, self._inputs = path, Shadow(), tensors
        for tensor, arg in zip(tensors, args, strict=True):
            self.shadow.write(tensor, arg)
        # Autograd is blind inside a custom forward and a decomposition, so there we keep track.
        self._blind = 0
        self._made_blindly: dict[int, Tensor] = {}
        self._decomposing: list[Any] = []
        self._own_storages: dict[int, object] = {}

    @contextmanager
    def following(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(entering_custom(self._custom))
            safe = partial(self._safe_op, torch_autograd.call)
            stack.enter_context(patch.object(torch_autograd, "call", safe))
            stack.enter_context(patch.object(torch, "cond", _cond))
            stack.enter_context(_Exits(self))
            stack.enter_context(self)
            yield

    def _has_gradient(self, tensor: Tensor) -> bool:
        if self._blind and id(tensor) in self._made_blindly:
            return True
        is_input = any(tensor is own for own in self._inputs)
        return bool(tensor.requires_grad and (is_input or not tensor.is_leaf))

    def read(self, tensor: Tensor) -> Array:
        array = self.shadow.read(tensor)
        is_cut = tensor.is_floating_point() and not self._has_gradient(tensor)
        return each(_detached, array) if is_cut else array

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Under TorchScript the mode for exits is still on, and would see our own reading.
        with torch._C.DisableTorchFunction():
            return self._dispatch(Call(func, args, kwargs or {}, self.path, self.read))

    def _dispatch(self, call: Call) -> Any:
        func = call.func
        with self.path.at(self.path.place if self._decomposing else _here()):
            if torch.Tag.nondeterministic_seeded in func.tags and call.is_random:
                raise unknown_op(call.name, "it is random; call .eval(), or pass the noise in")
            self._keep_state(call)
            if call.name == "_linalg_check_errors":
                statuses = self.read(call.tensors[0])
                self.path.require(_all_equal(statuses, 0))
                return None
            if any(map(self.shadow.follows, call.tensors)) and call.name not in _BY_SHAPE_ALONE:
                result = self._follow(call)
            else:
                result = call.run()
        if not call.written and not func.is_view:
            dense = (x for x in _tensors(result) if x.layout == torch.strided)
            self._own_storages |= {storage_key(x): x.untyped_storage() for x in dense}
        return result

    def _keep_state(self, call: Call) -> None:
        """Such as a module's running statistics, which samples would fill with NaN."""
        for tensor in call.written + call.statistics:
            if storage_key(tensor) not in self._own_storages:
                self.path.repairs.insert(0, partial(tensor.data.copy_, tensor.detach().clone()))

    def _follow(self, call: Call) -> Any:
        func = call.func
        if self._decomposing and func.has_kernel_for_dispatch_key(_COMPOSITE):
            with self:
                return func.decompose(*call.args, **call.kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags or call.name in _VIEWS:
            return self._view(call)
        if call.name in ("_local_scalar_dense", "equal", "is_nonzero"):
            return self._to_python(call)
        if func.namespace == "prims":
            with self:
                return func.impl_aten(*call.args, **call.kwargs)
        if call.name in _BY_MASK and not call.fills_by_mask:
            call = call.with_args(tree_map_only(Tensor, partial(self._decided, call), call.args))
            if call.name == "nonzero":
                return call.run()
        if any(x.is_complex() or x.layout != torch.strided for x in call.tensors):
            raise unknown_op(call.name, "its tensors are complex or sparse")
        inputs = [self.read(tensor) for tensor in call.tensors]
        flows = any(map(self._has_gradient, call.tensors))
        flows &= bool(self._blind) or torch.is_grad_enabled()
        choices, requirements = len(self.path.choices), len(self.path.requirements)
        try:
            arrays = self._outputs(call)
        except (UsageError, RecursionError):
            raise
        except Exception as error:
            call.run()  # which raises too, if the arguments are at fault
            raise unknown_form(call.name, error) from None
        before = [self.shadow.read(tensor) for tensor in call.written]
        given = [x.clone() for x in call.tensors] if call.written else call.tensors
        result = call.run()
        outputs, made = [], []
        for index, tensor in enumerate(_tensors(result)):
            array = arrays[index] if index < len(arrays) else None
            if array is not None:
                outputs.append(array := self._as_output(array, tensor, call.name))
                made.append(tensor)
                if not flows and tensor.is_floating_point():
                    # A write that autograd does not see leaves the old gradient in place.
                    array = each(_detached, array, *before[index : index + 1])
            self.shadow.write(tensor, array)
            if self._blind and flows:
                self._made_blindly[id(tensor)] = tensor
        if not self._decomposing:
            step = Step(rules.public_name(call.name), self.path.place, inputs, outputs)
            step.fmt = next(map(format_of, _tensors(result)), None)
            step.rule = Rule.UNUSED if self._blind else Rule.NATIVE
            step.replay = replay_of(call.functional, call.args, call.plain_kwargs)
            self.path.record(step)
            if len(self.path.requirements) > requirements:
                # The others tell whether it succeeded, which rounding may decide.
                made = list(takewhile(Tensor.is_floating_point, made))
            if comparison := self.path.comparison:
                comparison.hold(
                    step.op,
                    _with_numbers(outputs[: len(made)], made),
                    partial(_with_numbers, inputs, given),
                    is_arbitrary=len(self.path.choices) > choices,
                )
        return result

    def _outputs(self, call: Call) -> Sequence[Array | None]:
        if (arrays := rules.apply(call)) is not None:
            return arrays
        decompose = decomposition_table.get(call.functional)
        if decompose is None or call.functional in self._decomposing:
            raise unknown_op(call.name)
        self._decomposing.append(call.functional)
        statistics = [tensor.clone() for tensor in call.statistics]
        try:
            with self._blindly():
                with self:
                    result = decompose(*call.args, **call.plain_kwargs)
                if result is NotImplemented:
                    raise unknown_op(call.name)
                return [self.read(tensor) for tensor in _tensors(result)]
        finally:
            self._decomposing.pop()
            for tensor, before in zip(call.statistics, statistics, strict=True):
                tensor.data.copy_(before)  # since the real op is yet to update them

    def _as_output(self, array: Array, tensor: Tensor, op: str) -> Array:
        if tensor.is_complex() or tensor.layout != torch.strided:
            raise unknown_op(op, "its result is complex or sparse")
        array = np.asarray(array, object)
        if array.size == tensor.numel():
            array = array.reshape(tuple(tensor.shape))
        with self.path.applying(op):
            array = np.broadcast_to(array, tuple(tensor.shape))
        self.path.cast(array, format_of(tensor))
        if tensor.dtype == torch.bool:
            return each(entries.truth, array)
        array, dtype = each(g.as_number, array), str(tensor.dtype).removeprefix("torch.")
        return array if tensor.is_floating_point() else self.path.integers.fitted(array, dtype)

    def _view(self, call: Call) -> Any:
        result, base = call.run(), call.tensors[0]
        for view in _tensors(result):
            if view.dtype != base.dtype:
                raise unknown_op(call.name, "it reads a tensor's bits as another dtype")
            if self._blind and self._has_gradient(base):
                self._made_blindly[id(view)] = view
        return result

    def _to_python(self, call: Call) -> bool | int:
        arrays = [self.read(tensor) for tensor in call.tensors]
        if call.name == "equal":
            alike = arrays[0].shape == arrays[1].shape
            return alike and self.path.decide(_all_equal(*arrays))
        entry, tensor = arrays[0].item(), call.tensors[0]
        if tensor.dtype == torch.bool or call.name == "is_nonzero":
            self.path.asked.append((instruction_in(sys._getframe()), entry))
            return self.path.decide(entry)
        if not entry.variables:
            return call.run()
        if (number := self.path.decide_number(entry)) is None or tensor.is_floating_point():
            raise leaves_the_framework(".item(), float() or int()")
        return number

    def _decided(self, call: Call, tensor: Tensor) -> Tensor:
        is_mask = call.name == "nonzero" or (
            tensor.dtype == torch.bool and tensor is not call.args[0]
        )
        if not (is_mask and self.shadow.follows(tensor)):
            return tensor
        return torch.from_numpy(self.path.decide_each(self.read(tensor)))

    @contextmanager
    def _blindly(self) -> Iterator[None]:
        self._blind += 1
        try:
            yield
        finally:
            self._blind -= 1
            if not self._blind:
                self._made_blindly.clear()

    def _custom(self, call: CustomCall) -> Any:
        kind, place = call.kind, _here()
        with _disable_current_modes():
            inputs = [self.read(tensor) for tensor in _tensors((call.args, call.kwargs))]
        with self._blindly():
            result = call.forward()
            with _disable_current_modes():
                outputs = [self.read(tensor) for tensor in _tensors(result)]
        place = place if place.file else definition_of(kind.backward)
        replay = replay_of(kind.apply, call.args, call.kwargs)
        self.path.record(Step(kind.__name__, place, inputs, outputs, Rule.CUSTOM, replay))
        return result

    def _safe_op(self, call: Callable[..., Any], op: Any, tensors: Sequence[Tensor]) -> Any:
        with _disable_current_modes(), self.path.at(_here()):
            with entering_custom(lambda custom: custom.forward()):
                results = [result.clone() for result in call(op, tensors)]
            if any(map(self.shadow.follows, tensors)):
                arrays = safe_ops.apply_safe_op(self.path, op, [*map(self.read, tensors)])
                for result, array in zip(results, arrays, strict=True):
                    self.shadow.write(result, array.reshape(tuple(result.shape)))
                    self._made_blindly[id(result)] = result
        self._own_storages |= {storage_key(x): x.untyped_storage() for x in results}
        return tuple(results)


def _all_equal(a: Array, b: Array | int) -> g.Node:
    return entries.all_of(list(each("eq", a, b).flat))


def _detached(entry: g.Node, carrier: g.Node = g.ZERO) -> g.Node:
    return entry if entries.cases(entry) and not carrier.variables else g.detach(entry, carrier)


def _cond(test: Any, then: Any, otherwise: Any, operands: Sequence[Any] = ()) -> Any:
    return (then if test else otherwise)(*operands)


class _Exits(TorchFunctionMode):
    """The ways out of torch that its dispatcher never sees."""

    def __init__(self, follower: _Follower) -> None:
        super().__init__()
        self._follower = follower

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, follows = getattr(func, "__name__", ""), self._follower.shadow.follows
        if name in ("__repr__", "__format__") and follows(args[0]):
            return "tensor(...)"  # as in the message of a failed validation
        refusal: Refusal | None = None
        if name in _EXITS and follows(args[0]):
            refusal = leaves_the_framework(f".{name}()")
        elif name == "__float__":  # torch would warn, before the dispatcher refuses
            args = (args[0].detach(),)
        elif name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            listed = [arg for arg in args if isinstance(arg, list | tuple)]
            if any(tree_leaves(tree_map(follows, listed))):
                refusal = leaves_the_framework(f"torch.{name}([...]); use torch.stack")
        if refusal:
            with self._follower.path.at(_here()):
                raise refusal
        return func(*args, **(kwargs or {}))
