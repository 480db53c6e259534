"""Scripts whose guilty line is marked, as in `y = x.sqrt()  # guilty: sqrt`."""

import json
import re
import runpy
from textwrap import dedent

import gradharness

IMPORTS = {
    "torch": "import torch\nimport torch.nn.functional as F\n"
    "from torch import nn\ntorch.manual_seed(0)\n",
    "jax": "import jax\nimport jax.numpy as jnp\nimport optax\n",
    "warp": "import numpy as np\nimport warp as wp\n",
}


def source_of(backend, *parts):
    return IMPORTS[backend] + "\n".join(map(dedent, parts))


def marked(source):
    """The op and the line."""
    marks = (re.search(r"# guilty: ([\w.]+)", text) for text in source.splitlines())
    ((op, line),) = [(mark[1], line) for line, mark in enumerate(marks, 1) if mark]
    return op, line


class Script:
    def __init__(self, folder, backend):
        self._folder, self._backend = folder, backend

    def write(self, *parts):
        self.path = self._folder / f"train{len(list(self._folder.iterdir()))}.py"
        self.path.write_text(source_of(self._backend, *parts))
        return str(self.path)

    def run(self, *parts, stop="first"):
        """Its variables."""
        with gradharness.watch(stop):
            return runpy.run_path(self.write(*parts))

    def diagnosis(self, *parts, stop="first"):
        try:
            self.run(*parts, stop=stop)
        except gradharness.NonFiniteGradient as error:
            return error.diagnosis
        raise AssertionError("the run passed")

    def blamed(self, *parts, stop="first"):
        found = self.diagnosis(*parts, stop=stop)
        culprit, expected = found.culprit, (*marked(self.path.read_text()), str(self.path))
        assert (culprit.op, culprit.line, culprit.file) == expected, str(found)
        return found


def blamed_by_the_command(folder, source, command, file="train.py"):
    """The JSON, and what the run printed."""
    folder.write(file, source)
    done = folder.run(f"gradharness watch --json {command}", 1)
    found = json.loads(done.stdout)
    culprit = found["culprit"]
    assert culprit, done.stderr
    assert (culprit["op"], culprit["line"], culprit["file"]) == (*marked(source), file), found
    return found, done.stderr
