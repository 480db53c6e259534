"""A gradharness backend for HIPS autograd."""

import inspect
import warnings
from functools import partial
from importlib.metadata import version
from operator import attrgetter

import autograd.numpy as np

from gradharness.backends.base import Backend, Call, Implementation, NotRun
from gradharness_autograd import measure, recorder

# A spec's name, and where autograd.numpy keeps the op.
NATIVE = {
    "abs": "abs",
    "acos": "arccos",
    "atan2": "arctan2",
    "exp": "exp",
    "log": "log",
    "maximum": "maximum",
    "sinc": "sinc",
    "sqrt": "sqrt",
    "tanh": "tanh",
}


def seed_of(call: Call):
    return call.cotangent if call.mode == "reverse" else call.tangent


class AutogradBackend(Backend):
    name = "autograd"
    takes_cotangents = takes_tangents = True

    @classmethod
    def recorder(cls):
        return recorder.AutogradRecorder()

    @classmethod
    def watching(cls, session):
        return recorder.watching(session)

    def version(self):
        return version("autograd")

    def implementations(self):
        return [
            Implementation(
                op,
                attrgetter(path)(np),
                source=f"np.{path}",
                preamble="import autograd.numpy as np",
            )
            for op, path in NATIVE.items()
        ]

    def evaluate(self, call: Call):
        if call.dtype not in ("float32", "float64"):
            raise NotRun(f"autograd does not differentiate {call.dtype}")
        if call.compiled:
            raise NotRun("autograd has no compiler")
        function = partial(call.implementation.function, **call.params)
        if call.implementation.one_sample:
            function = measure.batched(function)
        args = list(call.args.values())
        with warnings.catch_warnings(action="ignore"):
            # Copies, since a function may write to its arguments.
            value = measure.flat(function(*(x.copy() for x in args)))
            if call.mode == "value":
                return {"eager": value}
            derive = getattr(measure, call.mode)
            outputs = range(value.shape[1])
            parts = [derive(function, args, output, seed_of(call)) for output in outputs]
            # Some of autograd's rules promote float32 to float64.
            return {"eager": np.stack(parts, axis=1).astype(call.dtype)}

    def reproducer(self, call: Call, way: str, output: int, row: int):
        args = [x.tolist() for x in call.args.values()]
        numbers = {
            "value": "flat(function(*args))[0]",
            "second": f"second(function, args, {output}, {seed_of(call)})[0, {row}]",
        }.get(call.mode, f"{call.mode}(function, args, {output}, {seed_of(call)})[0]")
        return "\n".join(
            [
                inspect.getsource(measure),
                call.implementation.preamble,
                "from functools import partial",
                "from math import inf",
                f"function = partial({call.implementation.source}, **{dict(call.params)})",
                "function = batched(function)" if call.implementation.one_sample else "",
                f"args = [np.array(x, {call.dtype!r}) for x in {args}]",
                f"print(*{numbers}.astype({call.dtype!r}).tolist())",
            ]
        )
