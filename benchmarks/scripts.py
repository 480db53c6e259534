"""The scripts of `training` and `further_training`, with their guilty lines marked."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Script(NamedTuple):
    path: Path
    line: int | None  # None if it is sound
    op: str | None

    @property
    def backend(self) -> str:
        return self.path.stem.partition("_")[0]


def scripts(folder: str = "training") -> list[Script]:
    found = []
    for path in sorted(Path(__file__).with_name(folder).glob("*.py")):
        marks = (re.search(r"# guilty: (\w+)", text) for text in path.read_text().splitlines())
        guilty = [(line, mark[1]) for line, mark in enumerate(marks, 1) if mark]
        found.append(Script(path, *(guilty[0] if guilty else (None, None))))
    return found


def python(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


class Watched(NamedTuple):
    status: int
    diagnosis: dict[str, Any]
    printed: str  # by the script, and by `watch` beside it

    def lines(self) -> list[int] | None:
        """That it names in the script. None if it lets the run pass."""
        if not self.status:
            return None
        culprit = self.diagnosis["culprit"]
        if not culprit or culprit["op"] == "unknown":
            return []
        caller = self.diagnosis["called_from"]
        return [int(caller.rpartition(":")[2]) if caller else culprit["line"]]


def watch(path: Path) -> Watched:
    done = python("-m", "gradharness", "watch", "--json", path)
    return Watched(done.returncode, json.loads(done.stdout or '{"culprit": null}'), done.stderr)


def mended(script: Script, edits: Sequence[dict[str, Any]]) -> str | None:
    """The script as a user would edit it. None if the mend leaves that to the reader."""
    lines = script.path.read_text().splitlines(keepends=True)
    if not edits or any(Path(edit["file"]).name != script.path.name for edit in edits):
        return None
    for edit in edits:
        lines[edit["line"] - 1] = lines[edit["line"] - 1].replace(edit["old"], edit["new"])
    return f"from gradharness.safe import {script.backend} as safe\n" + "".join(lines)
