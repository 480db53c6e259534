"""A TOML file to a `Spec`. Whatever is not understood is refused, never ignored."""

import itertools
import math
import re
import tomllib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gradharness.errors import UsageError, choose, within
from gradharness.exact.expr.library import MAX_LENGTH
from gradharness.exact.program.model import EDGE_KINDS
from gradharness.exact.spaces.results import space_of
from gradharness.exact.spaces.space import Space
from gradharness.exact.spaces.surfaces import PositiveDefinite, RotationMatrix, Symmetric
from gradharness.exact.spaces.vector import Complex, UnitVector
from gradharness.exact.spec import fields
from gradharness.exact.spec.fields import expression, several, table, text
from gradharness.exact.spec.lowering import make_program
from gradharness.exact.spec.model import Argument, Spec, StatedEdge
from gradharness.files import read_text
from gradharness.vocabulary import FACTORS

MAX_BYTES = 65_536
MAX_ARGUMENTS = 8
MAX_VARIANTS = 64  # parameter sets times lengths
DEFAULT_LENGTHS = (2, 3, 4)

_KEYS = (
    *("name", "args", "value", "domain", "summary", "family", "aliases", "params", "lengths"),
    *("negative_zero", "invariants", "unit", "either_sign", "define", "gradient", "scale", "edges"),
    *("spaces", "factors", "measures"),
)
_MEASURED = {"product": "the product of the factors", "similarity": "V diag(w) Vᵀ"}
_EDGE_KEYS = ("name", "at", "kind", "why", "args", "value", "derived")
_KIND_KEYS = {
    "kink": ("hull", "admissible", "gradient"),
    "removable": ("gradient", "has_hessian"),
    "jump": ("sides", "gradient"),
    "at_infinity": ("gradient", "has_hessian"),
}
_SPACES: dict[str, type[Space]] = {
    "unit": UnitVector,
    "symmetric": Symmetric,
    "positive_definite": PositiveDefinite,
    "rotation": RotationMatrix,
    "complex": Complex,
}
_REQUIRED = object()


def load_spec(path: Path) -> Spec:
    return parse_spec(read_text(path, MAX_BYTES), str(path))


def parse_spec(source: str, origin: str = "spec") -> Spec:
    with within(origin):
        try:
            document = tomllib.loads(source, parse_float=fields.Literal)
        except RecursionError:
            raise UsageError("nested too deeply") from None
        except ValueError as error:
            hint = "; use straight quotes" if re.search("[“”‘’]", source) else ""
            hint += "; retype the no-break space" if re.search("[\xa0\u202f]", source) else ""
            raise UsageError(f"not valid TOML: {str(error)[:200]}{hint}") from None
        spec = _spec(table(document, _KEYS), origin)
    # Lowering is what finds unknown names and shapes that do not fit.
    make_program(spec, spec.params[0], spec.lengths[0])
    return spec


def _reader(document: dict[str, Any]) -> Callable[..., Any]:
    def read(key: str, convert: Callable[[Any], Any], default: Any = _REQUIRED) -> Any:
        with within(key):
            if key in document:
                return convert(document[key])
            if default is _REQUIRED:
                raise UsageError(f"missing; add a line `{key} = ...` above any [table]")
            return default

    return read


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda value: tuple(convert(entry) for entry in several(value))


def _formulas(names: tuple[str, ...]) -> Callable[[Any], dict[str, str]]:
    return lambda value: {k: expression(v) for k, v in table(value, names, "argument").items()}


def _among(names: tuple[str, ...], what: str) -> Callable[[Any], tuple[str, ...]]:
    def convert(value: Any) -> tuple[str, ...]:
        chosen = [choose(what, text(entry), names) for entry in several(value)]
        return tuple(dict.fromkeys(chosen))

    return convert


def _spec(document: dict[str, Any], origin: str) -> Spec:
    read = _reader(document)
    name = read("name", fields.label)
    args = read("args", _each(_argument))
    if not 0 < len(args) <= MAX_ARGUMENTS:
        raise UsageError(f"args: list between 1 and {MAX_ARGUMENTS} arguments")
    names = tuple(arg.name for arg in args)
    unit = read(
        "unit", _among(tuple(a.name for a in args if len(a.axes) == 1), "vector argument"), ()
    )
    args = tuple(replace(arg, kind=UnitVector) if arg.name in unit else arg for arg in args)
    any_length = any(None in arg.axes for arg in args)
    if "lengths" in document and not any_length:
        raise UsageError('lengths: no argument has an axis of any length, as in "v[n]" or "A[n,n]"')
    spec = Spec(
        name=name,
        args=read("spaces", partial(_in_spaces, args), args),
        factors=read("factors", lambda word: choose("kind", text(word), FACTORS), None),
        value=read("value", expression),
        domain=read("domain", expression, None),
        define=read("define", _definitions, {}),
        gradient=read("gradient", _formulas(names), {}),
        scale=read("scale", _formulas(tuple(arg.name for arg in args if arg.axes)), {}),
        edges=read("edges", lambda value: _edges(value, names), ()),
        invariants=read("invariants", _each(expression), ()),
        negative_zero=read("negative_zero", expression, None),
        either_sign=read("either_sign", expression, None),
        params=read("params", _parameter_sets, ({},)),
        lengths=read("lengths", _each(_length), DEFAULT_LENGTHS if any_length else (None,)),
        summary=read("summary", text, ""),
        measures=read("measures", text, _MEASURED.get(str(document.get("factors")), "")),
        family=read("family", text, ""),
        aliases=read("aliases", _each(fields.label), ()),
        origin=origin,
    )
    if not 0 < len(spec.params) * len(spec.lengths) <= MAX_VARIANTS:
        raise UsageError(f"params, lengths: give between 1 and {MAX_VARIANTS} combinations")
    for arg, length in itertools.product(args, spec.lengths):
        arg.refuse_large(length)
    _refuse_repeats([*names, *spec.params[0], *spec.define])
    return spec


