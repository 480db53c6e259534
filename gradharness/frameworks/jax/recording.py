"""JAX's recorder, as the rest of gradharness sees it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.array import ArrayImpl

from gradharness.errors import UsageError
from gradharness.frameworks.jax.lowering import ops
from gradharness.frameworks.jax.recorder.kernels import JaxKernel, are_finite, is_floating
from gradharness.frameworks.jax.recorder.probes import prove_recorder
from gradharness.frameworks.jax.recorder.trace import record_call, record_of
from gradharness.frameworks.jax.recorder.tracer import Recorded
from gradharness.inputs.example import is_array, to_numpy
from gradharness.lowering.ops import Lowering
from gradharness.realsize.subject import Request, Subject
from gradharness.record.model import Array, Op, Record
from gradharness.recording import Recorder, as_literal

_BINDING = """\
import jax
import jax.numpy as jnp


def bound({names}):
    result = {call}
    parts = [k for k in jax.tree.leaves(result) if jnp.issubdtype(jnp.result_type(k), jnp.floating)]
    parts = [result] if isinstance(result, int) else [k for k in parts if jnp.size(k)]
    parts = [jnp.asarray(k, {first}.dtype) for k in parts]
    return parts[0] if len(parts) == 1 else tuple(parts)
"""


class JaxRecorder(Recorder):
    name = "jax"
    binding = _BINDING
    truth_methods = ((ArrayImpl, "__bool__"), (Recorded, "__bool__"))
    kernel = JaxKernel

    def record(self, function: Callable[..., Any], record: Record) -> None:
        record_call(function, record)

    def lower(self, op: Op, lowering: Lowering) -> Sequence[Array | None] | None:
        return ops.lower(op, lowering)

    def prove(self) -> None:
        prove_recorder()

    def native(self, array: Any) -> Any:
        is_foreign = is_array(array) and not type(array).__module__.startswith("jax")
        return to_numpy(array) if is_foreign else array

    def computing(self, dtype: str) -> AbstractContextManager[object]:
        settings: AbstractContextManager[object] = jax.enable_x64(dtype == "float64")
        return settings

    def subject(self, request: Request) -> Subject:
        from gradharness.frameworks.jax.realsize.subject import JaxSubject

        return JaxSubject(request)

    def replay_files(self, step: Record) -> dict[str, bytes]:
        from gradharness.frameworks.jax.watcher.replay_script import replay_files

        return replay_files(step)

    def failing_step(
        self, function: Callable[..., Any], args: Sequence[Any], names: Sequence[str]
    ) -> Callable[[], Record] | None:
        """By the first argument if that is a tree of weights, and else by every floating one."""
        paths, structure = jax.tree.flatten_with_path(tuple(args))
        has_weights = bool(args) and not jax.tree_util.all_leaves([args[0]])
        chosen = {
            k: names[path[0].idx] + jax.tree_util.keystr(path[1:])
            for k, (path, x) in enumerate(paths)
            if is_floating(x) and not (has_weights and path[0].idx)
        }
        moving = [jnp.asarray(paths[k][1]) for k in chosen]

        def loss_of(*arrays: Any) -> Any:
            given = dict(zip(chosen, arrays, strict=True))
            leaves = [given.get(k, leaf) for k, (_, leaf) in enumerate(paths)]
            results = jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves)))
            if not results or not is_floating(results[0]):
                raise UsageError("the loss function must return a floating array")
            return results[0]

        with jax.debug_nans(False), jax.debug_infs(False):
            loss, pull = jax.vjp(loss_of, *moving)
            is_finite = are_finite((loss, pull(jnp.ones_like(loss)))).all()
        return None if is_finite else partial(record_of, loss_of, moving, [*chosen.values()])

    def reproducer(
        self, code: str, inputs: Mapping[str, Array], moving: Sequence[str], seed: float
    ) -> str:
        lines = ["import jax", "import jax.numpy as jnp", ""]
        if any(array.dtype == np.float64 for array in inputs.values()):
            lines.append('jax.config.update("jax_enable_x64", True)')
        for name, array in inputs.items():
            lines.append(f'{name} = jnp.array({as_literal(array)}, "{array.dtype.name}")')
        if not moving:
            return "\n".join([*lines, f"print({code})", ""])
        names = ", ".join(moving)
        lines.append(f"result, pull = jax.vjp(lambda {names}: {code}, {names})")
        return "\n".join([*lines, f"print(result, *pull(jnp.full_like(result, {seed!r})))", ""])
