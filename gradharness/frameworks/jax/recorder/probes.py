"""A small use of each hook of the recorder."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gradharness.frameworks.jax.recorder.trace import record_of
from gradharness.record.model import Record
from gradharness.safe._hooks import prove


def _record(function: Callable[[Any], Any]) -> Record:
    return record_of(function, [np.float32(3)])


def _square(x: Any) -> Any:
    return jax.lax.mul(x, x)


def _reads_loops() -> bool:
    record = _record(lambda x: jax.lax.scan(lambda h, _: (_square(h), None), x, length=2)[0])
    return [op.name for op in record.ops].count("mul") == 2


def _sees_custom() -> bool:
    square = jax.custom_jvp(_square)
    square.defjvps(lambda tangent, _, x: 2 * x * tangent)
    return bool(_record(square).ops[-1].native.is_custom)


def prove_recorder() -> None:
    probes = {
        "each primitive": lambda: [op.name for op in _record(_square).ops] == ["mul"],
        "Python's branches": lambda: _record(lambda x: x if jax.lax.eq(x, x) else None).branches,
        "scan": _reads_loops,
        "custom derivatives": _sees_custom,
    }
    prove("jax", probes)
