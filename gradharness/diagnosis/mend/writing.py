"""A mend in the words of the user's own source, where that leaves no doubt."""

import ast
import linecache
from collections.abc import Sequence
from functools import lru_cache

from gradharness.diagnosis.mend.matching import Candidate
from gradharness.diagnosis.model import Edit, shown_place
from gradharness.diagnosis.record import Op, Record, Value
from gradharness.diagnosis.sites import Site

_PLACEHOLDERS = "xy"
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)


def written(chosen: Sequence[tuple[Record, Candidate]]) -> tuple[str, list[Edit]]:
    lines, edits = [f"from gradharness.safe import {chosen[0][0].backend} as safe"], []
    for record, candidate in chosen:
        edit, explanation = _edit(record, candidate)
        lines += [f"# {shown_place(edit.file, edit.line)}: {explanation}", edit.new]
        edits.append(edit)
    return "\n".join(lines), edits


def _edit(record: Record, candidate: Candidate) -> tuple[Edit, str]:
    region = candidate.region
    root, site = _expression(region.root.site), region.root.site
    args = [_argument(record, region.ops, cut) for cut in region.cuts]
    if root and all(args) and not _writes_in_place(root):
        old = ast.get_source_segment(_source(site.file), root) or ast.unparse(root)
        new = _filled(candidate.template, [arg for arg in args if arg])
        new = f"({new})" if _needs_brackets(new, root, site.file) else new
        return Edit(site.file, site.line, old, new), f"in place of {ast.unparse(root)}"
    roles = [
        f"{name} is the input of {taker.name} at {shown_place(taker.site.file, taker.site.line)}"
        for name, cut in zip(_PLACEHOLDERS, region.cuts, strict=False)
        for taker in [next(op for op in region.ops if cut in op.inputs)]
    ]
    edit = Edit(site.file, site.line, None, candidate.template.format(*_PLACEHOLDERS))
    return edit, f"in place of the result of {region.root.name}, where {' and '.join(roles)}"


def _needs_brackets(new: str, old: ast.expr, file: str) -> bool:
    parents = (x for x in ast.walk(_tree(_source(file))) if old in ast.iter_child_nodes(x))
    stands_alone = isinstance(next(parents), ast.stmt | ast.Call | ast.keyword | ast.Lambda)
    return not stands_alone and not isinstance(ast.parse(new, mode="eval").body, _ATOMS)


def _filled(template: str, args: Sequence[ast.expr]) -> str:
    """Through the syntax tree, which adds the brackets that are needed."""
    by_name = {f"_{k}": arg for k, arg in enumerate(args)}

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return by_name.get(node.id, node)

    return ast.unparse(Filler().visit(ast.parse(template.format(*by_name), mode="eval")))


def _source(file: str) -> str:
    return "".join(linecache.getlines(file))


@lru_cache(maxsize=16)
def _tree(source: str) -> ast.AST:
    return ast.parse(source)


def _expression(site: Site) -> ast.expr | None:
    """Python ends a call's span where the call does, but may start it at the method's name."""
    if site.span is None:
        return None
    line, last, start, end = site.span
    nodes = [
        node
        for node in ast.walk(_tree(_source(site.file)))
        if isinstance(node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript | ast.Compare)
        and (node.end_lineno, node.end_col_offset) == (last, end)
        and (node.lineno, node.col_offset) <= (line, start)
    ]
    return max(nodes, key=lambda node: (node.lineno, node.col_offset), default=None)


def _writes_in_place(node: ast.expr) -> bool:
    function = node.func if isinstance(node, ast.Call) else None
    return isinstance(function, ast.Attribute) and function.attr.endswith("_")


def _operands(node: ast.expr, modules: set[str]) -> list[ast.expr]:
    """Those that may be arrays."""
    match node:
        case ast.Call(func=ast.Attribute(value=receiver), args=args):
            is_module = ast.unparse(receiver).partition(".")[0] in modules
            parts = args if is_module or ast.unparse(receiver) == "self" else [receiver, *args]
        case ast.Call(args=args):
            parts = args
        case _:
            parts = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
    return [x for x in parts if any(isinstance(y, ast.Name) for y in ast.walk(x))]


def _argument(record: Record, ops: Sequence[Op], cut: Value) -> ast.expr | None:
    for taker in (op for op in reversed(ops) if cut in op.inputs):
        if (node := _operand_for(record, ops, taker, cut)) and _still_holds(
            node, ops[-1].site, taker.site
        ):
            return node
    return None


def _operand_for(record: Record, ops: Sequence[Op], taker: Op, cut: Value) -> ast.expr | None:
    if not (call := _expression(taker.site)):
        return None
    tree = _tree(_source(taker.site.file))
    imports = (x for x in ast.walk(tree) if isinstance(x, ast.Import | ast.ImportFrom))
    modules = {(name.asname or name.name).partition(".")[0] for x in imports for name in x.names}
    operands = _operands(call, modules)
    alike = [op for op in ops if op.site == taker.site]
    made = {value for op in alike for value in op.outputs}
    inputs = [x for op in alike for x in op.inputs if x not in made and not x.is_literal]
    known = {value: _named_by(record, value, operands, tree) for value in dict.fromkeys(inputs)}
    if known[cut]:
        return known[cut]
    taken = {ast.unparse(x) for x in known.values() if x}
    rest = {ast.unparse(x): x for x in operands if ast.unparse(x) not in taken}
    unknown = [value for value, node in known.items() if not node]
    return list(rest.values())[unknown.index(cut)] if len(rest) == len(unknown) else None


def _named_by(
    record: Record, value: Value, operands: Sequence[ast.expr], tree: ast.AST
) -> ast.expr | None:
    """The operand that made a value, or that it was assigned to."""
    maker = record.producers.get(value)
    if not maker or not (node := _expression(maker.site)):
        return None
    assignments = (x for x in ast.walk(tree) if isinstance(x, ast.Assign) and x.value is node)
    names = [ast.unparse(target) for x in assignments for target in x.targets]
    return next((x for x in operands if x is node or ast.unparse(x) in names), None)


def _still_holds(node: ast.expr, root: Site, taker: Site) -> bool:
    """Whether the names in an operand mean the same where the root stands."""
    if root.file != taker.file or not (whole := _expression(root)):
        return False
    if any(node is part for part in ast.walk(whole)):
        return True
    tree = _tree(_source(root.file))
    names = {x.id for x in ast.walk(node) if isinstance(x, ast.Name)}
    own, other = (_statement_of(tree, x) for x in (node, whole))
    blocks = (getattr(x, part, None) for x in ast.walk(tree) for part in ("body", "orelse"))
    for block in blocks:
        if isinstance(block, list) and own in block and other in block[block.index(own) + 1 :]:
            between = block[block.index(own) : block.index(other)]
            stores = (x for s in between for x in ast.walk(s) if isinstance(x, ast.Name))
            is_plain = all(isinstance(x, ast.Name | ast.expr_context) for x in ast.walk(node))
            is_pure = is_plain or not any(isinstance(x, ast.Call) for x in ast.walk(node))
            return is_pure and names.isdisjoint(
                x.id for x in stores if isinstance(x.ctx, ast.Store)
            )
    return False


def _statement_of(tree: ast.AST, node: ast.expr) -> ast.AST:
    statements = (x for x in ast.walk(tree) if isinstance(x, ast.stmt))
    return [x for x in statements if any(part is node for part in ast.walk(x))][-1]
