"""A name has one meaning, and only a framework's own folder knows of it."""

import ast
from collections import Counter
from pathlib import Path

import gradharness

PACKAGE = Path(gradharness.__file__).parent
FRAMEWORKS = {"torch", "jax", "warp"}


def nodes(kind):
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, kind):
                yield path.relative_to(PACKAGE), node


def test_no_two_classes_share_a_public_name():
    counts = Counter(node.name for _, node in nodes(ast.ClassDef) if node.col_offset == 0)
    assert "Record" in counts
    assert [name for name, count in counts.items() if count > 1 and name[0] != "_"] == []


def test_no_shared_code_names_a_framework():
    naming = {path for path, node in nodes(ast.Constant) if node.value in FRAMEWORKS}
    shared = {path for path in naming if path.parts[0] not in ("frameworks", "safe", "dropin")}
    # A spec may spell a function as `torch.sin`.
    assert shared == {Path("exact/expr/lower.py")}
