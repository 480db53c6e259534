"""Text to a syntax tree, within limits. Nothing here or later executes the text."""

import ast
import re
import warnings
from fractions import Fraction
from functools import lru_cache

from gradharness.errors import UsageError
from gradharness.exact.expr.chains import balanced

MAX_NESTING = 100
MAX_LENGTH = 65_536
MAX_LITERAL_EXPONENT = 5_000
MAX_LITERAL_LENGTH = 1_000

_TOO_DEEP = f"nested more deeply than the limit of {MAX_NESTING} levels"


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    """The tree of an expression. Each number in it carries its `exact` value."""
    line = " ".join(text.replace("−", "-").split())
    _screen(line)
    line = balanced(line)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(line, mode="eval").body
    except SyntaxError as error:
        near = line[max((error.offset or 1) - 12, 0) :][:30]
        raise UsageError(f"cannot read the expression near {near!r}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise UsageError(_TOO_DEEP) from None
    except ValueError:
        raise UsageError("the expression holds a character that is not text") from None
    _check_depth_and_read_numbers(tree, line.encode())
    return tree


def _screen(line: str) -> None:
    if not line:
        raise UsageError("the expression is empty")
    if len(line) > MAX_LENGTH:
        raise UsageError(f"longer than the limit of {MAX_LENGTH:,} characters")
    if "^" in line:
        raise UsageError("'^' is not a power here; write '**'")
    if "#" in line:
        raise UsageError("an expression cannot hold a '#' comment; put it outside the quotes")
    depth = 0
    for bracket in re.findall(r"[][(){}]", line):
        depth += 1 if bracket in "([{" else -1
        if depth > MAX_NESTING:
            raise UsageError(_TOO_DEEP)


def _check_depth_and_read_numbers(tree: ast.expr, source: bytes) -> None:
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise UsageError(_TOO_DEEP)
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            written = source[node.col_offset : node.end_col_offset].decode()
            node.exact = _exact(written, node.value)  # type: ignore[attr-defined]
        children = ast.iter_child_nodes(node)
        pending.extend((child, depth + 1) for child in children if isinstance(child, ast.expr))


def _exact(written: str, value: object) -> Fraction:
    if len(written) > MAX_LITERAL_LENGTH:
        raise UsageError(f"a number is longer than the limit of {MAX_LITERAL_LENGTH:,} digits")
    if isinstance(value, int):
        return Fraction(value)
    if abs(int(written.lower().partition("e")[2] or 0)) > MAX_LITERAL_EXPONENT:
        raise UsageError(
            f"{written[:30]}: the exponent is past the limit of {MAX_LITERAL_EXPONENT:,}"
        )
    return Fraction(written.replace("_", ""))


def names_in(tree: ast.AST) -> set[str]:
    """The names that an expression reads, those of functions aside."""
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called}
