"""Functions of public libraries, as their users call them, each with one ordinary example."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

LIBRARIES = (
    *("of_torch", "of_distributions", "of_kornia", "of_roma"),
    *("of_optax", "of_jaxlie", "of_warp"),
)


@dataclass(frozen=True)
class Real:
    function: Callable[..., Any]
    like: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)
    plain: Callable[..., Any] | None = None  # in numpy, where the function has no float64 form
    exact: Callable[..., Any] | None = None  # in mpmath, where float64 fails as well


def real(
    function: Callable[..., Any], *like: Any, plain: Any = None, exact: Any = None, **options: Any
) -> Real:
    """Lists and floats stand for floating arrays."""
    arrays = (np.array(x, float) if isinstance(x, list | float) else x for x in like)
    return Real(function, tuple(arrays), options, plain, exact)


U, V, W = [0.3, -1.2, 0.8], [1.1, 0.4, -0.7], [-0.5, 0.9, 0.2]
P, Q = [0.2, 0.5, 0.3], [0.6, 0.1, 0.3]
ROWS = [U, V]
QUATERNION, OTHER_QUATERNION = [0.1, 0.5, -0.5, 0.7], [0.7, -0.1, 0.1, 0.7]
ROTATION = [[0.36, 0.48, -0.8], [-0.8, 0.6, 0.0], [0.48, 0.64, 0.6]]
OTHER_ROTATION = [[0.6, -0.8, 0.0], [0.8, 0.6, 0.0], [0.0, 0.0, 1.0]]
PIXEL = [[[0.2]], [[0.7]], [[0.4]]]
IMAGE = [[[[0.1, 0.5, 0.3], [0.8, 0.2, 0.9], [0.4, 0.7, 0.6]]]]
