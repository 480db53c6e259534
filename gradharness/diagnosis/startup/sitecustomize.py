"""Python imports this as it starts, since `watch` has put this folder first on its path."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _load(name: str, path: list[str]) -> None:
    if (spec := PathFinder.find_spec(name, path)) and spec.loader:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    _load("sitecustomize", sys.path)  # the installation's own, which this one hides
    try:
        # The very package that watches, which may be a bare checkout.
        _load("gradharness", [os.path.abspath(os.path.join(folder, "..", "..", ".."))])
        from gradharness.diagnosis.processes import join_the_run

        join_the_run()
    except Exception as error:
        print(f"gradharness: cannot watch {sys.executable}: {error}", file=sys.stderr)


if __name__ == "sitecustomize":
    _start()
