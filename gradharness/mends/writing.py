"""A mend in the words of the user's own source, where that leaves no doubt."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from gradharness.mends.matching import Candidate
from gradharness.mends.regions import Region
from gradharness.paths import shown_place
from gradharness.record.model import Op, Record, Value, leading_to
from gradharness.record.sites import Site
from gradharness.record.source import expression_at, operand_for, source_of, tree_of

_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)
_IMPORTS = ("safe", "safe_ops", "gradharness_safe")  # the first that the user's code has left free


@dataclass(frozen=True)
class Edit:
    """One expression to replace."""

    file: str
    line: int
    old: str
    new: str


def written(chosen: Sequence[tuple[Record, Candidate]]) -> tuple[str, list[Edit]]:
    """As code if every part can be quoted, and else in words alone."""
    backend, files = chosen[0][0].backend, {x.region.root.site.file for _, x in chosen}
    name = next(x for x in _IMPORTS if all(_is_free(x, file, backend) for file in files))
    edits = [edit for each in chosen if (edit := _edit(*each, name))]
    if len(edits) < len(chosen):
        return "\n".join(_in_words(*each) for each in chosen), []
    lines = [f"from gradharness.safe import {backend} as {name}"]
    for edit in edits:
        quoted = edit.old.replace("\n", "\n# ")
        lines += [f"# {shown_place(edit.file, edit.line)}: in place of {quoted}", edit.new]
    return "\n".join(lines), edits


def _is_free(name: str, file: str, backend: str) -> bool:
    """Or already that of the safe ops."""
    for node in ast.walk(tree_of(file)):
        match node:
            case ast.ImportFrom(module="gradharness.safe", names=[ast.alias(name=own)]) if (
                own == backend
            ):
                pass
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                if any((alias.asname or alias.name) == name for alias in aliases):
                    return False
            case (
                ast.Name(id=own, ctx=ast.Store())
                | ast.arg(arg=own)
                | ast.FunctionDef(name=own)
                | ast.ClassDef(name=own)
            ):
                if own == name:
                    return False
    return True


def _edit(record: Record, candidate: Candidate, safe: str) -> Edit | None:
    region = candidate.region
    root, site = expression_at(region.root.site), region.root.site
    args = [_argument(record, region.ops, cut) for cut in region.cuts]
    if not root or not all(args) or _writes_in_place(root) or not _is_the_whole_call(region):
        return None
    source = source_of(site.file)
    old = ast.get_source_segment(source, root) or ast.unparse(root)
    new = _filled(candidate.template.replace("safe.", f"{safe}."), [arg for arg in args if arg])
    new = f"({new})" if _needs_brackets(new, root, site.file) else new
    return Edit(site.file, root.lineno, old, new)


def _is_the_whole_call(region: Region) -> bool:
    """One call, as of a module or a distribution, may make several ops and hold their operands."""
    takers = [op for op in region.ops if not set(op.inputs).isdisjoint(region.cuts)]
    return not any(op.site.is_indirect for op in (region.root, *takers))


def _in_words(record: Record, candidate: Candidate) -> str:
    region, template = candidate.region, candidate.template
    root, names = region.root, re.findall(r"safe\.(\w+)", template)
    takers = [next(op for op in region.ops if cut in op.inputs) for cut in region.cuts]
    inputs = [f"the input of {op.name} at {shown_place(*op.site[:2])}" for op in takers]
    if takers[1:] and takers[0] is takers[1]:
        order = "" if template.index("{0}") < template.index("{1}") else ", the second first"
        inputs = [inputs[0].replace("input", "inputs", 1) + order]
    what = " of ".join(f"the safe {name}" for name in names) + " of " if names else ""
    what += f"{'minus ' if '(-{' in template else ''}{' and '.join(inputs)}"
    if factor := re.match(r"-|\S+(?= \* safe)", template):
        what = f"{'minus' if factor[0] == '-' else f'{factor[0]} times'} {what}"
    if settings := re.findall(r"\w+=[^,)]+|(?<=, )-?\d, \w+|/ [\d.]+", template):
        what += f" (with {'; '.join(settings)})"
    return (
        f"In place of the result of {root.name} at {shown_place(*root.site[:2])}, take {what}. "
        f"The safe ops are in gradharness.safe.{record.backend}."
    )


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
            node, ops[-1].site, taker.site, partial(_is_repeatable, record, cut, taker)
        ):
            return node
    return None


def _is_repeatable(record: Record, cut: Value, taker: Op, node: ast.expr) -> bool:
    """Whether an operand that holds calls, as `model(x)` does, may be written a second time."""
    calls = [x for x in ast.walk(node) if isinstance(x, ast.Call)]
    inner = (y for x in calls for arg in x.args for y in ast.walk(arg))
    if any(isinstance(x, ast.Call) for x in inner) or re.search(
        r"\b(next|pop)\(", ast.unparse(node)
    ):
        return False
    for op in leading_to(record.ops, [cut]):
        is_earlier = op.site.module == taker.site.module and _share_a_scope(op.site, taker.site)
        if (op.is_random or op.name.endswith(("batch_norm", "instance_norm"))) and not is_earlier:
            return False
    return True


def _share_a_scope(earlier: Site, later: Site) -> bool:
    def scope(line: int) -> list[ast.AST]:
        functions = (x for x in ast.walk(tree_of(later.file)) if isinstance(x, ast.FunctionDef))
        return [x for x in functions if x.lineno <= line <= (x.end_lineno or 0)]

    is_before = earlier.file == later.file and earlier.line < later.line
    return is_before and scope(earlier.line) == scope(later.line)


def _still_holds(
    node: ast.expr, root: Site, taker: Site, is_repeatable: Callable[[ast.expr], bool]
) -> bool:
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
            changed = {name for statement in between for name in _changed_by(statement)}
            has_calls = any(isinstance(x, ast.Call) for x in ast.walk(node))
            return names.isdisjoint(changed) and (not has_calls or is_repeatable(node))
    return False


def _changed_by(statement: ast.AST) -> Iterator[str]:
    """The names that it assigns, and those of what it writes into."""
    for node in ast.walk(statement):
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        if is_stored or (isinstance(node, ast.Call) and _writes_in_place(node)):
            target = node.func if isinstance(node, ast.Call) else node
            while isinstance(target, ast.Attribute | ast.Subscript | ast.Call):
                target = target.func if isinstance(target, ast.Call) else target.value
            if isinstance(target, ast.Name):
                yield target.id


def _statement_of(tree: ast.AST, node: ast.expr) -> ast.AST:
    statements = (x for x in ast.walk(tree) if isinstance(x, ast.stmt))
    return [x for x in statements if any(part is node for part in ast.walk(x))][-1]
