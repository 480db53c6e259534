"""The same JAX cells from an empty cache, against the first release."""

import subprocess
from collections.abc import Iterator

from benchmarks.measuring import ROOT, Row, cost_of, empty_cache, gradharness

_RELEASE = "0bd7452"
_CELLS = (
    *("run", "--backend=jax", "--device=cpu", "--dtype=float32", "--jobs=1"),
    *(f"--op={op}" for op in ("atan2", "gelu", "normalize", "sinc", "softmax", "sqrt")),
    *(f"--mode={mode}" for mode in ("value", "reverse", "forward", "second", "masked")),
)


def measure() -> Iterator[Row]:
    with empty_cache() as (folder, env):
        subprocess.run(["git", "clone", "--quiet", ROOT, clone := folder / "clone"], check=True)
        subprocess.run(["git", "-C", clone, "checkout", "--quiet", _RELEASE], check=True)
        before = cost_of(gradharness(*_CELLS), env, clone).cpu_seconds
    with empty_cache() as (_, env):
        now = cost_of(gradharness(*_CELLS), env).cpu_seconds
    yield Row(
        f"Six JAX ops from an empty cache, against {_RELEASE}",
        f"{now / before:.2f}× ({now:.0f} against {before:.0f} CPU-s)",
        "≤ 2/3",
        now <= before * 2 / 3,
    )
