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

from gradharness.frameworks.jax.recorder import naming
from gradharness.frameworks.jax.recorder.equations import (
    CALLS,
    Body,
    Bound,
    body_of,
    definition_in,
    is_frameworks,
    is_inlined,
    scan_operands,
)
from gradharness.frameworks.jax.recorder.kernels import kernel_for, to_array
from gradharness.frameworks.jax.recorder.shards import (
    PLACEMENTS,
    is_for_a_mesh,
    simulating_shards,
    unsharded,
    without_a_mesh,
)
from gradharness.frameworks.jax.recorder.tracer import Recorded
from gradharness.lowering.safe_ops import spec_name
from gradharness.record.model import Array, Custom, Op, Record, Rule, Value
from gradharness.record.sites import Frame, Site, definition_of, frames_from, is_users, site_in

_CONVERSIONS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def record_call(function: Callable[..., Any], record: Record, arrays: Sequence[Any] = ()) -> None:
    """`arrays` are the arguments as JAX had them, which keeps their weak types."""
    trace = _Trace(record)
    with core.eval_context():
        arrays = [*map(jnp.asarray, arrays or record.arrays(record.arguments))]
    args = [Recorded(trace, x, value) for x, value in zip(arrays, record.arguments, strict=True)]
    with (
        jax.debug_nans(False),
        jax.debug_infs(False),
        simulating_shards(),
        core.set_current_trace(trace),
    ):
        try:
            results = jax.tree.leaves(function(*args))
        except _CONVERSIONS as error:
            if trace.withheld:
                record.leave(*trace.withheld, f"Python or numpy ({type(error).__name__})")
            raise
    record.results = [*map(trace.value_of, results)]


def record_of(function: Callable[..., Any], args: Any, names: Sequence[str] = ()) -> Record:
    """For a function of trees. Each result has a cotangent of ones."""
    leaves, structure = jax.tree.flatten(args)
    record = Record.starting_from("jax", map(to_array, leaves), names)
    record_call(lambda *own: function(*jax.tree.unflatten(structure, own)), record, leaves)
    return record.seeded()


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


