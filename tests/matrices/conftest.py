import importlib.util
import subprocess
import sys

import pytest


@pytest.fixture
def spec(tmp_path):
    """Writes a bare spec, and gives its path."""

    def write(value, *args, more=""):
        path = tmp_path / "mine.toml"
        path.write_text(f'name = "mine"\nargs = {list(args)}\nvalue = "{value}"\n{more}')
        return path

    return write


@pytest.fixture
def written(tmp_path):
    """The function `f` of a user's file, since Warp reads a function's source."""

    def load(backend, source):
        pytest.importorskip(backend)
        imports = {"torch": "torch as xp", "jax": "jax.numpy as xp", "warp": "warp as xp"}
        name = f"mine_{abs(hash((backend, source, tmp_path)))}"
        decorator = "@xp.func\n" if backend == "warp" else ""
        path = tmp_path / f"{name}.py"
        path.write_text(f"from typing import Any\nimport {imports[backend]}\n{decorator}{source}\n")
        found = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = module = importlib.util.module_from_spec(found)
        found.loader.exec_module(module)
        return module.f

    return load


@pytest.fixture
def assert_reproduces(tmp_path):
    def check(finding):
        (script := tmp_path / "reproducer.py").write_text(finding.reproducer)
        done = subprocess.run([sys.executable, script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        got = finding.got if isinstance(finding.got, list) else [finding.got]
        assert [repr(float(x)) for x in done.stdout.splitlines()[-1].split()] == got

    return check
