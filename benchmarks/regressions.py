"""Whether the default `tox` fails once a regression is planted in torch."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import ROOT, Row
from benchmarks.planted import CONTROLS, REGRESSIONS, Planted

# Python runs this in each process before anything else.
_PLANTING = """\
import os
if os.environ.get("GRADHARNESS_WORKER"):
    from benchmarks.planted import CONTROLS, REGRESSIONS
    (CONTROLS | REGRESSIONS)[{name!r}].plant()
"""


def _arguments_of_tox() -> list[str]:
    show = [sys.executable, "-m", "tox", "config", "-qq", "-e", "torch", "-k", "commands"]
    text = subprocess.run(show, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return shlex.split(text.partition("gradharness")[2])


def _fails(arguments: list[str], name: str, planted: Planted) -> bool:
    """Narrowed to the op's native cells, so that nothing else can fail it."""
    with TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(_PLANTING.format(name=name))
        own = ["--op", planted.op, "--impl", "native", "--out", folder]
        status = subprocess.run(
            [sys.executable, "-m", "gradharness", *arguments, *own],
            cwd=ROOT / "reports",
            env=os.environ | {"PYTHONPATH": os.pathsep.join([folder, str(ROOT)])},
            stdout=subprocess.DEVNULL,
        ).returncode
    if status not in (0, 1):
        raise RuntimeError(f"{name}: the run exited with {status}")
    return status == 1


def measure() -> Iterator[Row]:
    arguments = _arguments_of_tox()
    missed = [name for name, each in REGRESSIONS.items() if not _fails(arguments, name, each)]
    alarms = [name for name, each in CONTROLS.items() if _fails(arguments, name, each)]
    result = f"{len(REGRESSIONS) - len(missed)} of {len(REGRESSIONS)} caught, "
    result += f"{len(alarms)} of {len(CONTROLS)} false alarms"
    yield Row(
        "Regressions planted in torch, by the default `tox`",
        "; ".join([result, *(f"misjudged: {name}" for name in missed + alarms)]),
        "all, and none",
        not missed and not alarms,
    )