class _Trace(core.Trace):
    def __init__(self, record: Record) -> None:
        super().__init__()
        self.requires_low = False  # a high-level primitive has its own derivative, so stays one op
        self.record = record
        self.withheld: tuple[Value, Site] | None = None  # the last that JAX wanted the numbers of
        self._constants: dict[int, tuple[Value, Any]] = {}  # each is kept, so that its id is too
        self._outer_frames: list[Frame] | None = None  # inside a function of JAX's own
        self._note = ""

    def site(self) -> Site:
        return site_in(self._outer_frames or _frames())

    def value_of(self, thing: Any) -> Value:
        if isinstance(thing, Recorded):
            return thing.value
        is_literal = not isinstance(thing, jax.Array) and np.ndim(thing) == 0
        if is_literal or id(thing) not in self._constants:
            value = self.record.add_input(to_array(thing), is_literal=is_literal)
            self._constants[id(thing)] = value, thing
        return self._constants[id(thing)][0]

    def stage_value(self, value: Any) -> Any:
        is_array = isinstance(value, jax.Array)
        return value if is_array else self.process_primitive(core.stage_p, [value], {})

    def process_primitive(self, primitive: Any, args: Any, params: Any, /) -> Any:
        name, params = primitive.name, unsharded(params)
        if name in PLACEMENTS:
            return args[0]
        native: Bound | Body = Bound(primitive, params)
        if name in ("debug_callback", "debug_print"):
            return []
        if self.record.guide and not any(isinstance(x, Recorded) for x in args):
            with core.eval_context():  # to a guide it is a constant, however it is made
                return primitive.bind(*args, **params)
        if name in ("scan", "cond", "while"):
            with core.set_current_trace(self):
                return getattr(self, f"_{name}")(list(args), **params)
        if name in CALLS:
            closed = body_of(params)
            is_opaque = is_frameworks(closed) and not _holds_users_code(closed)
            if not is_opaque or is_inlined(params) or is_for_a_mesh(closed):
                with core.set_current_trace(self), self._inside(is_opaque):
                    return _evaluate(closed, args)
            name = params.get("name", name)
            native = Body(name.lstrip("_"), closed)
        if name == "safe_op":
            name = params["program"].name
        if "_prim" in params:
            name = type(params["_prim"]).__name__.lower()
        function, key = partial(primitive.bind, **params), (primitive, tuple(params.items()))
        op = self._op(name, function, key, args, params)
        op.native = native
        if rule := _rule_of_high_primitive(params.get("_prim")):
            op.custom = Custom(rule)
        results = self._add(op, function, args, cuts=name == "stop_gradient")
        return results if primitive.multiple_results else results[0]

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any, /) -> Any:
        with core.set_current_trace(self):
            return function.call_wrapped(*args)

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, jvp: Any, args: Any, /, **params: Any
    ) -> Any:
        bind = partial(primitive.bind, subfuns=(function, jvp), **params)
        return self._custom(bind, args, Rule("jvp", definition_in(jvp)))

    def process_custom_vjp_call(
        self, primitive: Any, function: Any, fwd: Any, bwd: Any, args: Any, /, **params: Any
    ) -> Any:
        bind = partial(primitive.bind, subfuns=(function, fwd, bwd), **params)
        return self._custom(bind, args, Rule("bwd", definition_in(bwd)))

    def _custom(self, bind: Callable[..., Any], args: Any, rule: Rule) -> Any:
        with core.eval_context(), without_a_mesh():
            closed = jax.make_jaxpr(bind)(*map(_real, args))
        # What the function closes over comes first among its operands.
        jaxpr, equation = closed.jaxpr, closed.jaxpr.eqns[-1]
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))
        operands = [x.val if isinstance(x, core.Literal) else known[x] for x in equation.invars]
        body, primitive = body_of(equation.params), equation.primitive
        name = (body.jaxpr.debug_info.func_src_info or "custom").partition(" at ")[0]

        def function(*own: Any) -> Any:
            return primitive.bind(*own, **primitive.get_bind_params(equation.params))

        op = self._op(name, function, None, operands, {})
        op.native = Body(name.lstrip("_"), body, is_custom=True)
        if site := next((x for x in (rule.site, definition_in(body)) if x.file), None):
            op.name, op.formula, op.spell = name, None, None
            parameters = [*(body.jaxpr.debug_info.arg_names or ())]
            inside = partial(_inside_custom, body, op.kernel)
            op.custom = Custom(rule._replace(site=site), None, parameters, inside)
        return self._add(op, function, operands)

    @contextmanager
    def _inside(self, is_frameworks: bool) -> Iterator[None]:
        """JAX traces its own functions once, so the lines in them are those of their first call."""
        before = self._outer_frames
        self._outer_frames = before or _frames() if is_frameworks else before
        try:
            yield
        finally:
            self._outer_frames = before

    def _op(self, name: str, function: Any, key: Any, args: Any, params: Any) -> Op:
        inputs, frames = [*map(self.value_of, args)], self._outer_frames or _frames()
        called, own = naming.function_called(frames), naming.op_name(name)
        kernel = kernel_for(function, key, tuple(value.moves for value in inputs))
        scopes = source_info_util.current_name_stack().stack
        names = (x.name for x in scopes if isinstance(x, source_info_util.Scope))
        path = ".".join(x for x in names if x.isidentifier())  # flax names a scope for each module
        site = site_in(frames)._replace(module=path)
        op = Op(spec_name(called) or own, site, kernel, inputs, note=self._note)
        op.formula, op.call = naming.formula_of(name, inputs, params), called
        op.spell = partial(naming.spelled, own, op.formula, inputs)
        return op

    def _add(self, op: Op, function: Any, args: Any, cuts: bool = False) -> list[Any]:
        with core.eval_context(), without_a_mesh():
            results = list(jax.tree.leaves(function(*map(_real, args))))
            moves = [False] * len(results) if cuts else []
            outputs = self.record.add(op, [*map(to_array, results)], moves)
            if any(isinstance(x, Recorded) for x in args):
                return [Recorded(self, *each) for each in zip(results, outputs, strict=True)]
            # A result that is an input itself would take that one's identity.
            results = [jnp.array(x) if id(x) in self._constants else x for x in results]
        self._constants |= {id(x): (value, x) for value, x in zip(outputs, results, strict=True)}
        return results

    @contextmanager
    def _turn(self, loop: str, index: int) -> Iterator[None]:
        before, self._note = self._note, f"in iteration {index} of a {loop}"
        try:
            yield
        finally:
            self._note = before

    def _holds(self, test: Any) -> bool:
        return bool(self.record.ask(self.value_of(test), self.site()).item())

    def _scan(
        self, args: list[Any], jaxpr: Any, length: int, reverse: bool, **params: Any
    ) -> list[Any]:
        consts, carry, sequences = scan_operands(args, params)
        num_carry, order, rows = len(carry), -1 if reverse else 1, []
        for index in range(length)[::order]:
            slices = [jax.lax.dynamic_index_in_dim(x, index, keepdims=False) for x in sequences]
            with self._turn("scan", index):
                outputs = _evaluate(jaxpr, [*consts, *carry, *slices])
            carry = outputs[:num_carry]
            rows.append(outputs[num_carry:])
        return [*carry, *(jnp.stack(column) for column in zip(*rows[::order], strict=True))]

    def _cond(self, args: list[Any], branches: Any, **_: Any) -> list[Any]:
        index, *operands = args
        others = range(len(branches) - 1)
        taken = next((k for k in others if self._holds(jnp.less_equal(index, k))), -1)
        return _evaluate(branches[taken], operands)

    def _while(
        self, args: list[Any], cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int,
        body_nconsts: int, **_: Any,
    ) -> list[Any]:  # fmt: skip
        for_test, rest = args[:cond_nconsts], args[cond_nconsts:]
        for_body, carry, index = rest[:body_nconsts], rest[body_nconsts:], 0
        while True:
            (goes_on,) = _evaluate(cond_jaxpr, [*for_test, *carry])
            if np.size(_real(goes_on)) > 1:
                self.record.leave(self.value_of(goes_on), self.site(), "a while loop under vmap")
            if not self._holds(goes_on):
                return carry
            with self._turn("while loop", index):
                carry, index = _evaluate(body_jaxpr, [*for_body, *carry]), index + 1


