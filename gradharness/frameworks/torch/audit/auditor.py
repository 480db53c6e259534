"""Each sample input of each differentiable OpInfo, as a call."""

import inspect
import os
import pkgutil
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from gradharness.audit.auditor import Auditor, OpCall
from gradharness.errors import unknown
from gradharness.frameworks.torch import derivatives
from gradharness.frameworks.torch.audit import differentiating, samples
from gradharness.frameworks.torch.recorder.kernels import is_plain, to_array
from gradharness.inputs.example import Example
from gradharness.realsize.numbers import Arrays
from gradharness.realsize.subject import Request, Subject

_FAMILIES = ("nn.functional", "linalg", "special", "masked", "fft")
_SPELT_OUT = (int, bool, str, type(None), type(...), slice)
_SPELT_OUT += (torch.dtype, torch.layout, torch.memory_format)  # type: ignore[assignment]


class TorchAuditor(Auditor):
    backend, impl, imports, compiler = "torch", "opinfo", "import torch", "torch.compile"
    differentiating, derivatives = differentiating, derivatives
    compiled_modes = ("value", "reverse")
    test_tools = (os.path.join("opinfo", "core.py"),)

    def ops(self) -> Mapping[str, str]:
        return {
            name: next((f"torch.{x}" for x in _FAMILIES if name.startswith(f"{x}.")), "torch")
            for name in samples.differentiable_ops()
        }

    def names_for(self, name: str) -> list[str]:
        """An op's name stands for all its variants."""
        every = samples.differentiable_ops()
        if not (names := [full for full, op in every.items() if name in (full, op.name)]):
            raise unknown("OpInfo", name, every)
        return names

    def calls(self, op: str, dtype: str) -> list[OpCall | str]:
        info, kind = samples.differentiable_ops()[op], getattr(torch, dtype)
        if kind not in info.supported_backward_dtypes("cpu"):
            return [f"OpInfo says that it has no gradient in {dtype}"]
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            given = list(info.sample_inputs("cpu", kind, requires_grad=True))
        return [_Writer(info, sample).call(place, dtype) for place, sample in enumerate(given)]

    def subject(self, request: Request) -> Subject:
        if request.compiled:  # or code that all calls share would reach its limit, and run eagerly
            torch.compiler.reset()
        return super().subject(request)

    def exact_examples(self, op: str) -> Iterator[tuple[Any, Example]]:
        function = samples.differentiable_ops()[op].op
        for args, keywords in samples.samples_of(op):
            yield (
                (function, samples.source_of(op), samples.PREAMBLE),
                Example(args, None, {}, keywords),
            )


class _Writer:
    """What has no literal is taken from the sample itself, at the cost of importing the OpInfo."""

    def __init__(self, info: Any, sample: Any) -> None:
        self._info, self._sample = info, sample
        self._arrays: Arrays = {}
        self._moving: list[str] = []

    def call(self, place: int, dtype: str) -> OpCall | str:
        text, info = self._expression(), self._info
        if not any(self._arrays[name].size for name in self._moving):
            return "it has no dense array with entries to differentiate by"
        needs = set(re.findall(r"\b(info|sample)\.", text))
        setup = [samples.PREAMBLE, "", f"info = {samples.source_of(info.full_name)[:-3]}"]
        if "sample" in needs:
            drawn = f'info.sample_inputs("cpu", torch.{dtype}, requires_grad=True)'
            setup += ["torch.manual_seed(0)", f"sample = list({drawn})[{place}]"]
        scope = {"info": info, "sample": self._sample} if needs else {}
        return OpCall(
            text, self._arrays, tuple(self._moving), "\n".join(setup) if needs else "", scope
        )

    def _expression(self) -> str:
        info, sample = self._info, self._sample
        words = [self._spelt(sample.input, "input", "sample.input")]
        words += [
            self._spelt(x, f"arg{k + 1}", f"sample.args[{k}]") for k, x in enumerate(sample.args)
        ]
        words += [
            f"{k}={self._spelt(x, k, f'sample.kwargs[{k!r}]')}" for k, x in sample.kwargs.items()
        ]
        function = "info.op"
        with suppress(AttributeError, ImportError):
            if pkgutil.resolve_name(f"torch:{info.name}") is info.op:
                function = f"torch.{info.name}"
        # These two say along which directions, and of which results, a derivative is defined.
        if info.gradcheck_wrapper is not type(info).gradcheck_wrapper:
            function, words = "info.gradcheck_wrapper", [function, *words]
        text = f"{function}({', '.join(words)})"
        return (
            f"sample.output_process_fn_grad({text})"
            if _is_own(sample.output_process_fn_grad)
            else text
        )

    def _spelt(self, thing: Any, name: str, source: str) -> str:
        if isinstance(thing, Tensor) and is_plain(thing) and not thing.is_complex():
            self._arrays[name] = to_array(thing)
            self._moving += [name] if thing.requires_grad else []
            return name
        if isinstance(thing, tuple | list):
            parts = [self._spelt(x, f"{name}_{k}", f"{source}[{k}]") for k, x in enumerate(thing)]
            text = ", ".join(parts)
            return (
                f"[{text}]"
                if isinstance(thing, list)
                else f"({text}{',' if len(parts) == 1 else ''})"
            )
        if type(thing) is float:
            return re.sub(r"inf|nan", r"torch.\g<0>", repr(thing))
        return repr(thing) if type(thing) in _SPELT_OUT else source


def _is_own(processing: Any) -> bool:
    """The default is a lambda of the module that defines a sample."""
    return not inspect.getfile(getattr(processing, "func", processing)).endswith("core.py")
