"""Parts of a fault's title and report. Somebody else's text stays text in them, as Markdown too."""

import ast
import re

from gradharness.errors import UsageError
from gradharness.exact.expr.syntax import parse
from gradharness.results.model import Finding, OpNote

_LONGEST_FORMULA = 80
_HARMLESS = re.compile(r"([^\W_]|[(),-])+")
_TRUTHS = {
    "exact": "exact arithmetic",
    "float64": "the same function in float64",
    "differences": "finite differences of the function's values",
}


def code(text: str, longest: int = 100) -> str:
    """As a span of code that it cannot leave."""
    text = " ".join(text.replace("`", "'").split()) or "?"
    return f"`{text}`" if len(text) <= longest else f"`{text[:longest]}...`"


def prose(text: str, longest: int = 160) -> str:
    """With each word that could be markup as code."""
    words = text[:longest].split()
    return " ".join(word if _HARMLESS.fullmatch(word) else code(word) for word in words)


def in_arguments(formula: str, note: OpNote) -> str | None:
    """Without the names that only its spec defines; None if it is then too long for a title."""
    text, is_bracketed = formula, False
    try:
        for name, meaning in reversed(note.define.items()):
            parts = re.split(rf"(?<![\w.]){re.escape(name)}\b(?!\()", text)
            if len(parts) > 1:
                is_compound = not isinstance(parse(meaning), ast.Name | ast.Call | ast.Subscript)
                text = (f"({meaning})" if is_compound else meaning).join(parts)
                is_bracketed |= is_compound
            if len(text) > 2 * _LONGEST_FORMULA:
                return None
        if is_bracketed:  # this drops the needless ones
            text = ast.unparse(parse(text)).replace(" ** ", "**")
    except UsageError:
        return None
    return text if 0 < len(text) <= _LONGEST_FORMULA else None


def is_of_whole_arrays(finding: Finding) -> bool:
    """Then its witness is a recipe, and it has no inputs."""
    return finding.recipe is not None or finding.truth != "exact"


def source_of_truth(finding: Finding) -> str:
    return _TRUTHS.get(finding.truth, "an unknown source")
