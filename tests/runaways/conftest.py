import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def env(tmp_path):
    """Of a user who has the example backend, which imports at once, and an empty cache."""
    info = tmp_path / "site" / "example-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: example\n")
    (info / "entry_points.txt").write_text(
        "[gradharness.backends]\nautograd = gradharness_autograd:AutogradBackend\n"
    )
    path = [info.parent, ROOT, ROOT / "examples" / "autograd_backend"]
    return {name: x for name, x in os.environ.items() if not name.startswith("PYTEST_")} | {
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "GRADHARNESS_CACHE": str(tmp_path / "cache"),
    }


@pytest.fixture
def python(tmp_path, env):
    def run(line, status=0):
        command = [sys.executable, *line.split()]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def write(tmp_path):
    def to(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return to
