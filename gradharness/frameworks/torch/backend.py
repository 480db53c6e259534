"""PyTorch: autograd for reverse mode, dual tensors for forward mode."""

import inspect
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from gradharness.backends import running, users
from gradharness.backends.base import Call, Implementation, NotRun
from gradharness.backends.running import Array
from gradharness.backends.table import TabledBackend
from gradharness.errors import describe
from gradharness.floats import FORMATS
from gradharness.frameworks.torch.calls import modes, precision, tensors, transforms
from gradharness.frameworks.torch.calls.compiled import Compiler
from gradharness.frameworks.torch.calls.reproducer import write_reproducer


class TorchBackend(TabledBackend):
    name = "torch"
    spelling: ClassVar = {
        "import numpy as np": "import torch",
        "np.ndarray": "torch.Tensor",
        "np.clip": "torch.clamp",
        "np.": "torch.",
        "axis=": "dim=",
        "ddof=": "correction=",
    }
    adapter_words: ClassVar = {"np": "torch", "imports": "import torch", "complex": "torch.complex"}
    reproducer = staticmethod(write_reproducer)

    def __init__(self) -> None:
        if running.in_worker():
            torch.set_num_threads(1)
            precision.switch_to_full_float32(ExitStack())  # for good, which spares each call
        self._compiler = Compiler()

    @classmethod
    def recorder(cls) -> Any:
        from gradharness.frameworks.torch.recording import TorchRecorder

        return TorchRecorder()

    @classmethod
    def watching(cls, session: Any) -> AbstractContextManager[object]:
        from gradharness.frameworks.torch.watcher.steps import watching

        return watching(session)

    def version(self) -> str:
        return str(torch.__version__)

    def devices(self) -> dict[str, str]:
        found = {"cpu": f"CPU ({torch.backends.cpu.get_cpu_capability()})"}
        if torch.cuda.is_available():
            found["cuda"] = torch.cuda.get_device_name()
        return found

    def adopt(
        self, op: str, function: Any, name: str, source: str, preamble: str
    ) -> Implementation:
        if isinstance(function, type) and issubclass(function, torch.autograd.Function):
            function, source = cast(Any, function).apply, f"{source}.apply"
        owner = getattr(function, "__self__", None)
        if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            user = users.UserFunction(function, _forward_parameters(owner), by_keyword=False)
        else:
            signed = function.forward if isinstance(function, torch.nn.Module) else function
            user = users.UserFunction(function, users.parameters_of(signed))
        return Implementation(op, user, name, "user", source, preamble)

    def prepare(self, calls: Sequence[Call]) -> None:
        with torch.inference_mode(False), torch.enable_grad(), precision.full_float32():
            self._compiler.prepare(
                [call for call in calls if call.compiled and call.implementation.kind != "user"]
            )

    def evaluate(self, call: Call) -> dict[str, Array]:
        with torch.inference_mode(False), torch.enable_grad(), precision.full_float32():
            batched = _takes_batches(call)
            if call.compiled:
                return self._compiler.evaluate(call, batched)
            methods = running.methods_of(call)
            if call.mode == "second":
                methods = list(dict.fromkeys([*methods, *transforms.METHODS]))
            layouts = tensors.layouts_of(call) if batched else ("sample",)
            ways = {
                layout if methods == [call.mode] else f"{method} {layout}": (method, layout)
                for method in methods
                for layout in layouts
                # The transforms are slow, and use the kernels that the other ways do.
                if layout != "strided" or method not in transforms.METHODS
            }
            return running.run_ways(call, list(ways), lambda way: _run_groups(call, *ways[way]))


def _forward_parameters(kind: Any) -> list[inspect.Parameter] | None:
    parameters = users.parameters_of(kind.forward)
    takes_context = kind.setup_context is torch.autograd.Function.setup_context
    return parameters[1:] if parameters and takes_context else parameters


