"""JAX: `vjp` for reverse mode and `jvp` for forward mode, op by op or under `jit`."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, ClassVar

import jax

from gradharness.backends import running, users
from gradharness.backends.base import Call, Implementation, NotRun
from gradharness.backends.running import Array
from gradharness.backends.table import TabledBackend
from gradharness.errors import describe
from gradharness.frameworks.jax.calls import batching, builds
from gradharness.frameworks.jax.calls.memory import Programs
from gradharness.frameworks.jax.calls.modes import Derivatives
from gradharness.frameworks.jax.calls.reproducer import write_reproducer

_NOT_OFFERED = re.compile(
    r"can't apply forward-mode autodiff|Reverse-mode differentiation does not work"
    r"|callbacks do not support (JVP|transpose)|\w\.dtype=.* is not supported"
    r"|[Uu]nsupported (input )?dtype|complex does not accept dtype"
)

# Each holds its compiled programs, if it has any.
_KINDS_OF_CALL_KEPT = 500


class JaxBackend(TabledBackend):
    name = "jax"
    asserts_on_gpu = False
    spelling: ClassVar = {"import numpy as np": "import jax.numpy as jnp", "np.": "jnp."}
    adapter_words: ClassVar = {
        "np": "jnp",
        "imports": "import jax\nimport jax.numpy as jnp",
        "complex": "jax.lax.complex",
    }
    sweep_batch = batching.SWEEP
    reproducer = staticmethod(write_reproducer)

    def __init__(self) -> None:
        self._derivatives: dict[tuple[Any, ...], tuple[Derivatives, str, bool]] = {}
        self._kinds_of_call: set[tuple[Any, ...]] = set()
        self._programs: Programs | None = None  # the caches of a user's process are not ours
        if running.in_worker():
            _configure_worker()
            self._programs = Programs()

    @classmethod
    def recorder(cls) -> Any:
        from gradharness.frameworks.jax.recording import JaxRecorder

        return JaxRecorder()

    @classmethod
    def watching(cls, session: Any) -> AbstractContextManager[object]:
        from gradharness.frameworks.jax.watcher.steps import watching

        return watching(session)

    def version(self) -> str:
        return str(jax.__version__)

    def device_versions(self) -> dict[str, str]:
        plugins = ", ".join(f"{each.name} {each.version}" for each in builds.gpu_packages())
        return {"cuda": f"{self.version()} ({plugins})"} if plugins else {}

    def devices(self) -> dict[str, str]:
        found = {"cpu": "CPU"}
        with suppress(RuntimeError):
            found["cuda"] = jax.devices("cuda")[0].device_kind
        return found

    def adopt(
        self, op: str, function: Any, name: str, source: str, preamble: str
    ) -> Implementation:
        user = users.UserFunction(function, users.parameters_of(function))
        return Implementation(op, user, name, "user", source, preamble)

    def evaluate(self, call: Call) -> dict[str, Array]:
        self._limit_memory(call)
        with _settings(call):
            derivatives, form, detached = self._derivatives_of(call)
            if detached and call.mode != "value":
                raise running.NoGradient
            size = batching.block_size(call, form)
            suffix = "" if form == "batch" else f" {form}"

            def run(way: str) -> Array:
                with _missing_rules_are_not_run():
                    method, args = way.removesuffix(suffix), list(call.args.values())
                    return derivatives.run(method, args, size, running.seed_size(call))

            return running.run_ways(call, [way + suffix for way in running.methods_of(call)], run)

    def _derivatives_of(self, call: Call) -> tuple[Derivatives, str, bool]:
        key = *running.identity_of(call), call.compiled
        if key not in self._derivatives:
            form = batching.form_of(call)
            function = batching.batched(call, form)
            traceable = call.implementation.kind == "user" and form != "loop"
            detached = traceable and batching.is_detached(call, function)
            derivatives = Derivatives(function, call.result_shape, call.compiled, form == "loop")
            self._derivatives[key] = derivatives, form, detached
        return self._derivatives[key]

    def forget_programs(self) -> None:
        """In a worker, once there are too many."""
        if self._programs and self._programs.are_too_many:
            self._programs.clear()

    def _limit_memory(self, call: Call) -> None:
        kind = (*running.identity_of(call), call.compiled, call.mode)
        if kind in self._kinds_of_call:
            return  # it needs no new program, and shrinking repeats a call many times
        too_many = self._programs and self._programs.are_too_many
        if too_many or len(self._kinds_of_call) >= _KINDS_OF_CALL_KEPT:
            self._kinds_of_call.clear()
            self._derivatives.clear()
            if self._programs:
                self._programs.clear()
        self._kinds_of_call.add(kind)


def _configure_worker() -> None:
    """XLA reads its environment when the first array is made."""
    os.environ.setdefault("PJRT_NPROC", "1")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_traceback_in_locations_limit", 0)  # they only slow the lowering
    jax.config.update("jax_compilation_cache_dir", running.worker_cache(f"jax/{builds.digest()}"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    # An entry that another worker is still writing is merely compiled again.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


@contextmanager
def _settings(call: Call) -> Iterator[None]:
    """All are local to this thread. x64 is on only for float64, as it is for JAX's users."""
    with (
        jax.enable_x64(call.dtype == "float64"),
        jax.default_device(jax.devices(call.device)[0]),
        jax.default_matmul_precision("highest"),  # and not TF32
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield


@contextmanager
def _missing_rules_are_not_run() -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, TypeError, ValueError) as error:
        if isinstance(error, NotImplementedError) or _NOT_OFFERED.search(str(error)):
            raise NotRun(describe(error).split(". ")[0]) from None
        raise
