"""A JAX function or module, as a check at real size sees it.

It runs under `jit`, since op by op JAX would compile a program for every op at every size.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradharness.frameworks.jax.realsize.compiling import quick_jit
from gradharness.frameworks.jax.realsize.modules import TREES, as_function, role_of
from gradharness.frameworks.jax.realsize.programs import Flat, JaxReplay, Shaped, is_wide
from gradharness.frameworks.jax.realsize.widening import is_inexact
from gradharness.frameworks.jax.recorder.trace import record_call
from gradharness.realsize.memory import refuse_unless_it_fits
from gradharness.realsize.numbers import Arrays, is_floating
from gradharness.realsize.subject import (
    RESULT,
    Draw,
    Leaf,
    Request,
    Role,
    Step,
    Subject,
    choose_moving,
    integers_in,
)
from gradharness.record.model import Record
from gradharness.record.sites import through_caller

_OWNED = "self"
_SMALL = 1 << 18  # numbers, below which compiling costs more than running
_MOST_SHAPES = 8  # whose programs are kept
_MOST_NAMED = 3


class JaxSubject(Subject):
    def __init__(self, request: Request) -> None:
        self._request, self._function = request, as_function(request.function, request.args)
        self._was_x64 = bool(jax.config.jax_enable_x64)
        self._shaped: dict[object, Shaped] = {}
        self._places: dict[str, str] = {}  # where each leaf lies
        self.leaves, self.left_out = {}, []
        self.stated_sizes = integers_in([request.args, request.function])
        arrays = self._find_leaves()
        choose_moving(self.leaves.values(), request.wrt)
        moving = [k for k, leaf in enumerate(self.leaves.values()) if leaf.moves]
        self._flat = Flat(self._results, list(self.leaves), moving, self._settings)
        given = [x for array in arrays if isinstance(array, jax.Array) for x in array.devices()]
        platform = {"cuda": "gpu"}.get(request.device or "", request.device)
        self._device = (jax.devices(platform) if platform or not given else given)[0]
        self.device = "cpu" if self._device.platform == "cpu" else "cuda"

    def _find_leaves(self) -> list[Any]:
        roots = [
            (self._function, _OWNED),
            *zip(self._request.args, self._request.names, strict=True),
        ]
        found = [
            (place, array, role)
            for root, name in roots
            for place, array in TREES.arrays(root, name)
            if _is_leaf(array, role := role_of(place, is_owned=root is self._function))
        ]
        refuse_unless_it_fits({place.name: array.shape for place, array, _ in found})
        for place, array, role in found:
            short = re.sub(rf"^{_OWNED}(\.variables)?\.?", "", place.name)
            is_owned = place.parents[:1] and place.parents[0] is self._function
            name = short if is_owned and short not in self._request.names else place.name
            free_axes = array.ndim if role is Role.ARGUMENT and not place.is_rigid else 0
            self.leaves[name] = Leaf(name, np.asarray(array), role, role is Role.WEIGHT, free_axes)
            self._places[name] = place.name
        return [array for _, array, _ in found]

    def _filled(self, arrays: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
        by_place = {self._places[name]: array for name, array in arrays.items()}
        args = self._request.filled(TREES, by_place)
        return TREES.filled(self._function, _OWNED, by_place), args

    def _results(self, *arrays: Any) -> dict[str, Any]:
        result = through_caller(*self._filled(dict(zip(self.leaves, arrays, strict=True))))
        found = TREES.arrays(jnp.asarray(result) if isinstance(result, float) else result, RESULT)
        return {place.name: x for place, x in found if is_inexact(x.dtype) and x.size}

    @contextmanager
    def _settings(self, needs_float64: bool) -> Iterator[None]:
        with (
            jax.enable_x64(needs_float64 or self._was_x64),
            jax.default_device(self._device),
            jax.default_matmul_precision("highest"),
            jax.debug_nans(False),
            jax.debug_infs(False),
        ):
            yield

    def _at(self, draw: Draw) -> Shaped:
        key = tuple((x.shape, x.dtype) for x in draw.arrays.values())
        shaped = self._shaped.pop(key, None) or self._new(draw.arrays)
        self._shaped = dict([*self._shaped.items()][1 - _MOST_SHAPES :]) | {key: shaped}
        return shaped

    def _new(self, arrays: Arrays) -> Shaped:
        """The example's own shapes are compiled as the user's would be."""
        is_small = sum(x.size for x in arrays.values()) < _SMALL and self.device == "cpu"
        is_example = all(x.shape == self.leaves[name].example.shape for name, x in arrays.items())
        quickest = quick_jit if is_small else jax.jit
        own: Any = jax.jit if is_example else quickest
        if self._request.op_by_op and all(
            x.dtype == self.leaves[k].example.dtype for k, x in arrays.items()
        ):
            own = _as_it_is
        shaped = Shaped(self._flat, arrays, own, quickest)
        consts = shaped.jaxpr.consts if shaped.jaxpr and not self._shaped else ()
        if shapes := [str(x.shape) for x in consts if is_inexact(x.dtype) and x.size > 1]:
            listed = ", ".join(shapes[:_MOST_NAMED]) + (", ..." if shapes[_MOST_NAMED:] else "")
            self.left_out.append(f"arrays that it closes over, of shape {listed}: held fixed")
        return shaped

    def accepts(self, draw: Draw) -> bool:
        with suppress(Exception):
            return bool(self._at(draw).jaxpr or self.values(draw))
        return False

    def values(self, draw: Draw) -> Arrays:
        return self._at(draw).values(draw)

    def step(self, draw: Draw, twice: bool = False) -> Step:
        return self._at(draw).step(draw, twice)

    def tangents(self, draw: Draw, tangents: Arrays) -> Arrays:
        return self._at(draw).tangents(draw, tangents)

    def replay(self, draw: Draw) -> JaxReplay | None:
        with suppress(Exception):
            shaped = self._at(draw)
            replay = shaped.replay if shaped.jaxpr else shaped.replay_of(self.record(draw))
            return None if replay.is_opaque else replay
        return None

    def record(self, draw: Draw) -> Record:
        record = Record.starting_from("jax", draw.arrays.values(), draw.arrays)
        for value in record.arguments:
            value.moves = self.leaves[value.name].moves
        with self._settings(is_wide(draw.arrays)):
            record_call(lambda *arrays: [*self._results(*arrays).values()], record)
        record.arguments = [value for value in record.arguments if value.moves]
        return record

    def arguments(self, draw: Draw) -> tuple[Any, ...]:
        return self._filled(draw.arrays)[1]


def _as_it_is(function: Any) -> Any:
    return function


def _is_leaf(array: Any, role: Role) -> bool:
    """A key, a count or a module's own table of indices is part of the function."""
    if jnp.issubdtype(array.dtype, jax.dtypes.extended):
        return False
    if is_floating(array):
        return True
    is_key = array.dtype == np.uint32 and array.shape[-1:] == (2,)
    return role is Role.ARGUMENT and bool(array.ndim) and not is_key and array.dtype.kind in "biu"
