"""Running reproducers in spawned processes."""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from gradharness.backends.running import SHARING_A_GPU
from gradharness.run.lifeline import spawn_tied

_RUNNER = Path(__file__).with_name("run_scripts.py")
_LONGEST_TIMEOUT = 86_400.0


@dataclass(frozen=True)
class Script:
    text: str
    claimed: Sequence[float]  # what it should print
    module: str  # scripts of one kernel share a name, by which Warp finds it compiled
    rtol: float = 0.0  # for a number that was found by another call than the script's


def rerun(scripts: Sequence[Script], timeout: float) -> Iterator[str | None]:
    """For each script in turn: None if it prints what is claimed, else what happened."""
    done = 0
    while done < len(scripts):
        with closing(_in_one_process(scripts[done:], timeout)) as faults:
            for position, fault in enumerate(faults):
                # An earlier script may have left something behind, so a fresh process decides.
                if fault and position:
                    break
                done += 1
                yield fault


def _in_one_process(scripts: Sequence[Script], timeout: float) -> Generator[str | None, None, None]:
    with tempfile.TemporaryDirectory(prefix="gradharness-") as folder:
        paths = [Path(folder, f"reproducer_{index}.py") for index in range(len(scripts))]
        for path, script in zip(paths, scripts, strict=True):
            path.write_text(script.text, encoding="utf-8", errors="replace")
        listing = Path(folder, "scripts.json")
        entries = [[str(path), script.module] for path, script in zip(paths, scripts, strict=True)]
        listing.write_text(json.dumps(entries), encoding="utf-8")
        # -P keeps the runner's folder off the path.
        command = [sys.executable, "-P", _RUNNER, listing, str(min(timeout, _LONGEST_TIMEOUT))]
        process, lifeline = spawn_tied(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"OMP_NUM_THREADS": "1"} | SHARING_A_GPU | dict(os.environ),
        )
        with lifeline, process:
            assert process.stdout
            try:
                for script in scripts:
                    if not (line := process.stdout.readline()):
                        yield f"its reproducer crashed, or took more than {timeout:g} s"
                        return
                    printed, error = json.loads(line)
                    yield f"its reproducer raised {error}" if error else _mismatch(printed, script)
            finally:
                process.kill()


def _mismatch(printed: str, script: Script) -> str | None:
    words = (printed.strip().splitlines() or [""])[-1].split()
    try:
        pairs = zip(map(float, words), script.claimed, strict=True)
        if all(
            math.isclose(a, b, rel_tol=script.rtol) or (math.isnan(a) and math.isnan(b))
            for a, b in list(pairs)
        ):
            return None
    except ValueError:
        pass
    return f"its reproducer printed {' '.join(words)[:200] or 'nothing'}"
