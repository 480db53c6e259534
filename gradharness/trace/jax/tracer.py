"""Running a JAX function's jaxpr on arrays of nodes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np
from jax._src.array import ArrayImpl
from jax.extend.core import Literal

from gradharness.expr import graph as g
from gradharness.expr.library import Array
from gradharness.floats import FORMATS, Floats
from gradharness.trace import entries, safe_ops
from gradharness.trace.arrays import constants
from gradharness.trace.elementwise import each
from gradharness.trace.jax import indexing, rules, solves
from gradharness.trace.jax.equations import CALLS, body_of, expansion_of, scan_operands
from gradharness.trace.jax.replay import bind, replay_of, results_of
from gradharness.trace.limits import Refusal, leaves_the_framework, refuse_many_operations
from gradharness.trace.path import Path, Rule, Step
from gradharness.trace.places import (
    Instruction,
    Place,
    innermost,
    instruction_in,
    is_users,
    stack_from,
)

# The function with its other arguments held, and with one floating result or a tuple of them.
BINDING = """\
import jax
import jax.numpy as jnp

def bound({names}):
    result = {call}
    parts = [k for k in jax.tree.leaves(result) if jnp.issubdtype(jnp.result_type(k), jnp.floating)]
    parts = [result] if isinstance(result, int) else [k for k in parts if jnp.size(k)]
    parts = [jnp.asarray(k, {first}.dtype) for k in parts]
    return parts[0] if len(parts) == 1 else tuple(parts)
"""

_CUSTOM = ("custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr", "call_hi_primitive")
_LONGEST_LOOP = 1000
_CONVERSIONS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


def native(array: Any) -> Any:
    return array if isinstance(array, jax.Array) else np.asarray(array)


# What every call of the function runs inside.
calling = nullcontext
# The methods that give Python a truth value.
TRUTHS = ((ArrayImpl, "__bool__"),)


def run(function: Any, path: Path, args: list[Array], numbers: list[Floats]) -> list[Array]:
    """Python's branches come before any node exists, so a wrong guess at one is traced again."""
    specimens = [jax.ShapeDtypeStruct(x.shape, path.fmt.numpy) for x in numbers]
    guesses: list[bool] = []
    with jax.enable_x64(path.fmt.bits == 64), jax.debug_nans(False), jax.debug_infs(False):
        while True:
            attempt = _Attempt(function, path, guesses)
            closed = jax.make_jaxpr(attempt)(*specimens)
            outputs = _Interpreter(path).call(closed, args, _Context())
            arrays = [_nodes(x) for x in outputs]
            if (corrected := attempt.corrected(arrays)) is None:
                if attempt.error:
                    raise attempt.error
                return arrays[len(attempt.places) :]
            guesses = corrected


class _Attempt:
    """The function, with a guess for each truth value that Python asks of a tracer."""

    def __init__(self, function: Any, path: Path, guesses: list[bool]) -> None:
        self._function, self._path, self._guesses = function, path, guesses
        self._tests: list[Any] = []
        self._taken: list[bool] = []
        self.places: list[Place] = []
        self._instructions: list[Instruction] = []
        self.error: Exception | None = None

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        result = ()
        try:
            with self._guessing(args[0]):
                result = self._function(*args)
        except _CONVERSIONS as error:
            raise self._refusal(error) from None
        except Exception as error:
            self.error = error
        return *self._tests, *jax.tree.leaves(result)

    @contextmanager
    def _guessing(self, first: Any) -> Iterator[None]:
        kind = type(first)
        to_bool, get = kind.__bool__, kind.__getitem__

        def truth(tracer: Any) -> bool:
            is_ours = tracer._trace is first._trace and tracer.size == 1
            return bool(self._guess(tracer).item() if is_ours else to_bool(tracer))

        def decided(index: Any) -> Any:
            is_mask = isinstance(index, kind) and index.dtype == bool
            return self._guess(index) if is_mask and index._trace is first._trace else index

        def item(tracer: Any, key: Any) -> Any:
            return get(tracer, tuple(map(decided, key)) if isinstance(key, tuple) else decided(key))

        with (
            patch.object(kind, "__bool__", truth),
            patch.object(kind, "__getitem__", item),
            # As in the message of a failed validation.
            patch.object(kind, "__format__", lambda *_: "Array(...)"),
        ):
            yield

    def _guess(self, tracer: Any) -> np.ndarray:
        self._tests.append(tracer)
        self.places.append(innermost(stack_from(sys._getframe())))
        self._instructions.append(instruction_in(sys._getframe()))
        start = len(self._taken)
        self._taken += (self._guesses[start:] + [False] * tracer.size)[: tracer.size]
        if len(self._tests) > _LONGEST_LOOP:
            raise RuntimeError("a loop does not end")
        return np.reshape(self._taken[start:], tracer.shape)

    def corrected(self, outputs: Sequence[Array]) -> list[bool] | None:
        """The guesses up to the first wrong one, which is put right. None if all were right."""
        right: list[bool] = []
        for tests, place, instruction in zip(
            outputs, self.places, self._instructions, strict=False
        ):
            self._path.asked += [(instruction, tests.item())] if tests.size == 1 else []
            with self._path.at(place):
                right += self._path.decide_each(tests).ravel().tolist()
            if right != self._taken[: len(right)]:
                return right
        return None

    def _refusal(self, error: Exception) -> Refusal:
        stack, link = [], error.__traceback__
        while link:
            stack.append(Place(link.tb_frame.f_code.co_filename, link.tb_lineno))
            link = link.tb_next
        refusal = leaves_the_framework(f"Python or numpy ({type(error).__name__})")
        return refusal.placed_at(innermost(reversed(stack)))


