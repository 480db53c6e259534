"""Bracketing long sums and products as balanced trees.

Python reads `a + b + c + ...` as nested to the left, a level for each term, which is too deep for
its own parser and for all that walks the tree. The mathematics is exact, so order does not matter.
"""

import re

_LONGEST_KEPT = 16  # operands; a shorter chain stays as it is written

# Each with the space before it, so that joining them gives the text again.
_TOKEN = re.compile(r" ?(?:(?:\d[\d_]*\.?|\.\d)[\d_]*[eE][+-]\d+|\w+|\*\*|//|.)")
_WORDS = ("and", "or", "not", "if", "else")
_TIGHTER = ("**", "@", "%", "//")  # than a sum, and not regrouped


def balanced(line: str) -> str:
    levels: list[list[str]] = [[]]
    for token in _TOKEN.findall(line):
        if token[-1] in "([{":
            levels.append([token])
        elif token[-1] in ")]}" and len(levels) > 1:
            opening, *inside = levels.pop()
            levels[-1].append(opening + _within_brackets(inside) + token)
        else:
            levels[-1].append(token)
    return _within_brackets(levels[0]) if len(levels) == 1 else line


def _ends_operand(tokens: list[str]) -> bool:
    return bool(tokens) and _is_operand(tokens[-1].strip())


def _is_operand(word: str) -> bool:
    return word not in _WORDS and bool(re.match(r"[\w.([{]", word))


def _within_brackets(tokens: list[str]) -> str:
    """Each inner bracket is one token by now."""
    parts: list[str] = []
    run: list[str] = []
    for token in tokens:
        word = token.strip()
        is_binary = word in ("*", "/", *_TIGHTER) and _ends_operand(run)
        if is_binary or word in ("+", "-") or _is_operand(word):
            run.append(token)
        else:  # a comma, a comparison or anything else that binds more loosely than a sum
            parts += [_chain(run, "+", "-"), token]
            run = []
    return "".join([*parts, _chain(run, "+", "-")])


def _chain(tokens: list[str], join: str, inverse: str) -> str:
    """`a - b + c - d` as `(a + c) - (b + d)`, and a product likewise."""
    operands: list[list[str]] = [[]]
    signs = [""]
    for token in tokens:
        if token.strip() in (join, inverse) and _ends_operand(operands[-1]):
            signs.append(token)
            operands.append([])
        else:
            operands[-1].append(token)
    texts = [_chain(each, "*", "/") if join == "+" else "".join(each) for each in operands]
    pairs = list(zip(signs, texts, strict=True))
    in_order = join == "*" and any(token.strip() in ("@", "%", "//") for token in tokens)
    if len(pairs) <= _LONGEST_KEPT or in_order or not all(texts):
        return "".join(sign + text for sign, text in pairs)
    direct = _tree([text for sign, text in pairs if sign.strip() != inverse], join)
    inverted = [text for sign, text in pairs if sign.strip() == inverse]
    return f"({direct}{inverse}{_tree(inverted, join)})" if inverted else direct


def _tree(texts: list[str], join: str) -> str:
    if len(texts) == 1:
        return f"({texts[0]})"
    middle = len(texts) // 2
    return f"({_tree(texts[:middle], join)}{join}{_tree(texts[middle:], join)})"
