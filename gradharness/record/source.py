"""The syntax of an op's site, and which of its operands each input is."""

import ast
import linecache
from collections.abc import Sequence
from functools import lru_cache

from gradharness.record.model import Op, Record, Value
from gradharness.record.sites import Site


def source_of(file: str) -> str:
    return "".join(linecache.getlines(file))


def tree_of(file: str) -> ast.AST:
    return _parsed(source_of(file))


@lru_cache(maxsize=16)
def _parsed(source: str) -> ast.AST:
    return ast.parse(source)


def expression_at(site: Site) -> ast.expr | None:
    """Python ends a call's span where the call does, but may start it at the method's name."""
    if site.span is None:
        return None
    line, last, start, end = site.span
    nodes = [
        node
        for node in ast.walk(tree_of(site.file))
        if isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript | ast.Compare)
        and (node.end_lineno, node.end_col_offset) == (last, end)
        and (node.lineno, node.col_offset) <= (line, start)
    ]
    return max(nodes, key=lambda node: (node.lineno, node.col_offset), default=None)


def operand_for(record: Record, ops: Sequence[Op], taker: Op, cut: Value) -> ast.expr | None:
    if not (call := expression_at(taker.site)):
        return None
    tree = tree_of(taker.site.file)
    operands = _operands(call, _modules(taker.site.file))
    alike = [op for op in ops if op.site == taker.site]
    made = {value for op in alike for value in op.outputs}
    inputs = [x for op in alike for x in op.inputs if x not in made and not x.is_literal]
    known = {value: _named_by(record, value, operands, tree) for value in dict.fromkeys(inputs)}
    if cut.is_literal or known[cut]:
        return known.get(cut)
    taken = {ast.unparse(x) for x in known.values() if x}
    rest = {ast.unparse(x): x for x in operands if ast.unparse(x) not in taken}
    unknown = [value for value, node in known.items() if not node]
    return list(rest.values())[unknown.index(cut)] if len(rest) == len(unknown) else None


def _named_by(
    record: Record, value: Value, operands: Sequence[ast.expr], tree: ast.AST
) -> ast.expr | None:
    """The operand that made a value, or that it was assigned to."""
    maker = record.producers.get(value)
    if not maker or not (node := expression_at(maker.site)):
        return None
    assignments = (x for x in ast.walk(tree) if isinstance(x, ast.Assign) and x.value is node)
    names = [ast.unparse(target) for x in assignments for target in x.targets]
    return next((x for x in operands if x is node or ast.unparse(x) in names), None)


def _operands(node: ast.expr, modules: set[str]) -> list[ast.expr]:
    """Those that may be arrays."""
    match node:
        case ast.Call(func=ast.Attribute(value=receiver), args=args):
            path = ast.unparse(receiver).split(".")
            is_module = path[0] in modules and all(map(str.isidentifier, path))
            parts = args if is_module or ast.unparse(receiver) == "self" else [receiver, *args]
        case ast.Call(args=args):
            parts = args
        case _:
            parts = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
    return [x for x in parts if any(isinstance(y, ast.Name) for y in ast.walk(x))]


def _modules(file: str) -> set[str]:
    imports = (x for x in ast.walk(tree_of(file)) if isinstance(x, ast.Import | ast.ImportFrom))
    return {(name.asname or name.name).partition(".")[0] for x in imports for name in x.names}


def mentions_a_variable(node: ast.expr, file: str) -> bool:
    return bool({x.id for x in ast.walk(node) if isinstance(x, ast.Name)} - _modules(file))
