"""The terms of an op's formulas, and which of them a dtype cannot carry at a point."""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mpf

from gradharness.errors import UsageError
from gradharness.exact.arithmetic.plain import Plain
from gradharness.exact.expr.interpreter import Interpreter
from gradharness.exact.expr.library import Array
from gradharness.exact.expr.lower import Scope
from gradharness.exact.expr.syntax import parse
from gradharness.floats import Format
from gradharness.results.model import OpNote, Witness
from gradharness.results.scope import flat_point, scope_at

_LONGEST_TERM = 60


@dataclass(frozen=True)
class Term:
    text: str
    nodes: Array
    order: int  # the lowest derivative that computes it
    is_divisor: bool
    operands: tuple[Array, ...]  # of a sum that may cancel


class FormulaTerms:
    """For the points of one shape and one set of parameters."""

    def __init__(self, note: OpNote, witness: Witness) -> None:
        self._note, self._terms = note, list[Term]()
        # A traced function has no formulas, and an edited file may have broken ones.
        with suppress(UsageError, KeyError):
            scope = scope_at(note, witness)
            formulas = [(text, 0) for text in (note.value, *note.define.values())]
            for text, order in [*formulas, *((text, 1) for text in note.gradient.values())]:
                self._terms += _terms_in(scope, parse(text), order)
        self._terms.sort(key=lambda term: len(term.text))

    def troubles(self, witness: Witness, fmt: Format, order: int) -> dict[str, str]:
        """By trouble, such as `overflows` or `cancels`, the simplest term that has it."""
        if not self._terms:
            return {}
        run = Interpreter(Plain(mpf), [mpf(x) for x in flat_point(self._note, witness)])

        def size(nodes: Array) -> Any:
            return max(abs(run(node)) for node in nodes.flat)

        found: dict[str, str] = {}
        sizes = {}
        for term in (term for term in self._terms if term.order <= order):
            with suppress(ArithmeticError, ValueError, TypeError):  # it is on a branch not taken
                sizes[term.text, term.is_divisor] = own = size(term.nodes)
                # Each derivative divides what is left by another small number.
                share = fmt.eps ** (0.5 / max(order, 1))
                if term.operands and own < share * min(map(size, term.operands)):
                    found.setdefault("cancels", term.text)
                elif own == math.inf:  # a pole, or beyond even mpmath's reach
                    found.setdefault("is infinite", term.text)
                elif trouble := out_of_range(own, fmt):
                    found.setdefault(trouble, term.text)
        # The quotient rule squares a divisor, once for each derivative.
        for power in (2, 4)[:order]:
            for (text, is_divisor), own in sizes.items():
                if is_divisor and own < math.inf and (trouble := out_of_range(own**power, fmt)):
                    base = text if isinstance(parse(text), ast.Name | ast.Call) else f"({text})"
                    found.setdefault(trouble, f"{base}**{power}")
        return found


def out_of_range(size: Any, fmt: Format) -> str | None:
    if size > fmt.largest:
        return "overflows"
    return "underflows" if 0 < size < fmt.smallest_normal else None


def _terms_in(scope: Scope, formula: ast.expr, order: int) -> Iterator[Term]:
    for parent in ast.walk(formula):
        for tree in _operands(parent):
            is_divisor = _is(parent, ast.Div) and tree is getattr(parent, "right", None)
            # What a small summand loses is harmless, and a huge one shows in its sum.
            if _is(parent, ast.Add, ast.Sub) or not (is_divisor or _is_computed(tree)):
                continue
            text, nodes = ast.unparse(tree).replace(" ** ", "**"), scope.lower(tree)
            is_number = not any(node.is_condition for node in nodes.flat)
            if is_number and len(text) <= _LONGEST_TERM and any(n.variables for n in nodes.flat):
                yield Term(text, nodes, order, is_divisor, _summands(scope, tree))
    if summands := _summands(scope, formula):
        text = ast.unparse(formula).replace(" ** ", "**")
        if len(text) <= _LONGEST_TERM:
            yield Term(text, scope.lower(formula), order, False, summands)


def _operands(tree: ast.AST) -> list[ast.expr]:
    if isinstance(tree, ast.BinOp):
        return [tree.left, tree.right]
    return tree.args if isinstance(tree, ast.Call) else []


def _summands(scope: Scope, tree: ast.expr) -> tuple[Array, ...]:
    """A difference of two inputs is exact where it cancels, so it has none."""
    if _is(tree, ast.Add, ast.Sub) and any(map(_is_computed, _operands(tree))):
        return tuple(np.asarray(scope.lower(side)) for side in _operands(tree))
    return ()


def _is(tree: ast.AST, *operators: type) -> bool:
    return isinstance(tree, ast.BinOp) and isinstance(tree.op, operators)


def _is_computed(tree: ast.expr) -> bool:
    return isinstance(tree, ast.BinOp | ast.Call)