def _refuse_repeats(names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"the name {name!r} is declared twice; rename one")


def _argument(value: Any) -> Argument:
    name, bracket, inside = text(value).strip().partition("[")
    words = [word.strip() for word in inside.removesuffix("]").split(",")] if bracket else []
    is_closed = not bracket or inside.endswith("]")
    if len(words) > 2 or not is_closed or not all(re.fullmatch(r"n|\d{1,9}", w) for w in words):
        raise UsageError(
            f'cannot read {value[:70]!r}: write "x", "v[n]", "q[4]", "A[3,3]" or "A[n,n]"'
        )
    axes = tuple(None if word == "n" else _length(int(word)) for word in words)
    return Argument(fields.identifier(name.strip()), type(space_of((1,) * len(axes))), axes)


def _in_spaces(args: tuple[Argument, ...], value: Any) -> tuple[Argument, ...]:
    names = {k: text(v) for k, v in table(value, [arg.name for arg in args], "argument").items()}
    placed = tuple(_in_space(arg, names[arg.name]) if arg.name in names else arg for arg in args)
    if len({arg.kind is Complex for arg in placed}) > 1:
        raise UsageError("either every argument is complex, or none is")
    return placed


def _in_space(arg: Argument, name: str) -> Argument:
    kind = _SPACES[choose("space", name, _SPACES)]
    is_square = len(arg.axes) == 2 and arg.axes[0] == arg.axes[1]
    wanted, fits = {
        Complex: ("z[2]", arg.axes == (2,)),
        UnitVector: ("v[n]", len(arg.axes) == 1),
        RotationMatrix: ("R[3,3]", arg.axes == (3, 3)),
    }.get(kind, ("A[n,n]", is_square))
    if not fits:
        raise UsageError(f'{arg.name} must be written like "{wanted}" to be {name}')
    return replace(arg, kind=kind)


def _length(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= MAX_LENGTH:
        raise UsageError(f"a length must be a whole number from 1 to {MAX_LENGTH}")
    return value


def _definitions(value: Any) -> dict[str, str]:
    for key in table(value):
        if key in _KEYS and key != "scale":
            raise UsageError(f"{key!r} is a field of the spec; move it above [define]")
    return {fields.identifier(key): expression(formula) for key, formula in value.items()}


def _parameter_sets(value: Any) -> tuple[dict[str, float], ...]:
    """A list of tables. A table whose values are lists stands for all their combinations."""
    sets: list[dict[str, float]] = []
    for entry in several(value):
        options = {}
        for key, numbers in table(entry).items():
            with within(key[:64]):
                options[fields.identifier(key)] = _each(fields.real)(numbers)
        if len(sets) + math.prod(map(len, options.values())) > MAX_VARIANTS:
            raise UsageError(f"more than the limit of {MAX_VARIANTS} parameter sets")
        sets += [
            dict(zip(options, row, strict=True)) for row in itertools.product(*options.values())
        ]
    if any(set(chosen) != set(sets[0]) for chosen in sets):
        raise UsageError("every set must give the same parameters")
    return tuple({key: chosen[key] for key in sets[0]} for chosen in sets)


def _edges(value: Any, names: tuple[str, ...]) -> tuple[StatedEdge, ...]:
    edges = []
    for number, entry in enumerate(several(value), 1):
        with within(f"edge {number}"):
            edges.append(_edge(entry, names))
    return tuple(edges)


def _edge(value: Any, names: tuple[str, ...]) -> StatedEdge:
    document = table(value, [*_EDGE_KEYS, *itertools.chain(*_KIND_KEYS.values())])
    read = _reader(document)
    kind = read("kind", lambda word: choose("kind", re.sub("[ -]", "_", text(word)), EDGE_KINDS))
    for key in document:
        if key not in _EDGE_KEYS + _KIND_KEYS.get(kind, ()):
            raise UsageError(f"{key}: an edge of kind {kind} has no such field; remove it")
    args = read("args", _among(names, "argument"), names)
    edge = StatedEdge(
        name=read("name", lambda name: fields.label(name, r"[A-Za-z0-9_ +.-]+").replace(" ", "_")),
        at=read("at", expression),
        kind=kind,
        why=read("why", text),
        args=args,
        value=read("value", expression, None),
        gradient=read("gradient", _formulas(args), {}),
        corners=read("sides" if kind == "jump" else "hull", _each(expression), ()),
        admissible=read("admissible", _each(expression), ()),
        has_hessian=read("has_hessian", fields.flag, True),
        derived=read("derived", fields.flag, False),
    )
    if edge.derived:
        if edge.name != kind or document.keys() - {"name", "at", "kind", "why", "derived"}:
            raise UsageError("a derived edge is named by its kind, and has only `at` and `why`")
        return edge
    if not args:
        raise UsageError("args: name at least one argument")
    if kind == "kink" and bool(edge.corners) == bool(edge.admissible):
        raise UsageError("a kink needs either `hull` or `admissible`")
    if kind == "jump" and not edge.corners:
        raise UsageError("a jump needs `sides`, the gradient on each side")
    if kind == "removable" and edge.value is None and not edge.gradient:
        raise UsageError("a removable edge needs `value`, a formula that holds near it")
    return edge
