"""How long a user waits for `check`, from cold."""

import sys
from collections.abc import Iterator

from benchmarks.measuring import Row, cost_of, empty_cache, gradharness

_SOURCES = {
    "torch": "import torch\ndef f(x):\n    return torch.log1p(torch.exp(x))\n",
    "jax": "import jax.numpy as jnp\ndef f(x):\n    return jnp.log1p(jnp.exp(x))\n",
    "warp": "import warp as wp\n@wp.func\ndef f(x: float):\n    return wp.log(1.0 + wp.exp(x))\n",
}


def measure() -> Iterator[Row]:
    for backend, source in _SOURCES.items():
        with empty_cache() as (folder, env):
            (file := folder / "mine.py").write_text(source)
            importing = min(cost_of([sys.executable, file], env).seconds for _ in range(2))
            checking = cost_of(gradharness("check", f"{file}:f", "--spec=softplus"), env).seconds
        extra = checking - importing
        yield Row(
            f"`check` of a scalar {backend} function from cold, beyond the import",
            f"{extra:.1f} s",
            "about 5 s",
            extra <= 6,
        )