def _real(thing: Any) -> Any:
    return thing.array if isinstance(thing, Recorded) else thing


def _evaluate(closed: Any, args: Sequence[Any]) -> list[Any]:
    jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    return list(core.eval_jaxpr(jaxpr, consts, *args))


def _rule_of_high_primitive(primitive: Any) -> Rule | None:
    """What `custom_vjp` and `custom_jvp` make under the flags `jax_custom_vjp3` and `jvp3`."""
    for name, attribute in (("bwd", "bwd"), ("jvp", "jvp_rule")):
        if (site := definition_of(getattr(primitive, attribute, None))).file:
            return Rule(name, site)
    return None


def _inside_custom(
    body: Any, kernel: Any, inputs: Sequence[Array], cotangents: Sequence[Array | None]
) -> Record:
    if not cotangents:
        return record_of(core.jaxpr_as_fun(body), inputs)
    return record_of(lambda *own: kernel.gradients(own, cotangents), inputs)


def _holds_users_code(closed: Any) -> bool:
    """As the `jit` of a `vmap` or of a partial does, though its name is JAX's."""
    jaxpr = getattr(closed, "jaxpr", closed)
    rules = (x.params.get("bwd") or x.params.get("jvp_jaxpr_fun") for x in jaxpr.eqns)
    if any(definition_in(rule).file for rule in rules if rule):
        return True
    tracebacks = (x.source_info.traceback for x in jaxpr.eqns if x.source_info.traceback)
    return len({site_in(zip(*x.raw_frames(), strict=True))[:3] for x in tracebacks}) > 1
