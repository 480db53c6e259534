"""One path through a function: the branches that it takes, and what its ops require."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradharness.errors import UsageError
from gradharness.exact.arithmetic.exact import try_condition
from gradharness.exact.expr import graph as g
from gradharness.exact.expr.graph import Node
from gradharness.exact.expr.library import Array
from gradharness.floats import Floats, Format
from gradharness.lowering import entries
from gradharness.lowering.assertions import Answers
from gradharness.lowering.cross_check import CrossCheck
from gradharness.lowering.integers import Integers
from gradharness.lowering.limits import (
    MAX_BRANCHES,
    MAX_PATHS,
    NotOffered,
    Refusal,
    refuse_many_operations,
    refuse_much_work,
    unknown_form,
)
from gradharness.record.sites import Frame, Site


class Choice(NamedTuple):
    """A sign or an order that mathematics leaves open."""

    site: Site
    is_order: bool


@dataclass
class Setting:
    """What all the paths through a function share."""

    fmt: Format
    example: Floats
    project: Callable[[Floats], Floats] = lambda point: point  # onto the arguments' spaces
    most_work: float = math.inf
    in_own_order: bool = False  # whether an order that an op leaves open is the framework's

    def __post_init__(self) -> None:
        self.cross_check = CrossCheck(self.example, self.fmt)


class Path:
    def __init__(
        self,
        setting: Setting,
        forced: Sequence[bool] = (),
        flipped: int = -1,
        is_trial: bool = False,
    ) -> None:
        """Its first branches are forced, and the others are those that the example would take.

        A trial runs on other numbers or with another sign, so it is compared with nothing.
        """
        self.setting, self.fmt, self.example = setting, setting.fmt, setting.example
        self.cross_check = None if is_trial else setting.cross_check
        self.integers = Integers(setting.cross_check.exact.numbers)
        self._forced, self._flipped = forced, flipped
        self.is_forced = bool(forced)
        self.guards: dict[Node, bool] = {}
        self.guard_sites: dict[Node, Site] = {}
        self.asked: list[tuple[Frame | None, Node]] = []  # each truth value that Python asked for
        self.answers: Answers = {}  # gets those that lead past an assertion of finite results
        self.requirements: list[Node] = []
        self.history: list[tuple[Site, list[Node]]] = []  # each op's site and results
        self._nodes: set[Node] = set()
        self.choices: list[Choice] = []
        self.site = Site()  # of the op in hand
        self.results: list[Array] | None = None  # None if the function raises
        self.has_bug = False  # whether it raises something else than validation does
        self.repairs: list[Callable[[], object]] = []  # these undo what a call does to other arrays
        self.refusal: Refusal | None = None  # kept, since the function may catch it

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        self.site = site
        try:
            yield
        except Refusal as refusal:
            self.refusal = self.refusal or refusal.placed_at(site)
            raise

    @contextmanager
    def applying(self, op: str) -> Iterator[None]:
        """Whatever goes wrong within is the tracer's, and no error of the function."""
        try:
            yield
        except (UsageError, RecursionError):
            raise
        except Exception as error:
            raise unknown_form(op, error) from None

    def note(self, results: Sequence[Array]) -> None:
        """Of the op in hand."""
        pending = [node for array in results for node in array.flat]
        self.history.append((self.site, pending.copy()))
        while pending:
            if (node := pending.pop()).args and node not in self._nodes:
                self._nodes.add(node)
                pending += node.args
        refuse_many_operations(len(self._nodes))
        refuse_much_work(len(self._nodes), len(self.example), 1, self.setting.most_work)

    def decide(self, entry: Node) -> bool:
        """For a branch in Python."""
        test = entries.truth(entry)
        if test.op == "not":
            return not self.decide(test.args[0])
        if not test.variables:
            return bool(try_condition(test, []))
        if test not in self.guards:
            if (index := len(self.guards)) == MAX_BRANCHES:
                raise self.too_many_branches()
            is_forced = index < len(self._forced)
            taken = self._forced[index] if is_forced else try_condition(test, self.example.tolist())
            self.guards[test] = bool(taken)
            self.guard_sites[test] = self.site
        return self.guards[test]

    def decide_each(self, mask: Array) -> np.ndarray:
        """For a mask that decides a shape."""
        open_tests = {test for test in mask.flat if test.variables and test not in self.guards}
        if 2 ** len(open_tests) > MAX_PATHS:
            raise self.too_many_branches()
        return np.array([self.decide(entry) for entry in mask.flat], bool).reshape(mask.shape)

    def decide_number(self, entry: Node) -> int | None:
        """For an index or a count that Python asks for. None if it can be any number."""
        values = list(entries.cases(entries.undetached(g.as_number(entry))) or ())
        taken = (x for x in values[:-1] if self.decide(entries.compare("==", entry, x)))
        return int(next(taken, values[-1])) if values else None

    @staticmethod
    def too_many_branches() -> Refusal:
        return Refusal(
            f"its branches and masks make more than {MAX_PATHS} paths, or {MAX_BRANCHES} tests on "
            "one; use a smaller example, or `where`"
        )

    def require(self, test: Node) -> None:
        """The op in hand has no value unless this holds."""
        self.requirements.append(test)
        if self.cross_check and self.cross_check.exact.numbers(np.array(test)) != 1:
            self.cross_check = None  # so the real numbers mean nothing from here on

    def sign(self) -> int:
        """Of an eigenvector or a singular vector, which a framework may choose either way."""
        return -1 if self._chooses_otherwise(is_order=False) else 1

    def order(self, count: int) -> list[int]:
        """Of entries that an op returns unsorted. A swap and a turn make up every other order."""
        order = [*range(count)]
        if self._chooses_otherwise(is_order=True):
            order[:2] = order[1::-1]
        return order[1:] + order[:1] if self._chooses_otherwise(is_order=True) else order

    def _chooses_otherwise(self, is_order: bool) -> bool:
        self.choices.append(Choice(self.site, is_order))
        return len(self.choices) - 1 == self._flipped

    def cast(self, array: Array, fmt: Format | None) -> None:
        """Refuse a cell whose precision the function does not keep."""
        narrows = fmt and fmt.precision < self.fmt.precision
        if fmt and narrows and any(_is_smooth(entry) for entry in array.flat):
            raise NotOffered(f"the function computes in {fmt.name}, not in {self.fmt.name}")


def _is_smooth(entry: Node) -> bool:
    return bool(entry.variables) and not entry.is_condition and not entries.cases(entry)
