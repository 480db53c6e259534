"""Recording a function of autograd, for `check --like`, `diagnose` and `watch`."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from autograd import core, differential_operators, tracer
from autograd.misc import flatten
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.numpy.numpy_vjps import nograd_functions

from gradharness.recording import Op, Recorder, formula_for, here

# autograd's names for the entrywise formulas that gradharness knows, where they differ.
FORMULAS = {
    **{"subtract": "sub", "multiply": "mul", "true_divide": "divide", "negative": "neg"},
    **{"power": "pow", "absolute": "abs", "arccos": "acos", "arcsin": "asin", "arctan": "atan"},
    **{"arctan2": "atan2", "less": "lt", "less_equal": "le", "equal": "eq", "not_equal": "ne"},
    **{"greater": "gt", "greater_equal": "ge"},
}
# These only move, add and multiply, so numpy can run them on arrays of nodes.
ON_NODES = ("__getitem__", "reshape", "ravel", "transpose", "sum", "mean", "prod", "dot", "matmul")


class Kernel:
    """One call of a primitive, as a function of its numbers and arrays."""

    def __init__(self, primitive, args, kwargs, places, moving):
        self.primitive, self._args, self._kwargs = primitive, args, kwargs
        self._places, self._moving = places, moving

    def call(self, function, inputs):
        given = dict(zip(self._places, inputs, strict=True))
        return function(*(given.get(*each) for each in enumerate(self._args)), **self._kwargs)

    def run(self, inputs):
        return [np.asarray(self.call(self.primitive, inputs))]

    def pull(self, inputs, cotangents):
        def share(k):
            def of_one(x):
                return self.call(self.primitive, [*inputs[:k], x, *inputs[k + 1 :]])

            return np.asarray(core.make_vjp(of_one, inputs[k])[0](*cotangents), inputs[k].dtype)

        return [share(k) if moves else None for k, moves in enumerate(self._moving)]


class Node(tracer.Node):
    """autograd makes one for each call of a primitive on our arrays."""

    def __init__(self, result, primitive, args, kwargs, boxed, parents):
        self.record = record = parents[0].record
        known = {k: parent.value for k, parent in zip(boxed, parents, strict=True)}
        dtype = np.asarray(args[boxed[0]]).dtype
        for k, arg in enumerate(args):
            if k not in known and isinstance(arg, float | np.ndarray):
                array = np.asarray(arg, dtype) if isinstance(arg, float) else arg
                known[k] = record.add_input(array, is_literal=array.ndim == 0)
        places = sorted(known)
        inputs = [known[k] for k in places]
        kernel = Kernel(primitive, args, kwargs, places, [value.moves for value in inputs])
        name = FORMULAS.get(primitive.__name__, primitive.__name__)
        op = Op(name, here(), kernel, inputs)
        op.formula = formula_for(name, [known.get(*each) for each in enumerate(args)])
        (self.value,) = record.add(op, [np.asarray(result)])

    def initialize_root(self, record, value):
        self.record, self.value = record, value


# Tests are recorded too, so that both sides of a branch can be judged.
ArrayBox.register(np.bool_)
for function in nograd_functions:
    if function.__name__ in ("shape", "ndim", "size", "result_type", "zeros_like", "ones_like"):
        tracer.register_notrace(Node, function)


def truth_of(box):
    if not isinstance(box._node, Node):
        return bool(box._value)
    test = box if box.dtype == bool else box != 0
    return bool(test._node.record.ask(test._node.value, here()))


class AutogradRecorder(Recorder):
    name = "autograd"

    def record(self, function, record):
        with tracer.trace_stack.new_trace() as level, patch.object(ArrayBox, "__bool__", truth_of):
            roots = [Node.new_root(record, value) for value in record.arguments]
            result = function(*(tracer.new_box(record.numbers[x.value], level, x) for x in roots))
        is_traced = tracer.isbox(result)
        record.results = [result._node.value if is_traced else record.add_input(np.asarray(result))]

    def lower(self, op, lowering):
        if op.name in ON_NODES:
            return [op.kernel.call(op.kernel.primitive.fun, [*map(lowering.read, op.inputs)])]
        return None


def mapped(change, weights):
    """They may be an array, or any tuple, list or dict of arrays."""
    if isinstance(weights, dict):
        return {key: mapped(change, part) for key, part in weights.items()}
    if isinstance(weights, tuple | list):
        return type(weights)(mapped(change, part) for part in weights)
    return change(weights)


def record_of(function, weights):
    arrays = []
    mapped(lambda x: arrays.append(np.asarray(x)), weights)

    def of_arrays(*given):
        rest = iter(given)
        return function(mapped(lambda _: next(rest), weights))

    return AutogradRecorder().recorded(of_arrays, arrays).seeded()


@contextmanager
def watching(session):
    """Screen the loss and the gradient of each `grad` and `value_and_grad`."""
    steps = 0

    def make_vjp(function, weights):
        pull_back, loss = core.make_vjp(function, weights)

        def screened(cotangent):
            nonlocal steps
            gradient = pull_back(cotangent)
            if tracer.isbox(loss) or session.is_paused:  # it is a part of another gradient
                return gradient
            if not np.isfinite(flatten((loss, gradient))[0]).all():
                diagnosis = session.diagnose("autograd", lambda: record_of(function, weights))
                session.report(diagnosis, steps)
            else:
                session.sound()
            steps += 1
            return gradient

        return screened, loss

    with patch.object(differential_operators, "_make_vjp", make_vjp):
        yield
