import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def command():
    pytest.importorskip("torch")

    def call(*arguments, before="", **settings):
        script = f"{before}\nfrom gradharness.cli import main; main()"
        line = [sys.executable, "-c", script, *map(str, arguments)]
        return subprocess.run(line, cwd=ROOT, capture_output=True, encoding="utf-8", **settings)

    return call


@pytest.fixture(scope="session")
def cells_in():
    def read(*folders):
        files = (json.loads((folder / "results.json").read_text()) for folder in folders)
        cells = [cell for file in files for cell in file["cells"]]
        return sorted(cells, key=lambda cell: list(map(str, cell.values()))[:7])

    return read
