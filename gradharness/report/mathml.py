"""Formulas in the syntax of specs, typeset as MathML."""

import ast
import re
import warnings

from markupsafe import Markup, escape

# How tightly a piece binds. It gets brackets in a place that needs a higher number.
CASES, OR, AND, COMPARISON, SUM, PRODUCT, FRACTION, POWER, ATOM = range(9)
Piece = tuple[str, int]

_LONGEST = 4000
_LETTERS = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "eps": "ε", "theta": "θ", "lambd": "λ",
    "mu": "μ", "pi": "π", "sigma": "σ", "tau": "τ", "phi": "φ", "omega": "ω", "inf": "∞",
}  # fmt: skip
_RELATIONS = {ast.Eq: "=", ast.NotEq: "≠", ast.Lt: "<", ast.LtE: "≤", ast.Gt: ">", ast.GtE: "≥"}
_FENCES = {"abs": "||", "norm": "‖‖", "floor": "⌊⌋", "ceil": "⌈⌉"}
_INFIX = {"dot": "⋅", "cross": "×", "outer": "⊗"}
_THIN = '<mspace width="0.17em"/>'


def typeset(formula: str, left: str = "") -> Markup:
    """The formula, after the markup `left` and an equals sign; as code if it is not one."""
    try:
        body = _Typesetter(formula).whole()
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        start = Markup(f"<math>{left}{_mo('=')}</math> ") if left else Markup()
        return start + Markup("<code>{}</code>").format(formula)
    equation = left + _mo("=") + body if left else body
    return Markup(f'<math displaystyle="true"><mrow>{equation}</mrow></math>')


def symbol(name: str) -> str:
    if name.startswith("d_") and len(name) > 2:
        return f"<msub><mi>∂</mi>{symbol(name[2:])}</msub>"
    return f"<mi>{escape(_LETTERS.get(name, name))}</mi>"


def application(name: str, arguments: list[str]) -> str:
    return symbol(name) + _fenced(_mo(",").join(map(symbol, arguments)))


def derivative(by: str) -> str:
    return f"<mfrac><mrow><mi>∂</mi><mi>f</mi></mrow><mrow><mi>∂</mi>{symbol(by)}</mrow></mfrac>"


def _mo(sign: str) -> str:
    return f"<mo>{escape(sign)}</mo>"


def _word(word: str) -> str:
    return f'<mspace width="0.4em"/><mtext>{word}</mtext><mspace width="0.4em"/>'


def _fenced(body: str, fences: str = "()") -> str:
    tall = "true" if re.search("<mfrac|<mtable|<msqrt", body) else "false"
    left, right = (
        f'<mo form="{form}" stretchy="{tall}" lspace="0" rspace="0">{sign}</mo>'
        for form, sign in zip(("prefix", "postfix"), fences, strict=True)
    )
    return f"<mrow>{left}{body}{right}</mrow>"


def _table(rows: list[list[str]], style: str) -> str:
    body = "".join(f"<mtr>{''.join(f'<mtd>{x}</mtd>' for x in row)}</mtr>" for row in rows)
    return f'<mtable class="{style}">{body}</mtable>'


