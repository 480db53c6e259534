"""A failed step as files that replay it elsewhere: its arrays, and a script of its ops."""

import inspect
import sys
from contextlib import ExitStack
from typing import Any

import cloudpickle
import torch

from gradharness.frameworks.torch.recorder.aten import AtenCall
from gradharness.frameworks.torch.recorder.dispatch import CallAgain
from gradharness.frameworks.torch.recorder.kernels import TorchKernel
from gradharness.record.model import Op, Record, Value
from gradharness.record.sites import is_installed, is_users
from gradharness.record.stored import LOADING, array_file, place_comment

_HEAD = '''\
"""A step that was not finite, op by op and on the CPU."""

import pickle
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

{loading}

def tensor(name, dtype, requires_grad=False):
    return torch.from_numpy(load(name)).to(dtype).requires_grad_(requires_grad)


def tensors(result):
    return [x for x in tree_leaves(result) if torch.is_tensor(x)]

'''
_RECORDER = CallAgain.__module__.rpartition(".")[0]
_UNPICKLING = 'CALLS = pickle.loads((FOLDER / "step.pickle").read_bytes())  # custom functions'


def replay_files(record: Record) -> dict[str, bytes]:
    script = _Script(record)
    body = [line for op in record.ops for line in script.lines_of(op)]
    losses = [*map(script.name_of, record.seeds)]
    seeds = [script.stored(f"seed{k}", seed) for k, seed in enumerate(record.seeds.values())]
    wanted = {x.name or script.name_of(x): script.name_of(x) for x in record.arguments}
    lines = [_HEAD.format(loading=LOADING), *([_UNPICKLING] if script.calls else [])]
    lines += [*script.inputs, *body, f'print("loss:", {", ".join(losses)})']
    if wanted:
        pairs = ", ".join(f"{name!r}: {own}" for name, own in wanted.items())
        given = f"[{', '.join(losses)}], [*weights.values()], [{', '.join(seeds)}]"
        lines += [
            f"weights = {{{pairs}}}",
            f"gradients = torch.autograd.grad({given}, allow_unused=True, materialize_grads=True)",
            'print("gradients:", {k: x.abs().max().item() for k, x in zip(weights, gradients)})',
        ]
    files = {"replay.py": "\n".join([*lines, ""]).encode(), "step.npz": array_file(script.arrays)}
    return files | ({"step.pickle": _pickled(script.calls)} if script.calls else {})


class _Script:
    def __init__(self, record: Record) -> None:
        self._record, self._names = record, dict[Value, str]()
        self.inputs: list[str] = []
        self.arrays: dict[str, Any] = {}
        self.calls: list[Any] = []  # that no line of code can spell

    def stored(self, name: str, array: Any, moves: bool = False) -> str:
        self.arrays[name] = array
        return f"tensor({name!r}, torch.{array.dtype.name}{', True' if moves else ''})"

    def name_of(self, value: Value) -> str:
        if value not in self._names:
            name = self._names[value] = f"x{len(self._names)}"
            comment = f"  # {value.name!r}" if value.name else ""
            self.inputs.append(
                f"{name} = {self.stored(name, self._record.numbers[value], value.moves)}{comment}"
            )
        return self._names[value]

    def lines_of(self, op: Op) -> list[str]:
        if not op.inputs:  # a random draw, which another device would make otherwise
            return []
        kernel = op.kernel
        assert isinstance(kernel, TorchKernel)
        call, how, lines = self._call(op, kernel.function), kernel.circumstances, []
        self._names |= {x: f"y{len(self._names) + k}" for k, x in enumerate(op.outputs)}
        results = ", ".join(self._names[x] for x in op.outputs)
        line = f"[{results}] = tensors({call})  {place_comment(op.site)}"
        if how.random_state:
            state = self.stored(f"random{len(self.arrays)}", how.random_state[0].numpy())
            lines.append(f"torch.set_rng_state({state})")
        settings = [] if how.grad_enabled else ["torch.no_grad()"]
        settings += [f'torch.autocast("cpu", {how.autocast[1]})'] if how.autocast else []
        return (
            [*lines, f"with {', '.join(settings)}:", f"    {line}"] if settings else [*lines, line]
        )

    def _call(self, op: Op, function: Any) -> str:
        names = [*map(self.name_of, op.inputs)]
        if not isinstance(function, CallAgain):
            self.calls.append(function)
            return f"CALLS[{len(self.calls) - 1}]({', '.join(names)})"
        parts = [
            *map(self._text, function.args),
            *(f"{k}={self._text(x)}" for k, x in function.kwargs.items()),
        ]
        func = function.func
        if isinstance(op.native, AtenCall) and inspect.isfunction(func):  # it writes to a copy
            func, parts[0] = op.native.func, f"{parts[0]}.clone()"
        if (path := _path_of(func)) is None:
            self.calls.append(func)
            path = f"CALLS[{len(self.calls) - 1}]"
        return f"{path}({', '.join(parts)})"

    def _text(self, thing: Any) -> str:
        if isinstance(thing, Value):
            return self.name_of(thing)
        if type(thing) in (list, tuple):
            members = "".join(f"{self._text(x)}, " for x in thing)
            return f"[{members}]" if isinstance(thing, list) else f"({members})"
        if isinstance(thing, torch.device) or (isinstance(thing, str) and thing.startswith("cuda")):
            return '"cpu"'
        if isinstance(thing, float):
            return repr(float(thing)) if thing - thing == 0 else f'float("{thing}")'
        plain = (
            bool,
            int,
            str,
            complex,
            slice,
            torch.Size,
            torch.dtype,
            torch.layout,
            torch.memory_format,
        )
        if thing is None or thing is ... or isinstance(thing, plain):
            return repr(thing)
        self.calls.append(thing)
        return f"CALLS[{len(self.calls) - 1}]"


def _path_of(function: Any) -> str | None:
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}"
    name = getattr(function, "__name__", "")
    if name == "__get__":
        return f"torch.Tensor.{function.__self__.__name__}.__get__"
    homes = {
        "torch": torch,
        "torch.Tensor": torch.Tensor,
        "torch._VF": torch._VF,
        "torch._C._nn": torch._C._nn,
    }
    found = (
        f"{path}.{name}" for path, home in homes.items() if getattr(home, name, None) is function
    )
    path: str | None = torch.overrides.resolve_name(function) or next(found, None)
    return path


def _pickled(calls: list[Any]) -> bytes:
    """With our code and the user's own in it, which the other machine may not have."""
    files = {
        module: getattr(module, "__dict__", {}).get("__file__")
        for module in list(sys.modules.values())
    }
    own = [
        x
        for x, file in files.items()
        if isinstance(file, str) and is_users(file) and not is_installed(file)
    ]
    own += [x for x in files if x.__name__.startswith(_RECORDER)]
    with ExitStack() as stack:
        for module in (x for x in own if sys.modules.get(x.__name__) is x):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(calls))
