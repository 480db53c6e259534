"""The program of a function, and its exact numbers."""

from gradharness.exact.arithmetic.exact import exact_point, resolve, to_float
from gradharness.floats import FORMATS
from gradharness.inputs.example import Example
from gradharness.lowering.explore import trace
from gradharness.run.target import adopt_function
from gradharness.run.traced import bind


def traced(function, backend, example, dtype="float64"):
    example = Example((example,), None, {})
    _, user = adopt_function(function, "f", backend)
    tracer = bind(backend, user, example).tracer
    return trace(tracer, "f", example.args, example.numbers, FORMATS[dtype]).program


def exactly(program, order, point):
    nodes, at = program.formulas.nodes(order), exact_point(point.ravel().tolist())
    return [to_float(x) for x in resolve(nodes, at, 50, -80)]