class _Typesetter:
    def __init__(self, formula: str) -> None:
        if len(formula) > _LONGEST:
            raise ValueError
        self.source = " ".join(formula.split())

    def whole(self) -> str:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self.show(ast.parse(self.source, mode="eval").body)

    def show(self, node: ast.expr, needs: int = CASES) -> str:
        body, binds = self.piece(node)
        return _fenced(body) if binds < needs else f"<mrow>{body}</mrow>"

    def listed(self, nodes: list[ast.expr]) -> str:
        return _mo(",").join(map(self.show, nodes))

    def piece(self, node: ast.expr) -> Piece:
        match node:
            case ast.Name(name):
                return symbol(name), ATOM
            case ast.Constant(bool(truth)):
                return f"<mtext>{'always' if truth else 'never'}</mtext>", ATOM
            case ast.Constant(int() | float()):
                return self.number(ast.get_source_segment(self.source, node) or "")
            case ast.UnaryOp(ast.USub(), operand):
                return '<mo form="prefix">−</mo>' + self.show(operand, PRODUCT), SUM
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.piece(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return f"<mtext>not</mtext>{_THIN}{self.show(operand, ATOM)}", COMPARISON
            case ast.BinOp(left, operator, right):
                return self.binary(left, operator, right)
            case ast.BoolOp(operator, values):
                word, binds = ("and", AND) if isinstance(operator, ast.And) else ("or", OR)
                return _word(word).join(self.show(x, COMPARISON) for x in values), binds
            case ast.Compare(first, relations, others):
                rest = zip(relations, others, strict=True)
                chain = "".join(_mo(_RELATIONS[type(r)]) + self.show(x, SUM) for r, x in rest)
                return self.show(first, SUM) + chain, COMPARISON
            case ast.IfExp():
                return self.cases(node), CASES
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name(), name), arguments, []):
                return self.call(name, arguments)
            case ast.List([ast.List(), *_] as rows) if all(isinstance(r, ast.List) for r in rows):
                cells = [[self.show(x) for x in r.elts] for r in rows if isinstance(r, ast.List)]
                return _fenced(_table(cells, "matrix"), "[]"), ATOM
            case ast.List(entries) | ast.Tuple(entries):
                return _fenced(self.listed(entries), "[]"), ATOM
            case ast.Attribute(matrix, "T"):
                return f"<msup>{self.show(matrix, ATOM)}<mtext>T</mtext></msup>", POWER
            case ast.Starred(vector):
                return self.piece(vector)
            case ast.Subscript(vector, ast.Slice(lower, upper, None)):
                ends = (self.show(end) if end else "" for end in (lower, upper))
                index = "<mtext>:</mtext>".join(ends)
                return f"<msub>{self.show(vector, ATOM)}<mrow>{index}</mrow></msub>", ATOM
            case ast.Subscript(ast.Subscript(matrix, ast.Constant() as row), column):
                index = self.listed([row, column])
                return f"<msub>{self.show(matrix, ATOM)}<mrow>{index}</mrow></msub>", ATOM
            case ast.Subscript(vector, place):
                return f"<msub>{self.show(vector, ATOM)}{self.show(place)}</msub>", ATOM
        raise ValueError

    def number(self, digits: str) -> Piece:
        """From the source text, since literals are exact."""
        parts = re.fullmatch(r"([\d.]+)[eE]([+-]?)0*(\d+)", digits)
        if not parts:
            return f"<mn>{escape(digits)}</mn>", ATOM
        power = f"<msup><mn>10</mn><mn>{'−' if parts[2] == '-' else ''}{parts[3]}</mn></msup>"
        if parts[1] == "1":
            return power, POWER
        return f"<mn>{parts[1]}</mn>{_mo('×')}{power}", PRODUCT

    def binary(self, left: ast.expr, operator: ast.operator, right: ast.expr) -> Piece:
        match operator:
            case ast.Add() | ast.Sub():
                sign = _mo("+" if isinstance(operator, ast.Add) else "−")
                return self.show(left, SUM) + sign + self.show(right, PRODUCT), SUM
            case ast.Mult() | ast.MatMult():
                negated = isinstance(left, ast.UnaryOp) and isinstance(left.op, ast.USub)
                first = self.show(left, SUM if negated else PRODUCT)
                second = self.show(right, PRODUCT)
                # Side by side, 2 and 3 would read as 23, and 2 and 1/3 as a mixed number.
                numeric = re.match(r"(<(mrow|msup|mfrac)>)*<mn>", second)
                # And a word before a bracket would read as a function.
                word = isinstance(left, ast.Name) and len(_LETTERS.get(left.id, left.id)) > 1
                return first + (_mo("⋅") if numeric or word else _THIN) + second, PRODUCT
            case ast.Div():
                return f"<mfrac>{self.show(left)}{self.show(right)}</mfrac>", FRACTION
            case ast.Pow():
                return f"<msup>{self.show(left, ATOM)}{self.show(right)}</msup>", POWER
        raise ValueError

    def cases(self, node: ast.expr) -> str:
        rows = []
        while isinstance(node, ast.IfExp):
            rows.append([self.show(node.body), _word("if") + self.show(node.test)])
            node = node.orelse
        rows.append([self.show(node), _word("otherwise")])
        return _mo("{") + _table(rows, "cases")

    def call(self, name: str, arguments: list[ast.expr]) -> Piece:
        match name, arguments:
            case "sqrt", [x]:
                return f"<msqrt>{self.show(x)}</msqrt>", POWER
            case "cbrt", [x]:
                return f"<mroot>{self.show(x)}<mn>3</mn></mroot>", POWER
            case "pow", [base, exponent]:
                return self.binary(base, ast.Pow(), exponent)
            case "exp", [x] if not re.search("<mfrac|<msup|<mtable|<msqrt", power := self.show(x)):
                return f"<msup><mi>e</mi>{power}</msup>", POWER
            case "sinpi" | "cospi", [x]:
                return self.call(name[:3], [ast.BinOp(ast.Name("pi"), ast.Mult(), x)])
            case _, [x] if name in _FENCES:
                return _fenced(self.show(x), _FENCES[name]), ATOM
            case _, [a, b] if name in _INFIX:
                return self.show(a, POWER) + _mo(_INFIX[name]) + self.show(b, POWER), SUM
        return f"<mi>{escape(name)}</mi>{_fenced(self.listed(arguments))}", ATOM
