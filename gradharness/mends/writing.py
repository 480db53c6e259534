"""A mend in the words of the user's own source, where that leaves no doubt."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass

from gradharness.mends.matching import Candidate
from gradharness.paths import shown_place
from gradharness.record.model import Op, Record, Value
from gradharness.record.sites import Site
from gradharness.record.source import expression_at, operand_for, source_of, tree_of

_PLACEHOLDERS = "xy"
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)


@dataclass(frozen=True)
class Edit:
    """One expression to replace."""

    file: str
    line: int
    old: str | None  # None if `new` has placeholders, which the mend explains
    new: str


def written(chosen: Sequence[tuple[Record, Candidate]]) -> tuple[str, list[Edit]]:
    lines, edits = [f"from gradharness.safe import {chosen[0][0].backend} as safe"], []
    for record, candidate in chosen:
        edit, explanation = _edit(record, candidate)
        lines += [f"# {shown_place(edit.file, edit.line)}: {explanation}", edit.new]
        edits.append(edit)
    return "\n".join(lines), edits


def _edit(record: Record, candidate: Candidate) -> tuple[Edit, str]:
    region = candidate.region
    root, site = expression_at(region.root.site), region.root.site
    args = [_argument(record, region.ops, cut) for cut in region.cuts]
    if root and all(args) and not _writes_in_place(root):
        old = ast.get_source_segment(source_of(site.file), root) or ast.unparse(root)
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
    parents = (x for x in ast.walk(tree_of(file)) if old in ast.iter_child_nodes(x))
    stands_alone = isinstance(next(parents), ast.stmt | ast.Call | ast.keyword | ast.Lambda)
    return not stands_alone and not isinstance(ast.parse(new, mode="eval").body, _ATOMS)


def _filled(template: str, args: Sequence[ast.expr]) -> str:
    """Through the syntax tree, which adds the brackets that are needed."""
    by_name = {f"_{k}": arg for k, arg in enumerate(args)}

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return by_name.get(node.id, node)

    return ast.unparse(Filler().visit(ast.parse(template.format(*by_name), mode="eval")))


def _writes_in_place(node: ast.expr) -> bool:
    function = node.func if isinstance(node, ast.Call) else None
    return isinstance(function, ast.Attribute) and function.attr.endswith("_")


def _argument(record: Record, ops: Sequence[Op], cut: Value) -> ast.expr | None:
    for taker in (op for op in reversed(ops) if cut in op.inputs):
        if (node := operand_for(record, ops, taker, cut)) and _still_holds(
            node, ops[-1].site, taker.site
        ):
            return node
    return None


def _still_holds(node: ast.expr, root: Site, taker: Site) -> bool:
    """Whether the names in an operand mean the same where the root stands."""
    if root.file != taker.file or not (whole := expression_at(root)):
        return False
    if any(node is part for part in ast.walk(whole)):
        return True
    tree = tree_of(root.file)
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
