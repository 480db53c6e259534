"""One check, and what became of it."""

import time
from dataclasses import dataclass
from typing import Any

import gradharness
from benchmarks.pairs import Twin
from gradharness.frameworks.torch import interpret_triton_without_a_gpu

interpret_triton_without_a_gpu()


@dataclass(frozen=True)
class Checked:
    name: str
    seconds: float  # of the CPU, without compiling
    failure: str = ""
    refusal: str = ""


class _Compiling:
    """The CPU time in which JAX lowers and compiles."""

    seconds = 0.0
    is_listening = False

    @classmethod
    def listen(cls) -> None:
        import jax

        def add(event: str, seconds: float, **_: Any) -> None:
            is_compiling = event.endswith(("to_mlir_module_duration", "backend_compile_duration"))
            cls.seconds += seconds if is_compiling else 0

        if not cls.is_listening:
            jax.monitoring.register_event_duration_secs_listener(add)
            cls.is_listening = True


def checked(name: str, twin: Twin) -> Checked:
    _Compiling.listen()
    start, found = time.process_time() - _Compiling.seconds, {}
    try:
        gradharness.assert_conforms(twin.function, like=twin.like, **twin.options)
    except AssertionError as error:
        found["failure"] = str(error)
    except gradharness.UsageError as error:
        found["refusal"] = str(error)
    return Checked(name, time.process_time() - _Compiling.seconds - start, **found)


def names(some: list[Checked]) -> str:
    return f" ({', '.join(each.name for each in some)})" if some else ""
