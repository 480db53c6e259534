"""Every path through a function, joined into one program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradharness.errors import UsageError, describe, is_validation
from gradharness.exact.arithmetic.bounded import ZERO, NoValue
from gradharness.exact.arithmetic.exact import exact_point, in_mpmath, resolve, to_float
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.rewrite import rewritten
from gradharness.exact.program.model import Formulas, Program, variables
from gradharness.exact.spaces.arguments import Arguments
from gradharness.exact.spaces.results import Tuple, space_of
from gradharness.floats import Floats, Format
from gradharness.lowering import entries
from gradharness.lowering.elementwise import each
from gradharness.lowering.finiteness import if_finite, unmarked
from gradharness.lowering.limits import (
    MAX_COST,
    MAX_PATHS,
    MAX_RESULTS,
    Refusal,
    refuse_much_work,
    too_large,
)
from gradharness.lowering.path import Path, Setting

# Runs the function along a path, on arrays of nodes and their numbers, and gives its results.
Tracer = Callable[[Path, list[Array], list[Floats]], list[Array]]

_POLYNOMIAL = ("variable", "constant", "neg", "add", "mul", "intpow")


class RaisesAtExample(UsageError):
    pass


class _DependsOnOrder(Exception):
    """The result shows the order of entries that an op returns unsorted."""


class _Part(NamedTuple):
    """All the paths that begin with some branches."""

    results: list[Array] | None  # None if they all raise
    domain: Node
    has_bug: Node  # where they raise something else than validation does


@dataclass(frozen=True)
class Trace:
    program: Program
    paths: list[Path]


def trace(
    tracer: Tracer, name: str, args: Arguments, example: Floats, fmt: Format, work: float = np.inf
) -> Trace:
    refuse_much_work(args.n, args.n, 1, work)
    setting = Setting(fmt, example, args.project, work)
    try:
        return _trace(tracer, name, args, setting)
    except _DependsOnOrder:
        return _trace(tracer, name, args, replace(setting, in_own_order=True))


def _trace(tracer: Tracer, name: str, args: Arguments, setting: Setting) -> Trace:
    explorer, example = _Explorer(tracer, args, setting), setting.example
    try:
        results, domain, has_bug = explorer.below(())
        assert results is not None
        if (count := sum(result.size for result in results)) > MAX_RESULTS:
            raise too_large(f"a result of {count:,} numbers", MAX_RESULTS)
        if not count:
            raise Refusal("the function's result is empty")
        shapes = [result.shape for result in results]
        space = space_of(shapes[0]) if len(shapes) == 1 else Tuple.of(shapes)
        # Any value will do where the function has a bug, so that its exception counts as an error.
        values = [entries.where(has_bug, 0, g.as_number(x)) for r in results for x in r.flat]
        domain, *values = unmarked([domain, *values])
        values = _without_vanishing(values, args.n)
        program = Program(name, args, space, Formulas(values, {}, args.n), domain, example=example)
        _refuse_costly(values)
        # Each entry of the Jacobian is judged, even one that is 0 everywhere.
        refuse_much_work(program.cost + count * args.n // 8, args.n, 1, setting.most_work)
        if program.cost > MAX_COST:
            raise too_large("the number of operations in the Jacobian", MAX_COST)
    except RecursionError:
        raise Refusal("the computation is nested too deeply to evaluate") from None
    return Trace(program, explorer.paths)


class _Explorer:
    def __init__(self, tracer: Tracer, args: Arguments, setting: Setting) -> None:
        self._tracer, self._args, self._setting = tracer, args, setting
        self._example = setting.example
        self._arrays = [np.asarray(array) for array in variables(args).values()]
        self.paths: list[Path] = []

    def below(self, forced: tuple[bool, ...]) -> _Part:
        path = self._run(Path(self._setting, forced), self._example, may_raise=bool(forced))
        self.paths.append(path)
        if not forced:
            self._refuse_hidden_inputs(path)
        if path.choices and path.results is not None:
            self._refuse_arbitrary_choices(path)
        if path.results is None:
            part = _Part(None, entries.literal(path.has_bug), entries.literal(path.has_bug))
        else:
            part = _Part(path.results, if_finite(entries.all_of(path.requirements)), g.FALSE)
        taken = tuple(path.guards.values())
        for index, test in reversed(list(enumerate(path.guards))[len(forced) :]):
            with path.at(path.guard_sites[test]):
                if len(self.paths) >= MAX_PATHS:
                    raise path.too_many_branches()
                refuse_much_work(0, 0, len(self.paths), self._setting.most_work)
                other = self.below((*taken[:index], not taken[index]))
                if (part.results is None) != (other.results is None):
                    _note_assertion(path, test, taken[index] == (other.results is None))
                part = _joined(test, *((part, other) if taken[index] else (other, part)))
        return part

    def _run(self, path: Path, numbers: Floats, may_raise: bool = True) -> Path:
        """Where a function raises, as one that validates its arguments does, it has no value."""
        parts = list(self._args.split(numbers).values())
        try:
            path.results = self._tracer(path, self._arrays, parts)
        except (UsageError, RecursionError):
            raise
        except (Exception, SystemExit) as error:
            if not may_raise and not path.refusal:
                raise RaisesAtExample(
                    f"the function raises at its example: {describe(error)}"
                ) from None
            path.has_bug = not is_validation(error)
        if path.refusal:
            raise path.refusal
        return path

    def _again(self, path: Path, numbers: Floats, flipped: int = -1) -> Path:
        return self._run(Path(self._setting, [*path.guards.values()], flipped, True), numbers)

    def _refuse_hidden_inputs(self, path: Path) -> None:
        """The same branches must give the same graph at other numbers."""
        moved = path.fmt.round(self._example * (1 - 2**-7) + 2**-9 * (self._example == 0))
        again = self._again(path, moved)
        if again.results is not None and _nodes(again) != _nodes(path):
            ops = zip(path.history, again.history, strict=False)
            changed = (site for (site, before), (_, after) in ops if before != after)
            with path.at(next(changed, path.site)):
                raise Refusal(
                    "a constant differs from call to call: the function is random, keeps state, "
                    "or takes a value out of the framework"
                )

    def _refuse_arbitrary_choices(self, path: Path) -> None:
        generic = self._example + np.random.RandomState(0).uniform(0.01, 0.1, self._args.n)
        for index, choice in enumerate(path.choices):
            flipped = self._again(path, self._example, index)
            before, after = (_numbers_at(_nodes(each), generic) for each in (path, flipped))
            if flipped.results is None or not np.allclose(before, after, equal_nan=True):
                if choice.is_order:
                    raise _DependsOnOrder
                with path.at(choice.site):
                    raise Refusal(
                        "the result depends on the signs or the scale of a factorisation, which "
                        "mathematics leaves open"
                    )


def _nodes(path: Path) -> list[Node]:
    return [node for array in path.results or () for node in array.flat]


def _numbers_at(nodes: list[Node], point: Floats) -> list[float]:
    try:
        return [*map(to_float, resolve(nodes, exact_point(point.tolist()), 40, -60))]
    except NoValue:
        return [np.nan] * len(nodes)


def _note_assertion(path: Path, test: Node, goes_on_if: bool) -> None:
    """For a test with one side that raises."""
    if if_finite(test) is entries.literal(goes_on_if):
        for instruction, asked in path.asked:
            if asked in (test, g.negate(test), g.negate(g.negate(test))):
                path.answers[instruction] = if_finite(asked) is g.TRUE


def _joined(test: Node, then: _Part, otherwise: _Part) -> _Part:
    if then.results is None or otherwise.results is None:
        results = otherwise.results if then.results is None else then.results
        test = if_finite(test)
    elif [a.shape for a in then.results] != [a.shape for a in otherwise.results]:
        raise Refusal("the shape of the result depends on this branch or mask")
    else:
        pairs = zip(then.results, otherwise.results, strict=True)
        results = [each("where", test, a, b) for a, b in pairs]
    domain = entries.where(test, then.domain, otherwise.domain)
    return _Part(results, domain, entries.where(test, then.has_bug, otherwise.has_bug))


def _without_vanishing(values: list[Node], n: int) -> list[Node]:
    """With 0 for each polynomial that is 0 everywhere, as on the diagonal of distances."""
    run = in_mpmath(exact_point(np.random.RandomState(n).uniform(1, 2, n).tolist()))
    polynomials: set[Node] = set()
    for node in sorted(g.walk(values), key=lambda node: node.depth):
        if node.op in _POLYNOMIAL and polynomials.issuperset(node.args):
            polynomials.add(node)
    zeros = {node: g.ZERO for node in polynomials if node.variables and run(node) == ZERO}
    return list(rewritten(values, zeros)) if zeros else values


def _refuse_costly(values: list[Node]) -> None:
    """Before the Jacobian is built, which has about a node for each node and input under it."""
    if sum(node.variables.bit_count() for node in g.walk(values)) > MAX_COST:
        raise too_large("the number of operations in the Jacobian", MAX_COST)
