"""Timing a function or a command, and the row that reports it."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        met = "" if self.met is None else "yes" if self.met else "**no**"
        return f"| {self.measure} | {self.result} | {self.target} | {met} |"


@dataclass
class Cost:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    megabytes: float = 0.0  # the peak of all processes together
    largest_megabytes: float = 0.0  # the peak of any one
    status: int = 0


def interleaved(functions: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Each one's median seconds. They take turns, so that drift in the machine hits all alike."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(repeats + 1):
        for own, function in zip(times, functions, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def cost_of(command: Sequence[object], env: Mapping[str, str], cwd: Path = ROOT) -> Cost:
    """Of a command and all that it starts. Status 1, a verdict, is no failure here."""
    cost, cpu, finished = Cost(), {}, threading.Event()
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), cwd=cwd, env={**os.environ, **env}, stdout=subprocess.DEVNULL
    )

    def sample() -> None:
        while not finished.wait(0.1):
            sizes = [0.0]
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                for member in (parent, *parent.children(recursive=True)):
                    sizes.append(member.memory_info().rss / 1e6)
                    cpu[member.pid] = sum(member.cpu_times()[:2])
            cost.megabytes = max(cost.megabytes, sum(sizes))
            cost.largest_megabytes = max(cost.largest_megabytes, *sizes)

    (sampler := threading.Thread(target=sample)).start()
    cost.status = process.wait()
    cost.seconds = time.perf_counter() - start
    finished.set()
    sampler.join()
    if cost.status not in (0, 1):
        raise RuntimeError(f"{command} exited with {cost.status}")
    cost.cpu_seconds = sum(cpu.values())
    return cost


def gradharness(*arguments: object) -> list[object]:
    return [sys.executable, "-m", "gradharness", *arguments]


@contextmanager
def empty_cache() -> Iterator[tuple[Path, dict[str, str]]]:
    """A scratch folder, and the environment that makes gradharness start cold in it."""
    with TemporaryDirectory() as folder:
        yield Path(folder), {"GRADHARNESS_CACHE": f"{folder}/cache"}
