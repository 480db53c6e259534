"""Every path through a function, joined into one program."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gradharness.arithmetic.bounded import ZERO, NoValue
from gradharness.arithmetic.exact import exact_point, in_mpmath, resolve, to_float
from gradharness.errors import UsageError, describe
from gradharness.expr import graph as g
from gradharness.expr.graph import Node
from gradharness.expr.library import Array
from gradharness.expr.rewrite import rewritten
from gradharness.floats import Floats, Format
from gradharness.program.model import Formulas, Program, variables
from gradharness.spaces.arguments import Arguments
from gradharness.spaces.results import Tuple, space_of
from gradharness.trace import entries
from gradharness.trace.elementwise import each
from gradharness.trace.limits import MAX_COST, MAX_PATHS, MAX_RESULTS, Refusal, too_large
from gradharness.trace.path import Path

# Runs the function along a path, on arrays of nodes and their numbers, and gives its results.
Tracer = Callable[[Path, list[Array], list[Floats]], list[Array]]

_POLYNOMIAL = ("variable", "constant", "neg", "add", "mul", "intpow")


class RaisesAtExample(UsageError):
    pass


@dataclass(frozen=True)
class Trace:
    program: Program
    paths: list[Path]


def trace(tracer: Tracer, name: str, args: Arguments, example: Floats, fmt: Format) -> Trace:
    explorer = _Explorer(tracer, args, example, fmt)
    try:
        results, domain = explorer.below(())
        assert results is not None
        if (count := sum(result.size for result in results)) > MAX_RESULTS:
            raise too_large(f"a result of {count:,} numbers", MAX_RESULTS)
        if not count:
            raise Refusal("the function's result is empty")
        shapes = [result.shape for result in results]
        space = space_of(shapes[0]) if len(shapes) == 1 else Tuple.of(shapes)
        values = _without_vanishing([g.as_number(x) for r in results for x in r.flat], args.n)
        program = Program(name, args, space, Formulas(values, {}, args.n), domain, example=example)
        _refuse_costly(values)
        if program.cost > MAX_COST:
            raise too_large("the number of operations in the Jacobian", MAX_COST)
    except RecursionError:
        raise Refusal("the computation is nested too deeply to evaluate") from None
    return Trace(program, explorer.paths)


class _Explorer:
    def __init__(self, tracer: Tracer, args: Arguments, example: Floats, fmt: Format) -> None:
        self._tracer, self._args, self._example, self._fmt = tracer, args, example, fmt
        self._arrays = [np.asarray(array) for array in variables(args).values()]
        self.paths: list[Path] = []

    def below(self, forced: tuple[bool, ...]) -> tuple[list[Array] | None, Node]:
        """The results and the domain of all paths that begin with these branches."""
        self.paths.append(path := self._run(forced, self._example, may_raise=bool(forced)))
        if not forced:
            self._refuse_hidden_inputs(path)
        if path.signed_by and path.results is not None:
            self._refuse_arbitrary_signs(path)
        results = path.results
        domain = g.FALSE if results is None else entries.all_of(path.requirements)
        taken = tuple(path.guards.values())
        for index, test in reversed(list(enumerate(path.guards))[len(forced) :]):
            with path.at(path.owners[test].place):
                if len(self.paths) >= MAX_PATHS:
                    raise path.too_many_branches()
                others, their_domain = self.below((*taken[:index], not taken[index]))
                if taken[index]:
                    results = _joined(test, results, others)
                    domain = entries.where(test, domain, their_domain)
                else:
                    results = _joined(test, others, results)
                    domain = entries.where(test, their_domain, domain)
        return results, domain

    def _run(
        self, forced: Sequence[bool], numbers: Floats, may_raise: bool, flipped: int = -1
    ) -> Path:
        """Where a function raises, as one that validates its arguments does, it has no value."""
        path = Path(self._fmt, self._example, forced, flipped)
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
        if path.refusal:
            raise path.refusal
        return path

    def _refuse_hidden_inputs(self, path: Path) -> None:
        """The same branches must give the same graph at other numbers."""
        moved = self._fmt.round(self._example * (1 - 2**-7) + 2**-9 * (self._example == 0))
        again = self._run(list(path.guards.values()), moved, may_raise=True)
        if again.results is not None and _nodes(again) != _nodes(path):
            steps = zip(path.steps, again.steps, strict=False)
            changed = (a for a, b in steps if _flat(a.outputs) != _flat(b.outputs))
            with path.at(next((step.place for step in changed), path.place)):
                raise Refusal(
                    "a constant differs from call to call: the function is random, keeps state, "
                    "or takes a value out of the framework"
                )

    def _refuse_arbitrary_signs(self, path: Path) -> None:
        generic = self._example + np.random.RandomState(0).uniform(0.01, 0.1, self._args.n)
        for index, place in enumerate(path.signed_by):
            flipped = self._run(list(path.guards.values()), self._example, True, index)
            before, after = (_numbers_at(_nodes(each), generic) for each in (path, flipped))
            if flipped.results is None or not np.allclose(before, after, equal_nan=True):
                with path.at(place):
                    raise Refusal(
                        "the result depends on the signs of a factorisation's vectors, which "
                        "mathematics leaves open"
                    )


def _flat(arrays: Sequence[Array]) -> list[Node]:
    return [node for array in arrays for node in array.flat]


def _nodes(path: Path) -> list[Node]:
    return _flat(path.results or ())


def _numbers_at(nodes: list[Node], point: Floats) -> list[float]:
    try:
        return [*map(to_float, resolve(nodes, exact_point(point.tolist()), 40, -60))]
    except NoValue:
        return [np.nan] * len(nodes)


def _joined(
    test: Node, then: list[Array] | None, otherwise: list[Array] | None
) -> list[Array] | None:
    if then is None or otherwise is None:
        return otherwise if then is None else then
    if [a.shape for a in then] != [a.shape for a in otherwise]:
        raise Refusal("the shape of the result depends on this branch or mask")
    return [each("where", test, a, b) for a, b in zip(then, otherwise, strict=True)]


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
