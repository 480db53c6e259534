"""Running a JAX function on real arrays, and recording each op.

The user's own `jit`, loops and branches are entered. A function of JAX, and one with a custom
derivative, stays one op.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core, source_info_util

from gradharness.diagnosis.jax import naming
from gradharness.diagnosis.jax.kernels import JaxKernel, to_array
from gradharness.diagnosis.record import Array, Op, Record, Value, is_inexact
from gradharness.diagnosis.sites import Frame, frames_from, site_in
from gradharness.trace.jax.equations import CALLS, body_of, is_inlined, scan_operands
from gradharness.trace.places import is_users
from gradharness.trace.safe_ops import spec_name


def record_of(function: Callable[..., Any], args: Any, labels: Sequence[str] = ()) -> Record:
    """The floating leaves of `args` move, and the floating leaves of the result are the seeds."""
    recorder, (leaves, structure) = _Recorder(), jax.tree.flatten(args)
    record = recorder.record
    leaves = [jnp.array(leaf) for leaf in leaves]  # copies, since values go by identity
    for leaf, label in zip(leaves, labels or [""] * len(leaves), strict=True):
        value = recorder.value_of(leaf)
        value.moves, value.label = is_inexact(record.numbers[value]), label
        record.wanted += [value] if value.moves else []
    with jax.debug_nans(False), jax.debug_infs(False), core.set_current_trace(recorder):
        results = jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))
    for value in map(recorder.value_of, results):
        record.seeds[value] = np.ones_like(record.numbers[value])
    return record.pruned()


def _frames() -> list[Frame]:
    """Those of the user's code that is running, or else of the equation that is being evaluated."""
    running = list(frames_from(sys._getframe()))
    for code, _ in running:
        if code.co_name.startswith(("eval_jaxpr", "backward_pass")):
            break
        if is_users(code.co_filename):
            return running
    traceback = source_info_util.current().traceback
    return list(zip(*traceback.raw_frames(), strict=True)) if traceback else []


def _is_frameworks(jaxpr: Any) -> bool:
    file = (jaxpr.debug_info.func_src_info or "").partition(" at ")[2].rpartition(":")[0]
    return bool(file) and not is_users(file)


