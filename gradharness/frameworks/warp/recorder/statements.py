"""The statement of a kernel at which an infinity or a NaN begins.

The kernel is built again for the CPU, with a check around each builtin and each adjoint in its C++.
A check notes a result that is not finite though its operands were, and can put 0 in its place. The
guilty statement is the one whose fault remains when all the others are healed so.
"""

import ast
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import warp as wp
from warp._src import context

from gradharness.record.model import Statement
from gradharness.record.sites import Site
from gradharness.record.source import tree_of

_MOST_STATEMENTS = 1 << 14
_MOST_NUMBERS = 16
# The columns of a statement's row in the table that the checks write to.
_HEALS, _HITS, _COUNT, _NUMBERS = range(4)
_WIDTH = _NUMBERS + 2 * _MOST_NUMBERS  # each number with the place of its operand

_CHECKS = """
namespace gh {
template <class T, class F> void each(const T&, F) {}
template <class F> void each(const wp::float32& x, F f) { f((double)x); }
template <class F> void each(const wp::float64& x, F f) { f(x); }
template <class F> void each(const wp::float16& x, F f) { f((double)wp::half_to_float(x)); }
template <unsigned N, class T, class F> void each(const wp::vec_t<N, T>& x, F f) {
    for (unsigned i = 0; i < N; ++i) each(x[i], f); }
template <unsigned R, unsigned C, class T, class F> void each(const wp::mat_t<R, C, T>& x, F f) {
    for (unsigned i = 0; i < R * C; ++i) each(x.data[i / C][i % C], f); }
template <class T, class F> void each(const wp::quat_t<T>& x, F f) {
    each(x.x, f); each(x.y, f); each(x.z, f); each(x.w, f); }
template <class T, class F> void each(const wp::transform_t<T>& x, F f) {
    each(x.p, f); each(x.q, f); }
template <class... T> bool finite(const T&... x) {
    bool all = true; (each(x, [&](double v) { all = all && __builtin_isfinite(v); }), ...);
    return all; }
inline double* row(int k) { return (double*)ADDRESS + k * WIDTH; }
template <class... T> bool note(int k, const T&... x) {
    double* own = row(k); int count = 0, place = 0;
    auto keep = [&](double v) {
        if (count < MOST) { own[3 + 2 * count] = place; own[4 + 2 * count++] = v; } };
    if (own[1]++ == 0) { ((each(x, keep), ++place), ...); own[2] = count; }
    return own[0] != 0; }
template <class T> void heal(T& x) { if (!finite(x)) __builtin_memset((void*)&x, 0, sizeof(x)); }
}
"""
_FORWARD = re.compile(r"\s*(var_\w+) = wp::(\w+)(?:<.*>)?\((.*)\);")
_ADJOINT = re.compile(r"\s*wp::adj_(\w+)(?:<.*>)?\((.*)\);")
_LINE = re.compile(r"\s*// (adj: )?.*<L (\d+)>")
_FUNCTION = re.compile(r"// (\S.*):\d+")
_NOT_ARITHMETIC = ("load", "address", "extract", "index", "indexref", "copy", "atomic_add", "where")
_NAMES = {"div": "divide"}
_OPERATORS = {"divide": ast.Div, "mul": ast.Mult, "add": ast.Add, "sub": ast.Sub, "pow": ast.Pow}


class _Checked(NamedTuple):
    name: str
    site: Site
    is_adjoint: bool


def guilty_statement(kernel: Any, fails: Callable[[Any], bool]) -> Statement | None:
    """`fails` launches the kernel that it is given, and tells whether the fault is still there."""
    table, checked = np.zeros((_MOST_STATEMENTS, _WIDTH)), list[_Checked]()
    with _with_checks(kernel, table, checked) as twin:
        fails(twin)
        for k in np.flatnonzero(table[:, _HITS]):
            table[:, _HEALS], table[:, _HITS] = 1, 0
            # An adjoint has the forward statements in it again, under other numbers.
            table[[j for j, x in enumerate(checked) if x == checked[k]], _HEALS] = 0
            if fails(twin) and table[k, _HITS]:
                return _statement(checked[k], table[k])
    return None


