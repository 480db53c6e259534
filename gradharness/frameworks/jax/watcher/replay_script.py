"""A failed step as files that replay it elsewhere: its arrays, and its exported program."""

import pickle
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import core

from gradharness.frameworks.jax.recorder.kernels import JaxKernel, is_floating
from gradharness.record.model import Record, Value
from gradharness.record.stored import LOADING, array_file

_SCRIPT = '''\
"""A step that was not finite. Its program is StableHLO, with the lines that it came from."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", {has_x64})
{loading}
step = pickle.loads((FOLDER / "step.pickle").read_bytes())
arrays = [jnp.asarray(load(f"x{{k}}"), aval.dtype) for k, aval in enumerate(step.in_avals)]
losses, gradients = step.call(*arrays)
print("loss:", *losses)
print("gradients:", {{k: float(jnp.abs(x).max(initial=0)) for k, x in zip({names!r}, gradients)}})
'''


def replay_files(record: Record) -> dict[str, bytes]:
    used = {value for op in record.ops for value in op.inputs} | {*record.arguments, *record.seeds}
    inputs = [x for x in record.inputs if x in used and not x.is_literal]
    stored = [x for x in inputs if not jnp.issubdtype(record.numbers[x].dtype, jax.dtypes.extended)]
    moving = [x for x in record.arguments if x.moves]
    losses = [x for x in record.seeds if is_floating(record.numbers[x])]

    def forward(known: dict[Value, Any], *weights: Any) -> list[Any]:
        known = known | dict(zip(moving, weights, strict=True))
        for op in record.ops:
            assert isinstance(op.kernel, JaxKernel)
            results = op.kernel.outputs(*(known.get(x, record.numbers[x]) for x in op.inputs))
            known.update(zip(op.outputs, results, strict=True))
        return [known[x] for x in losses]

    def step(*arrays: Any) -> Any:
        known = dict(zip(stored, arrays, strict=True))
        results, pull = jax.vjp(lambda *own: forward(known, *own), *(known[x] for x in moving))
        return results, pull([record.seeds[x] for x in losses])

    with core.eval_context():
        platforms = sorted({"cpu", jax.export.default_export_platform()})
        exported = jax.export.export(jax.jit(step), platforms=platforms)(*record.arrays(stored))
    names = [x.name or f"weight {k}" for k, x in enumerate(moving)]
    script = _SCRIPT.format(has_x64=jax.config.jax_enable_x64, loading=LOADING, names=names)
    return {
        "replay.py": script.encode(),
        "step.npz": array_file({f"x{k}": record.numbers[x] for k, x in enumerate(stored)}),
        # Its own `serialize` needs a package that JAX does not bring.
        "step.pickle": pickle.dumps(replace(exported, _get_vjp=None)),
    }