class _Recorder(core.Trace):
    def __init__(self) -> None:
        super().__init__()
        self.requires_low = False  # a high-level primitive has its own derivative, so stays one op
        self.record = Record("jax")
        self._values: dict[int, tuple[Value, Any]] = {}  # each array is kept, so that its id is too
        self._kernels: dict[Any, JaxKernel] = {}
        self._outer_frames: list[Frame] | None = None  # inside a function of JAX's own
        self._note = ""

    def value_of(self, thing: Any) -> Value:
        is_literal = not isinstance(thing, jax.Array) and np.ndim(thing) == 0
        if is_literal or id(thing) not in self._values:
            value = self.record.add_input(to_array(thing), is_literal=is_literal)
            self._values[id(thing)] = value, thing
        return self._values[id(thing)][0]

    def stage_value(self, value: Any) -> Any:
        return (
            value
            if isinstance(value, jax.Array)
            else self.process_primitive(core.stage_p, [value], {})
        )

    def process_primitive(self, primitive: Any, args: Any, params: Any, /) -> Any:
        name = primitive.name
        if name in ("debug_callback", "debug_print"):
            return []
        if name in ("scan", "cond", "while"):
            with core.set_current_trace(self):
                return getattr(self, f"_{name}")(list(args), **params)
        if name in CALLS:
            closed = body_of(params)
            is_frameworks = _is_frameworks(getattr(closed, "jaxpr", closed))
            if not is_frameworks or is_inlined(params) or _holds_users_code(closed):
                with (
                    core.set_current_trace(self),
                    self._inside(is_frameworks and not _holds_users_code(closed)),
                ):
                    return self._evaluate(closed, args)
            name = params.get("name", name)
        if name == "safe_op":
            name = params["program"].name
        if "_prim" in params:
            name = type(params["_prim"]).__name__.lower()
        key = primitive, tuple(params.items())
        with core.eval_context():
            results = self._add(name, partial(primitive.bind, **params), key, args, params)
        return results if primitive.multiple_results else results[0]

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any, /) -> Any:
        with core.set_current_trace(self):
            return function.call_wrapped(*args)

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, jvp: Any, args: Any, /, **params: Any
    ) -> Any:
        return self._custom(partial(primitive.bind, subfuns=(function, jvp), **params), args)

    def process_custom_vjp_call(
        self,
        primitive: Any,
        function: Any,
        forward: Any,
        backward: Any,
        args: Any,
        /,
        **params: Any,
    ) -> Any:
        return self._custom(
            partial(primitive.bind, subfuns=(function, forward, backward), **params), args
        )

    def _custom(self, bind: Callable[..., Any], args: Any) -> Any:
        with core.eval_context():
            closed = jax.make_jaxpr(bind)(*args)
            inner = closed.jaxpr.eqns[-1].params["call_jaxpr"].jaxpr
            name = (inner.debug_info.func_src_info or "custom").partition(" at ")[0]
            results = self._add(name, core.jaxpr_as_fun(closed), None, args, {})
        if not _is_frameworks(inner):
            op = self.record.ops[-1]
            op.name, op.formula, op.spell = name, None, None
            op.inside = partial(_inside_custom, closed, [x.moves for x in op.inputs])
        return results

    @contextmanager
    def _inside(self, is_frameworks: bool) -> Iterator[None]:
        """JAX traces its own functions once, so the lines in them are those of their first call."""
        before = self._outer_frames
        self._outer_frames = before or _frames() if is_frameworks else before
        try:
            yield
        finally:
            self._outer_frames = before

    def _evaluate(self, closed: Any, args: Sequence[Any]) -> list[Any]:
        return list(
            core.eval_jaxpr(getattr(closed, "jaxpr", closed), getattr(closed, "consts", ()), *args)
        )

    def _add(self, name: str, function: Any, key: Any, args: Any, params: Any) -> list[Any]:
        inputs, frames = [*map(self.value_of, args)], self._outer_frames or _frames()
        results = list(jax.tree.leaves(function(*args)))
        # A result that is an input itself would take that one's identity.
        results = [jnp.array(x) if id(x) in self._values else x for x in results]
        called, formula = naming.function_called(frames), naming.formula_of(name, inputs, params)
        own = naming.op_name(name)
        op = Op(
            spec_name(called) or own, site_in(frames), self._kernel(function, key, inputs), inputs
        )
        op.formula, op.note, op.call = formula, self._note, called
        op.spell = partial(naming.spelled, own, formula, inputs)
        moves = [False] * len(results) if name == "stop_gradient" else []
        outputs = self.record.add(op, [*map(to_array, results)], moves)
        self._values |= {id(x): (value, x) for value, x in zip(outputs, results, strict=True)}
        return results

    def _kernel(self, function: Any, key: Any, inputs: Sequence[Value]) -> JaxKernel:
        """Shared between the turns of a loop, since each compiles."""
        moving = tuple(value.moves for value in inputs)
        try:
            return self._kernels.setdefault((key or function, moving), JaxKernel(function, moving))
        except TypeError:  # a parameter has no hash
            return JaxKernel(function, moving)

    @contextmanager
    def _turn(self, loop: str, index: int) -> Iterator[None]:
        before, self._note = self._note, f"in iteration {index} of a {loop}"
        try:
            yield
        finally:
            self._note = before

    def _scan(
        self, args: list[Any], jaxpr: Any, length: int, reverse: bool, **params: Any
    ) -> list[Any]:
        consts, carry, sequences = scan_operands(args, params)
        num_carry, order, rows = len(carry), -1 if reverse else 1, []
        for index in range(length)[::order]:
            slices = [jax.lax.dynamic_index_in_dim(x, index, keepdims=False) for x in sequences]
            with self._turn("scan", index):
                outputs = self._evaluate(jaxpr, [*consts, *carry, *slices])
            carry = outputs[:num_carry]
            rows.append(outputs[num_carry:])
        return [*carry, *(jnp.stack(column) for column in zip(*rows[::order], strict=True))]

    def _cond(self, args: list[Any], branches: Any, **_: Any) -> list[Any]:
        return self._evaluate(branches[int(np.asarray(args[0]))], args[1:])

    def _while(
        self, args: list[Any], cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int,
        body_nconsts: int, **_: Any,
    ) -> list[Any]:  # fmt: skip
        for_test, rest = args[:cond_nconsts], args[cond_nconsts:]
        for_body, carry, index = rest[:body_nconsts], rest[body_nconsts:], 0
        while np.asarray(self._evaluate(cond_jaxpr, [*for_test, *carry])[0]).item():
            with self._turn("while loop", index):
                carry, index = self._evaluate(body_jaxpr, [*for_body, *carry]), index + 1
        return carry


def _inside_custom(
    closed: Any, moving: list[bool], inputs: Sequence[Array], cotangents: Sequence[Array | None]
) -> Record:
    if not cotangents:
        forward = closed.jaxpr.eqns[-1].params["call_jaxpr"]
        return record_of(core.jaxpr_as_fun(forward), inputs)
    kernel = JaxKernel(core.jaxpr_as_fun(closed), moving)
    return record_of(lambda *own: kernel.gradients(own, cotangents), inputs)


def _holds_users_code(closed: Any) -> bool:
    """As the `jit` of a `vmap` or of a partial does, though its name is JAX's."""
    jaxpr = getattr(closed, "jaxpr", closed)
    tracebacks = (x.source_info.traceback for x in jaxpr.eqns if x.source_info.traceback)
    return len({site_in(zip(*x.raw_frames(), strict=True))[:3] for x in tracebacks}) > 1
