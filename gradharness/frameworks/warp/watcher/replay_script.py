"""A failed tape as files that replay it elsewhere: its arrays, and a script with its kernels."""

import inspect
import textwrap
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import warp as wp
from warp._src.codegen import Struct
from warp._src.types import type_repr

from gradharness.frameworks.warp.recorder.launches import ArraySlot, Fields, KernelLaunch
from gradharness.record.model import Record, Value
from gradharness.record.stored import LOADING, array_file, place_comment

_HEAD = '''\
"""The launches of a step that was not finite."""

from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

{loading}

def array(name, dtype, requires_grad):
    return wp.array(load(name), dtype, requires_grad=requires_grad)


def struct(kind, **members):
    instance = kind()
    for name, member in members.items():
        setattr(instance, name, member)
    return instance

'''


def replay_files(record: Record) -> dict[str, bytes]:
    names: dict[Value, str] = {}
    arrays: dict[str, Any] = {}
    definitions: dict[str, str] = {}
    creations, launches = [], []
    for op in record.ops:
        launch = op.kernel
        assert isinstance(launch, KernelLaunch)
        for slot, before, after in zip(launch.slots, op.inputs, op.outputs, strict=True):
            if before not in names:
                name = names[before] = f"a{len(arrays)}"
                arrays[name] = record.numbers[before]
                made = f"array({name!r}, {_type(slot.dtype)}, {slot.requires_grad})"
                creations.append(f"{name} = {made}  # {before.name!r}")
            names[after] = names[before]
        kernel, own = launch.kernel.func, [names[x] for x in op.inputs]
        definitions |= _definitions(kernel, kernel.__name__)
        args = ", ".join(_spelled(arg, own) for arg in launch.args)
        launches.append(
            f"    wp.launch({kernel.__name__}, {launch.dim}, [{args}])  {place_comment(op.site)}"
        )
    seeds: list[str] = []
    for value, seed in record.seeds.items():
        arrays[name := f"seed{len(seeds)}"] = seed
        seeds.append(f"{names[value]}: wp.array(load({name!r}), {names[value]}.dtype)")
    wanted = ", ".join(names[x] for x in record.arguments if x in names)
    lines = [
        _HEAD.format(loading=LOADING),
        *(f"{text}\n" for text in definitions.values()),
        *creations,
    ]
    lines += ["with wp.Tape() as tape:", *launches, f"tape.backward(grads={{{', '.join(seeds)}}})"]
    lines += [f'print("loss:", {names[x]}.numpy())' for x in record.seeds]
    lines.append(f'print("gradients:", [float(np.abs(x.grad.numpy()).max()) for x in [{wanted}]])')
    return {"replay.py": "\n".join([*lines, ""]).encode(), "step.npz": array_file(arrays)}


def _type(kind: Any) -> str:
    if kind in (int, float, bool):
        return str(kind.__name__)
    return str(kind.cls.__name__) if isinstance(kind, Struct) else f"wp.{type_repr(kind)}"


def _spelled(arg: Any, arrays: list[str]) -> str:
    if isinstance(arg, ArraySlot):
        return arrays[arg.place]
    if isinstance(arg, Fields):
        members = "".join(f", {name}={_spelled(x, arrays)}" for name, x in arg.members.items())
        return f"struct({arg.struct.cls.__name__}{members})"
    if hasattr(arg, "_wp_scalar_type_"):
        return f"{_type(type(arg))}(*{np.array(arg).ravel().tolist()})"
    plain = arg.item() if isinstance(arg, np.generic) else getattr(arg, "value", arg)
    return f"float({str(plain)!r})" if isinstance(plain, float) else repr(plain)


def _definitions(thing: Any, name: str) -> dict[str, str]:
    """Of a kernel, a function or a struct, after those of whatever it names."""
    found: dict[str, str] = {}
    for own, value in _named_by(thing):
        if isinstance(value, wp.Function | Struct) and getattr(value, "func", True) is not None:
            found |= _definitions(value.cls if isinstance(value, Struct) else value.func, own)
        elif isinstance(value, ModuleType):
            found[own] = f"import {value.__name__} as {own}"
        elif isinstance(value, int | float) or hasattr(value, "_wp_scalar_type_"):
            found[own] = (
                f"{own} = {_type(value) if isinstance(value, type) else _spelled(value, [])}"
            )
    source = (
        textwrap.dedent(inspect.getsource(thing)) if inspect.isfunction(thing) else _struct(thing)
    )
    return found | {
        name: source if name == thing.__name__ else f"{source}\n{name} = {thing.__name__}"
    }


def _struct(kind: type) -> str:
    def annotation(own: Any) -> str:
        is_array = hasattr(own, "ndim")
        return f"wp.array(dtype={_type(own.dtype)}, ndim={own.ndim})" if is_array else _type(own)

    fields = (f"    {name}: {annotation(own)}\n" for name, own in kind.__annotations__.items())
    return f"@wp.struct\nclass {kind.__name__}:\n{''.join(fields)}"


def _named_by(thing: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isfunction(thing):
        variables = inspect.getclosurevars(thing)
        yield from {**variables.globals, **variables.nonlocals}.items()
    kinds = (getattr(x, "dtype", x) for x in thing.__annotations__.values())
    yield from ((kind.cls.__name__, kind) for kind in kinds if isinstance(kind, Struct))