def _takes_batches(call: Call) -> bool:
    def trial(function: modes.Function, arrays: list[Array]) -> Array:
        _try_on_cpu_first(call, function, arrays)
        args = (tensors.to_torch(array, call.device) for array in arrays)
        return tensors.to_numpy(torch.as_tensor(function(*args, **call.params)))

    return users.takes_batches(call, trial)


def _try_on_cpu_first(call: Call, function: modes.Function, arrays: Sequence[Array]) -> None:
    """For points of our own making, which may lie outside the domain: see `gpu_guard`."""

    def run(arrays: Sequence[Array]) -> None:
        function(*(tensors.to_torch(np.array(x), "cpu") for x in arrays), **call.params)

    def works(arrays: Sequence[Array]) -> bool:
        with suppress(Exception):
            run(arrays)
            return True
        return False

    if call.device != "cpu":
        batches = list(users.ordinary_points(call, call.dtype))
        if any(map(works, [*batches, *([x[0] for x in batch] for batch in batches)])):
            run(arrays)


def _on_batch(call: Call, *args: Tensor) -> Tensor:
    return tensors.checked(
        call.implementation.function(*args, **call.params), (len(args[0]),), call
    )


def _on_samples(call: Call, *args: Tensor) -> Tensor:
    results = []
    for point in zip(*args, strict=True):
        result = call.implementation.function(*point, **call.params)
        if type(result) in (int, float):  # a branch that returns a constant
            result = args[0].new_tensor(result)
        results.append(tensors.checked(result, (), call))
    return torch.stack(results)


def _arguments(call: Call, arrays: Sequence[Array], layout: str) -> modes.Arguments:
    batches = [tensors.to_torch(array, call.device) for array in arrays]
    if layout == "strided":
        return lambda: [tensors.strided(batch) for batch in batches]
    fresh = Tensor.clone if call.implementation.kind == "user" else Tensor.detach
    return lambda: [fresh(batch) for batch in batches]


def _run_groups(call: Call, method: str, layout: str) -> Array:
    if not (groups := tensors.groups_of(call, layout)):
        return _run(call, method, layout)
    answers = np.empty(running.answer_shape(call), FORMATS[call.dtype].numpy)
    for group in groups:
        args = {name: array[group] for name, array in call.args.items()}
        answers[group] = _run(replace(call, args=args), method, layout)
    return answers


def _run(call: Call, method: str, layout: str) -> Array:
    function = partial(_on_samples if layout == "sample" else _on_batch, call)
    count = running.count_points(call)
    size = count if layout == "sample" else math.ceil(count / tensors.LANES) * tensors.LANES
    arguments = _arguments(call, [running.pad(arg, size) for arg in call.args.values()], layout)
    with tensors.explaining_refusals():
        if call.mode == "second" and call.implementation.kind == "user":
            modes.refuse_once_differentiable(function, arguments)
        if method in transforms.METHODS:
            return _transformed(call, function, method, layout, arguments)[:count]
        try:
            numbers = modes.METHODS[method](function, arguments, running.seed_size(call))
            return tensors.to_numpy(numbers)[:count]
        except running.NoGradient:
            if not _works_elsewhere(call, function, method, layout):
                raise
    # These points all take a branch that returns a constant.
    return np.zeros(running.answer_shape(call), FORMATS[call.dtype].numpy)


def _transformed(
    call: Call, function: modes.Function, method: str, layout: str, arguments: modes.Arguments
) -> Array:
    """`torch.func` refuses much sound code, such as an autograd function of the older kind."""
    try:
        return tensors.to_numpy(transforms.METHODS[method](function, arguments, call.tangent))
    except Exception as error:
        if _works_elsewhere(call, function, method, layout):
            raise
        raise NotRun(describe(error)) from None


def _works_elsewhere(call: Call, function: modes.Function, method: str, layout: str) -> bool:
    for points in users.ordinary_points(call, call.dtype):
        with suppress(Exception):
            for each in zip(*points, strict=True) if layout == "sample" else [points]:
                _try_on_cpu_first(call, call.implementation.function, each)
            arguments = _arguments(call, points, layout)
            (modes.METHODS | transforms.METHODS)[method](function, arguments, 1.0)
            return True
    return False
