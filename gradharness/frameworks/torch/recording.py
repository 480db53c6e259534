"""torch's recorder, as the rest of gradharness sees it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradharness.frameworks.torch.lowering import ops
from gradharness.frameworks.torch.realsize.settings import eagerly
from gradharness.frameworks.torch.recorder import probes
from gradharness.frameworks.torch.recorder.calls import record_call
from gradharness.frameworks.torch.recorder.kernels import TorchKernel
from gradharness.frameworks.torch.recorder.script import unoptimised
from gradharness.inputs.example import is_array, to_numpy
from gradharness.lowering.ops import Lowering
from gradharness.realsize.subject import Request, Subject
from gradharness.record.model import Array, Op, Record
from gradharness.recording import Recorder, as_literal

_BINDING = """\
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


class TorchRecorder(Recorder):
    name = "torch"
    binding = _BINDING
    truth_methods = ((Tensor, "__bool__"), (Tensor, "item"))
    kernel = TorchKernel
    axis_words = ("dim", "keepdim")

    def record(self, function: Callable[..., Any], record: Record) -> None:
        record_call(function, record)

    def lower(self, op: Op, lowering: Lowering) -> Sequence[Array | None] | None:
        return ops.lower(op, lowering)

    def prove(self) -> None:
        probes.prove_recorder()

    def native(self, array: Any) -> Any:
        is_foreign = is_array(array) and not isinstance(array, Tensor)
        return torch.as_tensor(np.array(to_numpy(array))) if is_foreign else array

    @contextmanager
    def calling(self) -> Iterator[None]:
        with unoptimised(), eagerly():
            yield

    def subject(self, request: Request) -> Subject:
        from gradharness.frameworks.torch.realsize.subject import TorchSubject

        return TorchSubject(request)

    def replay_files(self, step: Record) -> dict[str, bytes]:
        from gradharness.frameworks.torch.watcher.replay_script import replay_files

        return replay_files(step)

    def failing_step(
        self, function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
    ) -> Callable[[], Record] | None:
        from gradharness.frameworks.torch.watcher.one_step import failing_step

        return failing_step(function, args, names)

    def reproducer(
        self, code: str, inputs: Mapping[str, Array], moving: Sequence[str], seed: float
    ) -> str:
        lines = ["import torch", ""]
        for name, array in inputs.items():
            is_default = array.dtype.name in ("float32", "int64", "bool")
            words = [as_literal(array), "" if is_default else f"dtype=torch.{array.dtype.name}"]
            words.append("requires_grad=True" if name in moving else "")
            lines.append(f"{name} = torch.tensor({', '.join(filter(None, words))})")
        lines.append(f"result = {code}")
        if moving:
            lines.append(f"result.backward(torch.full_like(result, {seed!r}))")
        shown = ["result.detach()", *(f"{name}.grad" for name in moving)]
        return "\n".join([*lines, f"print({', '.join(shown)})", ""])
