"""Where the numbers of a Warp float, vector, matrix or jet lie, as C++ expressions."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import warp as wp

FLOATS = (wp.float16, wp.bfloat16, wp.float32, wp.float64)


@dataclass(frozen=True)
class WarpType:
    dtype: Any
    shape: tuple[int, ...] = ()
    is_quaternion: bool = False
    order: int = 0  # of a jet's derivatives
    width: int = 0  # how many directions a jet has

    def entries(self, name: str, *directions: str) -> list[str]:
        """Each entry's value, or with directions its first or second derivative."""
        indices = list(itertools.product(*map(range, self.shape)))
        if len(directions) > self.order:
            return ["0"] * len(indices)
        if self.order == 2:
            field = ("value", "grad[{}]", "hess.data[{}][{}]")[len(directions)].format(*directions)
            return [".".join([name, *("xyzw"[i] for i in index), field]) for index in indices]
        if directions:
            rows = [f".data[{row}]" for row in range(len(indices))] if self.shape else [""]
            return [f"{name}.grad{row}[{directions[0]}]" for row in rows]
        value = f"{name}.value" if self.order else name
        subscript = ("", "[{}]", ".data[{}][{}]")[len(self.shape)]
        return [value + subscript.format(*index) for index in indices]

    @property
    def scalar_name(self) -> str:
        return f"wp::{self.dtype.__name__}"

    @property
    def type_name(self) -> str:
        """In C++, for a type that is not a jet."""
        if self.is_quaternion:
            return f"wp::quat_t<{self.scalar_name}>"
        sizes = ", ".join([*map(str, self.shape), self.scalar_name])
        return (self.scalar_name, f"wp::vec_t<{sizes}>", f"wp::mat_t<{sizes}>")[len(self.shape)]

    def warp_type(self) -> Any:
        if self.order:
            space = (wp.JetSpace, wp.JetSpace2)[self.order - 1](self.width, self.dtype)
            kind = ("scalar", "vec", "mat")[len(self.shape)] + "".join(map(str, self.shape))
            jet = getattr(space, "quat" if self.is_quaternion else kind, None)
            if jet is None:
                raise TypeError(f"Warp has no {kind} among its jets of order {self.order}")
            return jet
        if self.is_quaternion:
            return wp.types.quaternion(self.dtype)
        if len(self.shape) == 2:
            return wp.types.matrix(self.shape, self.dtype)
        return wp.types.vector(self.shape[0], self.dtype) if self.shape else self.dtype


def layout_of(kind: Any) -> WarpType | None:
    """None for a type that no op takes."""
    kind = wp.float32 if kind is float else kind
    if kind in FLOATS:
        return WarpType(kind)
    if wp.types.type_is_vector(kind) or wp.types.type_is_quaternion(kind):
        entry = layout_of(kind._wp_scalar_type_)
        return entry and WarpType(entry.dtype, (kind._length_,), wp.types.type_is_quaternion(kind))
    if wp.types.type_is_matrix(kind):
        entry = layout_of(kind._wp_scalar_type_)
        return entry and WarpType(entry.dtype, tuple(kind._shape_))
    if not wp.types.type_is_struct(kind) or not kind.cls.__name__.startswith("Jet"):
        return None
    fields = {name: field.type for name, field in kind.vars.items()}
    if "grad" not in fields:
        entry = layout_of(fields.get("x"))
        return entry and replace(entry, shape=(len(fields),), is_quaternion="w" in fields)
    value = layout_of(fields.get("value"))
    return value and replace(value, order=len(fields) - 1, width=fields["grad"]._shape_[-1])
