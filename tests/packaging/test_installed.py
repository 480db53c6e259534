"""Installed outside the checkout, in an environment that holds only the declared dependencies."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
RUN = ["run", "--op", "abs", "--dtype", "float32", "--mode", "reverse", "--device", "cpu", "--json"]


def execute(*command, cwd, status=0):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "PYTEST_"))}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Environment:
    """A virtual environment that links packages of this one, so that nothing is downloaded."""

    def __init__(self, path):
        self.path = path
        venv.create(path, symlinks=True)
        (self.site,) = path.glob("lib/python*/site-packages")
        self.linked = set()
        self.link(*PROJECT["project"]["dependencies"])

    def link(self, *requirements):
        for requirement in map(Requirement, requirements):
            needed = not requirement.marker or requirement.marker.evaluate({"extra": ""})
            if needed and (package := distribution(requirement.name)).name not in self.linked:
                self.linked.add(package.name)
                for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                    if not (self.site / top).exists():
                        (self.site / top).symlink_to(package.locate_file(top))
                self.link(*package.requires or ())

    def install(self, source):
        pip = (sys.executable, "-m", "pip", "--python", self.path / "bin" / "python")
        offline = ("--no-index", "--no-build-isolation", "--no-compile")
        execute(*pip, "install", *offline, source, cwd=self.path)

    def run(self, program, *arguments, status=0):
        return execute(self.path / "bin" / program, *arguments, cwd=self.path, status=status)


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    for part in ("gradharness", "specs"):
        shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
    for file in filter(Path.is_file, ROOT.glob("[!.]*")):
        shutil.copy(file, copy)
    return copy


def levels(done):
    return {cell["impl"]: cell["level"] for cell in json.loads(done.stdout)["cells"]}


@pytest.mark.slow
def test_from_a_wheel_with_no_framework_and_then_with_one(checkout, tmp_path):
    execute(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=checkout)
    shutil.rmtree(checkout)
    user = Environment(tmp_path / "user")
    user.install(next(tmp_path.glob("*.whl")))

    assert "sinc" in user.run("gradharness", "specs", "list").stdout
    truth = json.loads(user.run("gradharness", "explain", "sqrt", "4", "--json").stdout)
    assert (float(truth["value"]), float(truth["gradient"]["x"])) == (2, 0.25)
    assert truth["observed"] == []
    (refusal,) = user.run("gradharness", "run", status=2).stderr.splitlines()
    assert "no framework is installed: pip install" in refusal

    user.link("torch")
    assert levels(user.run("gradharness", *RUN, "--out", "out"))["safe"] == "strict"
    user.run("gradharness", "report", "out/results.json", "--out", "site")
    assert "abs" in (user.path / "site" / "index.html").read_text(encoding="utf-8")

    user.link("pytest")
    assert "--gradharness-baseline" in user.run("python", "-m", "pytest", "--help").stdout


@pytest.mark.slow
def test_from_a_git_url(checkout, tmp_path):
    git = ("git", "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        execute(*git, *step, cwd=checkout)
    user = Environment(tmp_path / "user")
    user.link(*PROJECT["build-system"]["requires"], "torch")
    user.install(f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    assert levels(user.run("gradharness", *RUN, "--impl", "native"))["native"] == "strict"