class _Context(NamedTuple):
    """What an equation takes over from the calls around it."""

    place: Place = Place()
    is_frameworks: bool = False  # inside a function of JAX's own, whose lines are not the user's
    op: str | None = None  # the name of that function, if it has a spec
    op_inputs: Sequence[Array] = ()
    is_custom: bool = False


def _is_traced(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _nodes(value: Any) -> Array:
    return value if _is_traced(value) else constants(value)


def _place_of(equation: Any) -> Place:
    frames = equation.source_info.traceback.frames if equation.source_info.traceback else ()
    return innermost(Place(frame.file_name, frame.line_num) for frame in frames)


class _Interpreter:
    """What depends on no input is left to JAX, and stays an array of numbers."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def call(self, closed: Any, args: Sequence[Any], context: _Context) -> list[Any]:
        jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *args], strict=True))

        def read(atom: Any) -> Any:
            is_literal = isinstance(atom, Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

        for equation in jaxpr.eqns:
            inputs = [read(atom) for atom in equation.invars]
            if equation.primitive.name in ("debug_callback", "debug_print"):
                continue
            if any(map(_is_traced, inputs)):
                place = context.place if context.is_frameworks else _place_of(equation)
                with (
                    self._path.at(place if place.file else context.place),
                    self._path.applying(equation.primitive.name),
                ):
                    outputs = self._apply(
                        equation, inputs, context._replace(place=self._path.place)
                    )
            else:
                outputs = bind(equation, inputs)
            values.update(zip(equation.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, equation: Any, inputs: list[Any], context: _Context) -> list[Any]:
        name, params = equation.primitive.name, equation.params
        if name in CALLS:
            return self._inline(equation, inputs, context)
        if name in _CUSTOM:
            return self._custom(equation, inputs, context)
        controls: dict[str, Any] = {"scan": self._scan, "cond": self._cond, "while": self._while}
        if name in controls:
            return controls[name](inputs, context, **params)
        if name == "custom_linear_solve":
            return self._linear_solve(equation, inputs, context)
        arrays, choices = [_nodes(x) for x in inputs], len(self._path.choices)
        outputs: Sequence[Any]
        if name == "safe_op":
            outputs = safe_ops.apply_safe_op(self._path, params["program"], arrays)
            return self._as_outputs(equation, outputs)
        if name == "stop_gradient":
            outputs = arrays if context.is_custom else [each(g.detach, *arrays)]
        elif name == "scatter" and params["update_jaxpr"] is not None:
            outputs = [indexing.scatter(self._update(params, context), *arrays, **params)]
        else:
            outputs = rules.apply(equation, arrays, self._path)
        is_arbitrary = len(self._path.choices) > choices
        return self._record(
            equation, rules.public_name(name), arrays, outputs, context, is_arbitrary
        )

    def _update(self, params: dict[str, Any], context: _Context) -> Callable[..., g.Node]:
        """What `x.at[i].apply(f)` does to one entry. Its steps are parts of the scatter."""

        def update(*pair: g.Node) -> g.Node:
            operands = [*params["update_consts"], *map(np.array, pair)]
            entry: g.Node = _nodes(self.call(params["update_jaxpr"], operands, context)[0]).item()
            return entry

        return update

    def _as_outputs(self, equation: Any, outputs: Sequence[Any]) -> list[Array]:
        arrays = []
        for output, variable in zip(outputs, equation.outvars, strict=True):
            array, aval = np.asarray(output, object), variable.aval
            if np.dtype(aval.dtype).kind == "c":
                raise Refusal("cannot trace complex numbers")
            refuse_many_operations(array.size)
            self._path.cast(array, FORMATS.get(aval.dtype.name))
            array = each(entries.truth if aval.dtype == bool else g.as_number, array)
            if aval.dtype.kind in "iu":
                array = self._path.integers.fitted(array, aval.dtype.name)
            fits = array.size == aval.size
            arrays.append(array.reshape(aval.shape) if fits else np.broadcast_to(array, aval.shape))
        return arrays

    def _record(
        self, equation: Any, op: str, inputs: list[Array], outputs: Sequence[Any],
        context: _Context, is_arbitrary: bool = False,
    ) -> list[Array]:  # fmt: skip
        arrays = self._as_outputs(equation, outputs)
        step = Step(context.op or op, context.place, inputs, arrays, replay=replay_of(equation))
        step.shown = context.op_inputs if context.op else ()
        step.rule = Rule.UNUSED if context.is_custom else Rule.NATIVE
        step.fmt = FORMATS.get(equation.outvars[0].aval.dtype.name)
        self._path.record(step)
        self._compare(equation, step, is_arbitrary)
        return arrays

    def _compare(self, equation: Any, step: Step, is_arbitrary: bool) -> None:
        """The real op runs on the traced inputs, rounded."""
        comparison = self._path.comparison
        if not comparison or not comparison.is_new(step.op, [*step.inputs, *step.outputs]):
            return
        pairs = zip(step.inputs, equation.invars, strict=True)
        with np.errstate(all="ignore"):
            given = [comparison.exact.numbers(x).astype(atom.aval.dtype) for x, atom in pairs]
        outputs, inputs = (
            [(nodes, np.asarray(x, float)) for nodes, x in zip(arrays, numbers, strict=False)]
            for arrays, numbers in (
                (step.outputs, results_of(equation, given)),
                (step.inputs, given),
            )
        )
        comparison.hold(step.op, outputs, lambda: inputs, is_arbitrary=is_arbitrary)

    def _inside(self, closed: Any, name: str | None, context: _Context) -> tuple[str, _Context]:
        """The name of a called function, and the context within it."""
        source = getattr(closed, "jaxpr", closed).debug_info.func_src_info or ""
        own_name, _, file = source.partition(" at ")
        name = (name or own_name).lstrip("_")
        if not file or is_users(file.rpartition(":")[0]):
            return name, context._replace(is_frameworks=False, op=None, op_inputs=())
        return name, context._replace(is_frameworks=True, op=context.op or safe_ops.spec_name(name))

    def _inline(self, equation: Any, inputs: list[Any], context: _Context) -> list[Any]:
        closed = body_of(equation.params)
        name, inner = self._inside(closed, equation.params.get("name"), context)
        if inner.is_frameworks and (whole := self._whole(equation, name, inputs, context)):
            return whole
        if inner.is_frameworks and name == "frexp" and context.is_custom:
            # A solver scales by this exponent for range alone. Any must then give the same result.
            number, exponent = _nodes(inputs[0]), 4 - 4 * self._path.sign()
            return [each("ldexp", number, -exponent), constants(np.full(number.shape, exponent))]
        if inner.op and not context.op:
            inner = inner._replace(op_inputs=[_nodes(x) for x in inputs])
        return self.call(closed, inputs, inner)

    def _whole(
        self, equation: Any, name: str, inputs: list[Any], context: _Context
    ) -> list[Array] | None:
        """A function of JAX's own, if its body would not tell what it means."""
        if not (formula := rules.formula_for_whole(name, body_of(equation.params), len(inputs))):
            return None
        arrays = [_nodes(x) for x in inputs]
        return self._record(equation, name, arrays, [each(formula, *arrays)], context)

    def _custom(self, equation: Any, inputs: list[Any], context: _Context) -> list[Any]:
        if high := equation.params.get("_prim"):
            closed, name, inner = expansion_of(equation), type(high).__name__, context
        else:
            name, inner = self._inside(closed := body_of(equation.params), None, context)
            if inner.is_frameworks and (whole := self._whole(equation, name, inputs, context)):
                return whole
        outputs = self.call(closed, inputs, inner._replace(is_custom=True))
        return self._record_custom(equation, inner.op or name, inputs, outputs, context)

    def _record_custom(
        self, equation: Any, op: str, inputs: list[Any], outputs: list[Any], context: _Context
    ) -> list[Any]:
        taken, given = ([_nodes(x) for x in values] for values in (inputs, outputs))
        rule = Rule.UNUSED if context.is_custom else Rule.CUSTOM
        self._path.record(Step(op, context.place, taken, given, rule, replay_of(equation)))
        return outputs

    def _scan(
        self, inputs: list[Any], context: _Context, jaxpr: Any, length: int, reverse: bool,
        **params: Any,
    ) -> list[Any]:  # fmt: skip
        consts, carry, sequences = scan_operands(inputs, params)
        num_carry, order, rows = len(carry), -1 if reverse else 1, []
        for index in range(length)[::order]:
            slices = [x[index, ...] if _is_traced(x) else x[index] for x in sequences]
            outputs = self.call(jaxpr, [*consts, *carry, *slices], context)
            carry = outputs[:num_carry]
            rows.append([_nodes(x) for x in outputs[num_carry:]])
        return [*carry, *(np.stack(column) for column in zip(*rows[::order], strict=True))]

    def _cond(self, inputs: list[Any], context: _Context, branches: Any, **_: Any) -> list[Any]:
        index, *operands = inputs
        tests = (entries.compare("<=", _nodes(index).item(), k) for k in range(len(branches) - 1))
        taken = next((k for k, test in enumerate(tests) if self._path.decide(test)), -1)
        return self.call(branches[taken], operands, context)

    def _while(
        self, inputs: list[Any], context: _Context, cond_jaxpr: Any, body_jaxpr: Any,
        cond_nconsts: int, body_nconsts: int, **_: Any,
    ) -> list[Any]:  # fmt: skip
        for_test, rest = inputs[:cond_nconsts], inputs[cond_nconsts:]
        for_body, carry = rest[:body_nconsts], rest[body_nconsts:]
        for _turn in range(_LONGEST_LOOP):
            (goes_on,) = self.call(cond_jaxpr, [*for_test, *carry], context)
            with self._path.at(context.place):
                if _nodes(goes_on).size > 1:
                    raise Refusal("cannot trace a while loop under vmap")
                if not self._path.decide(_nodes(goes_on).item()):
                    return carry
            carry = self.call(body_jaxpr, [*for_body, *carry], context)
        raise Refusal(f"a loop runs more than {_LONGEST_LOOP:,} times")

    def _linear_solve(self, equation: Any, inputs: list[Any], context: _Context) -> list[Any]:
        """In closed form if its solver solves the system, and else as that computes."""
        counts, programs = equation.params["const_lengths"], equation.params["jaxprs"]
        arrays, start = [*map(_nodes, inputs)], counts.matvec + counts.vecmat
        of_matrix, sides = arrays[: counts.matvec], arrays[sum(counts) :]
        of_solver = arrays[start : start + counts.solve]

        def times(vector: Array) -> Array:
            return _nodes(self.call(programs.matvec, [*of_matrix, vector], context)[0])

        if len(equation.outvars) == 1:
            matrix = solves.matrix_of(times, sides[0])
            if solves.is_solved(self._path.setting, programs.solve, [*of_solver, *sides], matrix):
                solution = solves.solution_of(self._path, matrix, sides[0])
                return self._record(equation, "solve", arrays, [solution], context)
        operands = [*solves.attached(of_solver, of_matrix), *sides]
        outputs = self.call(programs.solve, operands, context._replace(is_custom=True))
        return self._record_custom(equation, context.op or "solve", inputs, outputs, context)