@contextmanager
def _with_checks(kernel: Any, table: np.ndarray, checked: list[_Checked]) -> Iterator[Any]:
    module, generate = (
        context.Module(f"checked_{uuid.uuid4().hex}", None),
        context.ModuleBuilder.codegen,
    )
    module.options.update(kernel.module.options | {"fast_math": False})

    def codegen(builder: Any, *args: Any, **kwargs: Any) -> str:
        source: str = generate(builder, *args, **kwargs)
        if builder.module is not module:
            return source
        checks = _CHECKS.replace("ADDRESS", f"{table.ctypes.data}ull").replace("WIDTH", str(_WIDTH))
        head, include, rest = source.partition('#include "builtin.h"\n')
        lines = _checked_lines(rest.splitlines(), kernel.adj.filename, checked)
        return head + include + checks.replace("MOST", str(_MOST_NUMBERS)) + "\n".join(lines)

    # The binary holds the table's address, so no cache may keep it.
    with (
        TemporaryDirectory() as folder,
        patch.object(wp.config, "kernel_cache_dir", folder),
        patch.object(context.ModuleBuilder, "codegen", codegen),
    ):
        try:
            yield wp.Kernel(kernel.func, kernel.key, module, kernel.options)
        finally:
            module.unload()


def _checked_lines(lines: list[str], kernel_file: str, checked: list[_Checked]) -> Iterator[str]:
    """The comment with a line's number comes before its statements, but after its adjoints."""
    marks = [_LINE.fullmatch(text) for text in lines]
    file, line = kernel_file, 0
    for place, text in enumerate(lines):
        if found := _FUNCTION.fullmatch(text):
            file = found[1]
        elif text.startswith("struct wp_args_") or "_cpu_kernel_" in text:
            file = kernel_file
        elif mark := marks[place]:
            line = int(mark[2])
        elif len(checked) < _MOST_STATEMENTS:
            if (found := _FORWARD.fullmatch(text)) and found[2] not in _NOT_ARITHMETIC:
                text = _with_a_check(
                    text, len(checked), _variables(found[3], "var"), [], [found[1]]
                )
                checked.append(_Checked(found[2], Site(file, line), is_adjoint=False))
            elif (found := _ADJOINT.fullmatch(text)) and found[1] not in _NOT_ARITHMETIC:
                adjoints = _variables(found[2], "adj")
                text = _with_a_check(
                    text, len(checked), _variables(found[2], "var"), adjoints, adjoints
                )
                own = next((int(x[2]) for x in marks[place:] if x and x[1]), line)
                checked.append(_Checked(found[1], Site(file, own), is_adjoint=True))
        yield text


def _variables(arguments: str, kind: str) -> list[str]:
    return re.findall(rf"(?<![\w*&.>]){kind}_\w+(?=\s*(?:,|$|}}))", arguments)


def _with_a_check(
    text: str, k: int, operands: list[str], others: list[str], results: list[str]
) -> str:
    before, after = ", ".join([*operands, *others]), ", ".join(results)
    healing = " ".join(f"gh::heal({name});" for name in results)
    noted = ", ".join([str(k), *operands])
    return (
        f"{{ bool gh_was = gh::finite({before}); {text.strip()} "
        f"if (gh_was && !gh::finite({after}) && gh::note({noted})) {{ {healing} }} }}"
    )


def _statement(own: _Checked, row: np.ndarray) -> Statement:
    name, pairs = _NAMES.get(own.name, own.name), row[_NUMBERS:].reshape(-1, 2)[: int(row[_COUNT])]
    operands = {int(place): pairs[pairs[:, 0] == place, 1] for place in np.unique(pairs[:, 0])}
    written = _as_written(name, own.site)
    # An adjoint may be given the result too, after the operands.
    names = written or (["x", "y"] if name in _OPERATORS else ["x"])
    inputs = {text: operands[k].squeeze() for k, text in enumerate(names) if k in operands}
    return Statement(name, own.site, inputs, own.is_adjoint)


def _as_written(name: str, site: Site) -> list[str]:
    """The operands, if the line has only one use of the builtin."""
    uses: list[list[ast.expr]] = []
    for node in ast.walk(tree_of(site.file)):
        if getattr(node, "lineno", 0) == site.line:
            if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name:
                uses.append(node.args)
            elif isinstance(node, ast.BinOp) and type(node.op) is _OPERATORS.get(name):
                uses.append([node.left, node.right])
    return [*map(ast.unparse, uses[0])] if len(uses) == 1 else []
