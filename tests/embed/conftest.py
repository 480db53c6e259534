"""A user's folder, in which commands run as they would in a terminal."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "autograd_backend"


class Folder:
    def __init__(self, path):
        self.path = path
        self.site = path / "site"
        self.site.mkdir()
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        self.env = inherited | {
            "PYTHONPATH": os.pathsep.join(map(str, [self.site, ROOT])),
            "PYTEST_PLUGINS": "gradharness.pytest_plugin",
        }

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def read(self, name):
        return (self.path / name).read_text()

    def register(self, backend, target):
        """What pip would leave of a package with this entry point, without the wait."""
        self.write(f"site/{backend}_backend-1.dist-info/METADATA", f"Name: {backend}-backend\n")
        entry_points = f"[gradharness.backends]\n{backend} = {target}\n"
        self.write(f"site/{backend}_backend-1.dist-info/entry_points.txt", entry_points)
        self.env["PYTHONPATH"] += f"{os.pathsep}{EXAMPLE}"

    def run(self, command, status=0):
        program, *words = shlex.split(command)
        start = [sys.executable] if program == "python" else [sys.executable, "-m", program]
        done = subprocess.run(
            start + words, cwd=self.path, env=self.env, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def results(self, command, status=0):
        return json.loads(self.run(f"{command} --json", status).stdout)

    def reproduce(self, finding, without_harness=True):
        """The numbers that a finding's reproducer prints, and those that the finding claims."""
        ban = "import sys; sys.modules['gradharness'] = None\n" * without_harness
        self.write("reproducer.py", ban + finding["reproducer"])
        printed = self.run("python reproducer.py").stdout.split()
        claimed = [finding["got"]] if isinstance(finding["got"], str) else finding["got"]
        return [repr(float(x)) for x in printed], [repr(float(x)) for x in claimed]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    return lambda: Folder(tmp_path_factory.mktemp("user"))


@pytest.fixture
def autograd_user(folder):
    """autograd imports at once, so it stands in wherever the framework does not matter."""
    folder.register("autograd", "gradharness_autograd:AutogradBackend")
    return folder
