"""An example call: the floating arrays in it, which are varied, and all else, which is held."""

import inspect
import keyword
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradharness.errors import UsageError, choose, unknown, within
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.results import space_of
from gradharness.exact.spaces.space import Space
from gradharness.exact.spaces.surfaces import SURFACES
from gradharness.floats import FORMATS, Floats
from gradharness.inputs.trees import Place, Trees
from gradharness.lowering.limits import MAX_ARGUMENTS, MAX_INPUTS, Refusal, too_large


def dtype_of(thing: Any) -> str | None:
    """If it is a floating array of any framework."""
    # Warp's vectors and numbers name theirs by a type.
    kind = getattr(thing, "_wp_scalar_type_", None) or getattr(thing, "dtype", type(thing))
    name = str(getattr(kind, "__name__", kind)).rpartition(".")[2]
    return name if name in FORMATS and not isinstance(thing, type) else None


def is_array(thing: Any) -> bool:
    return hasattr(type(thing), "__array__") or dtype_of(thing) is not None


def to_numpy(thing: Any) -> np.ndarray:
    if hasattr(thing, "detach"):
        plain = thing.detach().cpu()
        return np.asarray((plain.double() if dtype_of(thing) else plain).numpy())
    if hasattr(thing, "_wp_scalar_type_"):
        return np.array(thing).reshape(thing._shape_)
    return np.asarray(thing.numpy() if hasattr(thing, "numpy") else getattr(thing, "value", thing))


ANY_ARRAYS = Trees(is_array)


def arguments_in(like: Any) -> tuple[Any, ...]:
    """Where no argument is a floating array, Python's floats and lists of them stand for such."""
    given = tuple(like) if isinstance(like, tuple | list) else (like,)
    arrays = (array for _, array in ANY_ARRAYS.arrays(given, ""))
    if not any(dtype_of(x) or "complex" in str(getattr(x, "dtype", "")) for x in arrays):
        given = tuple(np.array(x) if _is_numeric(x) else x for x in given)
    return given


def _is_numeric(thing: Any) -> bool:
    try:
        return isinstance(thing, float | list | tuple) and np.array(thing).dtype.kind == "f"
    except ValueError:  # it is ragged
        return False


def _holds_floats(thing: Any) -> bool:
    if isinstance(thing, tuple | list | dict):
        return any(map(_holds_floats, thing.values() if isinstance(thing, dict) else thing))
    return dtype_of(thing) is not None


def dtypes_in(thing: Any) -> set[str]:
    if isinstance(thing, tuple | list | dict):
        parts = thing.values() if isinstance(thing, dict) else thing
        return set().union(*map(dtypes_in, parts))
    return set(filter(None, [dtype_of(thing)]))


@dataclass(frozen=True)
class Held:
    """A floating array that is not varied."""

    value: Any


_HELD = Trees(lambda thing: isinstance(thing, Held))


class Example:
    def __init__(
        self,
        like: Sequence[Any],
        parameters: Sequence[inspect.Parameter] | None,
        spaces: Mapping[str, str],
        keywords: Mapping[str, Any] | None = None,
    ) -> None:
        self.like, self.held = like, list[Any]()
        self._arrays: dict[str, Floats] = {}
        names = argument_names(parameters or (), len(like))
        texts = [self._text(name, value) for name, value in zip(names, like, strict=True)]
        texts += [f"{name}={self._text(name, value)}" for name, value in (keywords or {}).items()]
        # The arguments of a call, in which `_0`, `_1`, ... are the varied arrays.
        self.call = ", ".join(texts)
        self.leads_with_arrays = all(f"_{k}" == x for k, x in enumerate(texts[: len(self._arrays)]))
        if not self._arrays:
            raise Refusal("like holds no floating array, so there is nothing to differentiate")
        if len(self._arrays) > MAX_ARGUMENTS:
            raise too_large(f"an example of {len(self._arrays)} arrays", MAX_ARGUMENTS)
        if (count := sum(x.size for x in self._arrays.values())) > MAX_INPUTS:
            raise too_large(f"an example of {count:,} numbers", MAX_INPUTS)
        for name in spaces.keys() - self._arrays.keys():
            raise unknown("argument", name, self._arrays)
        self.args = Arguments(
            {
                name: surface_for(name, spaces[name], x) if name in spaces else space_of(x.shape)
                for name, x in self._arrays.items()
            }
        )
        self.numbers = self.args.project(np.concatenate(list(self._arrays.values()), axis=None))

    def _text(self, name: str, value: Any) -> str:
        if not _holds_floats(value):
            self.held.append(_HELD.mapped(value, Place(""), lambda _, held: held.value))
            return f"held[{len(self.held) - 1}]"
        if isinstance(value, dict):
            pairs = (
                f"{self._text('', k)}: {self._text(f'{name}_{k}', x)}" for k, x in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, tuple | list):
            fields = getattr(value, "_fields", range(len(value)))
            parts = "".join(
                f"{self._text(f'{name}_{k}', x)}, " for k, x in zip(fields, value, strict=True)
            )
            if hasattr(value, "_fields"):
                return f"{self._text('', type(value))}({parts})"
            return f"({parts})" if isinstance(value, tuple) else f"[{parts}]"
        name = re.sub(r"\W", "_", name)
        while name in self._arrays or keyword.iskeyword(name):
            name += "_"
        if (size := int(np.prod(getattr(value, "shape", ())))) > MAX_INPUTS:
            raise too_large(f"like: {name}, of {size:,} numbers,", MAX_INPUTS)
        self._arrays[name] = numbers = to_numpy(value).astype(np.float64)
        if not numbers.size or (np.isnan(numbers) | (numbers == np.inf)).any():
            raise UsageError(f"like: {name} must hold ordinary numbers or -inf, and not be empty")
        return f"_{len(self._arrays) - 1}"


def surface_for(name: str, kind: str, numbers: Floats) -> Space:
    """The one that a user declared for an array, which must lie on it."""
    with within(f"{name} = {kind}"):
        surface = SURFACES[choose("space", kind, SURFACES)](numbers.shape)
        if numbers.ndim < surface.axes or len(set(numbers.shape[-surface.axes :])) > 1:
            wanted = "a vector" if surface.axes == 1 else "a square matrix"
            raise UsageError(f"it must be {wanted}, not of shape {numbers.shape}")
        # An example that was typed has few digits.
        if reason := surface.why_outside(numbers.ravel(), FORMATS["float16"]):
            raise UsageError(f"the example {reason}")
    return surface


def argument_names(parameters: Sequence[inspect.Parameter], count: int) -> list[str]:
    """The function's own where it has any."""
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][:count]
    return names + [("x", "y", "z")[k] if k < 3 else f"x{k}" for k in range(len(names), count)]
