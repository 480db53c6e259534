"""Code that gives a callable of this process again in another, for reproducers."""

import ast
import base64
import inspect
import linecache
import pickletools
import re
import sys
import textwrap
from contextlib import ExitStack, suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from gradharness import plugins
from gradharness.paths import from_project, published

BY_PATH = "checked"  # the name of a module that was loaded from its file
_UNFRAMED = 3  # the last protocol of pickle in which a string may change its length
_MOST_IN_A_LITERAL = 1024
_PLAIN_ARRAYS = ("ndarray", "Tensor", "ArrayImpl")


class _Unquotable(Exception):
    pass


def quote(thing: Any, name: str = "checked") -> tuple[str, str]:
    """An expression for a function or its held arguments, and the statements that it needs."""
    for imports_caller, pickles in ((False, False), (True, False), (False, True), (True, True)):
        with suppress(_Unquotable, RecursionError):
            lines = _Script(imports_caller, pickles).define(name, thing)
            # A scope of its own keeps the user's names apart from those of the reproducer.
            body = textwrap.indent("\n".join([*lines, f"return {name}"]), "    ")
            return "load()", f"def load():\n{body}\n"
    return name, f"{name} = ...  # it has no importable name: paste it here"


class _Script:
    def __init__(self, imports_caller: bool, pickles: bool) -> None:
        """Importing the file that calls the harness is a last resort: it may run the check."""
        self._imports_caller, self._pickles = imports_caller, pickles
        self._bound: dict[str, Any] = {}

    def define(self, name: str, thing: Any) -> list[str]:
        """Statements after which the name is the thing."""
        if name in self._bound:
            if self._bound[name] is not thing:
                raise _Unquotable
            return []
        self._bound[name] = thing
        if isinstance(thing, ModuleType):
            return import_lines(thing, name)
        if _is_literal(thing):
            return [f"{name} = {thing!r}"]
        if lines := _array_lines(name, thing):
            return lines
        if type(thing) in (tuple, list):
            parts = {f"_{name}_{k}": part for k, part in enumerate(thing)}
            lines = [line for each in parts.items() for line in self.define(*each)]
            return [*lines, f"{name} = {type(thing).__name__}([{', '.join(parts)}])"]
        if (place := _find(thing)) and (self._imports_caller or not _is_caller(place[0])):
            return [*import_lines(place[0], "_module"), f"{name} = _module.{place[1]}"]
        if inspect.ismethod(thing):
            lines = self.define(f"_{name}", thing.__self__)
            return [*lines, f"{name} = _{name}.{thing.__name__}"]
        if isinstance(thing, partial) and _is_literal((thing.args, thing.keywords)):
            call = f"functools.partial(_{name}, *{thing.args}, **{thing.keywords})"
            return ["import functools", *self.define(f"_{name}", thing.func), f"{name} = {call}"]
        if isinstance(thing, FunctionType):
            bound = dict(self._bound)
            with suppress(_Unquotable):
                return self._copy(name, thing)
            self._bound = bound
        if not self._pickles:
            raise _Unquotable
        return _pickle_lines(name, thing)

    def _copy(self, name: str, function: FunctionType) -> list[str]:
        node = _syntax_of(function)
        if not _is_literal((function.__defaults__, function.__kwdefaults__)):
            raise _Unquotable
        # Defaults and annotations were evaluated in a scope that is gone.
        node.args.defaults = [_literal(value) for value in function.__defaults__ or ()]
        node.args.kw_defaults = [
            default and _literal((function.__kwdefaults__ or {})[arg.arg])
            for arg, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        ]
        for part in ast.walk(node):
            if isinstance(part, ast.arg):
                part.annotation = None
        scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        free = sorted((used & scope.keys()) - set(function.__code__.co_varnames))
        lines = [line for each in free for line in self.define(each, scope[each])]
        if isinstance(node, ast.Lambda):
            return [*lines, f"{name} = {ast.unparse(node)}"]
        node.name, node.returns = name, None
        return [*lines, ast.unparse(node)]


def _array_lines(name: str, thing: Any) -> list[str]:
    """For a plain array of numpy or of a framework."""
    kind, dtype = type(thing), str(getattr(thing, "dtype", ""))
    is_plain = re.fullmatch(r"(\w+\.)?(bool|u?int\d+|float\d+)", dtype)
    owner = plugins.owner_of(kind.__module__)
    maker = plugins.named(owner).array_maker if owner else ""
    maker = "numpy.array" if kind.__module__ == "numpy" else maker
    if not (maker and is_plain and kind.__name__ in _PLAIN_ARRAYS):
        return []
    # A literal has no strides, and a long one is slow to write and to read.
    if (
        np.prod(thing.shape) > _MOST_IN_A_LITERAL
        or not getattr(thing, "is_contiguous", lambda: True)()
    ):
        return []
    module = maker.rpartition(".")[0]
    numbers = re.sub(r"-?inf|nan", r'float("\g<0>")', repr(thing.tolist()))
    array = f"{maker}({numbers}, dtype={dtype if '.' in dtype else repr(dtype)})"
    return [f"import {module}", f"{name} = {array}"] if 0 not in thing.shape else []


