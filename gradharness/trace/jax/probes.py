"""A small use of each hook of the JAX tracer."""

from collections.abc import Callable

import jax

from gradharness.trace.path import Rule
from gradharness.trace.probes import Follow, X, gives


def _reads_loops(follow: Follow) -> bool:
    path = follow(lambda x: jax.lax.scan(lambda h, k: (h * k + x[0], None), x[0], x)[0])
    return gives(path, X * X + X)


def _sees_custom(follow: Follow) -> bool:
    square = jax.custom_jvp(lambda x: x * x)
    square.defjvps(lambda tangent, _, x: 2 * x * tangent)
    path = follow(square)
    return gives(path, X * X) and path.steps[-1].rule is Rule.CUSTOM


PROBES: dict[str, Callable[[Follow], bool]] = {
    "Python's branches": lambda follow: gives(follow(lambda x: x * x if x > 0 else x), X * X),
    "boolean masks": lambda follow: bool(follow(lambda x: x[x > 3].sum() + x).guards),
    "scan": _reads_loops,
    "custom derivatives": _sees_custom,
}