def _pickle_lines(name: str, thing: Any) -> list[str]:
    """For what has no source, such as a module with its weights."""
    home = sys.modules.get(getattr(thing, "__module__", None) or "")
    try:
        import cloudpickle  # late: a bare checkout may lack it (docs/gpu.md)

        # The caller's own classes go along, since importing it may run the check.
        copied = [home] if home and _is_caller(home) and home.__name__ != "__main__" else []
        with ExitStack() as stack:
            for module in copied:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            text = base64.b64encode(
                _with_published_paths(cloudpickle.dumps(thing, _UNFRAMED))
            ).decode()
    except Exception:
        raise _Unquotable from None
    imports = import_lines(home, "_module") if home and not _is_caller(home) else []
    return [*imports, "import base64, pickle", f"{name} = pickle.loads(base64.b64decode({text!r}))"]


def _with_published_paths(pickled: bytes) -> bytes:
    """Code that is pickled by value names its source file."""
    parts, start = [], 0
    for opcode, text, position in pickletools.genops(pickled):
        if opcode.name == "BINUNICODE" and str(text).endswith(".py") and position is not None:
            old, new = (x.encode(errors="surrogatepass") for x in (str(text), published(str(text))))
            parts += [pickled[start : position + 1], len(new).to_bytes(4, "little"), new]
            start = position + 5 + len(old)
    return b"".join([*parts, pickled[start:]])


def _syntax_of(function: FunctionType) -> ast.Lambda | ast.FunctionDef:
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        raise _Unquotable from None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda | ast.FunctionDef)
        and (node.lineno, getattr(node, "name", "<lambda>")) == (code.co_firstlineno, code.co_name)
    ]
    if len(found) != 1:  # no source, a decorator, or two lambdas on a line
        raise _Unquotable
    return found[0]


def _find(thing: Any) -> tuple[ModuleType, str] | None:
    """A module and a dotted name in it that give this very object."""
    owners = (thing, getattr(thing, "func", None), getattr(thing, "__objclass__", None))
    for owner in owners:
        module = sys.modules.get(getattr(owner, "__module__", None) or "")
        if module is None:
            continue
        for path in (str(getattr(thing, "__qualname__", "")), *vars(module)):
            with suppress(AttributeError):
                if attrgetter(path)(module) is thing:
                    return module, path
    return None


def _is_caller(module: ModuleType) -> bool:
    return not vars(module).keys().isdisjoint({"gradharness", "assert_conforms"}) or (
        module.__name__ == "__main__"
    )


def package_root(file: Path) -> Path:
    """The folder from which a file's package, if it has one, is imported."""
    folders = (
        f for f in file.parents if not (f.name.isidentifier() and (f / "__init__.py").is_file())
    )
    return next(folders)


def import_lines(module: ModuleType, name: str) -> list[str]:
    has_name = (
        module.__name__ not in ("__main__", BY_PATH)
        and module.__name__.replace(".", "_").isidentifier()
    )
    line = f"import {module.__name__}" + f" as {name}" * (name != module.__name__)
    if not getattr(module, "__file__", None):
        if not has_name:
            raise _Unquotable
        return [line]
    file = Path(str(module.__file__)).absolute()
    if not has_name:
        folders = dict.fromkeys(map(path_in_script, (file.parent, package_root(file))))
        return [
            "import importlib.util",
            "import os",
            "import sys",
            f"sys.path[:0] = [{', '.join(folders)}]",
            f"found = importlib.util.spec_from_file_location({BY_PATH!r}, {path_in_script(file)})",
            f"{name} = sys.modules[{BY_PATH!r}] = importlib.util.module_from_spec(found)",
            f"found.loader.exec_module({name})",
        ]
    if any(file.is_relative_to(prefix) for prefix in (sys.prefix, sys.base_prefix)):
        return [line]
    depth = module.__name__.count(".") + (file.stem == "__init__")
    root = file.parents[min(depth, len(file.parents) - 1)]
    return ["import os", "import sys", f"sys.path.insert(0, {path_in_script(root)})", line]


def path_in_script(path: Path) -> str:
    """For a script that is run where the check was."""
    text = from_project(path)
    return f"os.path.{'expanduser' if text.startswith('~') else 'abspath'}({text!r})"


def _is_literal(thing: Any) -> bool:
    if type(thing) in (tuple, list):
        return all(map(_is_literal, thing))
    if type(thing) is dict:
        return _is_literal(list(thing.items()))
    if type(thing) is float:
        return thing - thing == 0  # an infinity or a NaN has no literal
    return thing is None or type(thing) in (bool, int, str)


def _literal(value: Any) -> ast.expr:
    return ast.parse(repr(value), mode="eval").body
