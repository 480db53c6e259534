"""The time and the memory of a check at real size, against the function's own step.

`python -m benchmarks.scaling NAME SCALE WHAT` measures one thing in a process of its own.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from benchmarks.measuring import ROOT, Row
from benchmarks.pairs import Twin

_COLUMNS = 20  # of dense gradcheck, from which the rest is reckoned


def workloads(scale: int) -> dict[str, Callable[[], Twin]]:
    """At a scale of 1, each argument has about 100,000 numbers."""
    import torch
    from torch import nn

    from benchmarks.pairs.of_torch import (
        Weighted,
        labels,
        randn,
        rms_norm,
        rms_norm_gradients,
        with_rule,
    )

    rows = 200 * scale
    return {
        "RMS norm": lambda: Twin(
            Weighted(with_rule(rms_norm, rms_norm_gradients), randn(512)), (randn(rows, 512),)
        ),
        "cross entropy": lambda: Twin(nn.CrossEntropyLoss(), (randn(rows, 512), labels(rows, 512))),
        "encoder layer": lambda: Twin(
            nn.TransformerEncoderLayer(256, 4, 512, batch_first=True), (randn(3 * scale, 128, 256),)
        ),
        "softmax of 40": lambda: Twin(lambda x: torch.softmax(x, 0), (randn(40),)),
    }


def step_of(twin: Twin) -> Callable[[], None]:
    import torch

    args = [x.requires_grad_(x.is_floating_point()) for x in twin.like]
    weights = twin.function.parameters() if isinstance(twin.function, torch.nn.Module) else ()
    moving = [x for x in (*args, *weights) if x.requires_grad]

    def step() -> None:
        result = twin.function(*args)
        torch.autograd.grad(result, moving, torch.ones_like(result))

    return step


def seconds_of(function: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        function()
    return (time.process_time() - start) / repeats


def dense_gradcheck_seconds(twin: Twin) -> float:
    """It calls forward twice for each input number, and backward twice for each result number."""
    import torch

    function = twin.function.double()
    args = [x.double().requires_grad_() if x.is_floating_point() else x for x in twin.like]
    result = function(*args)
    seed = torch.zeros_like(result)
    forward = seconds_of(lambda: function(*args), _COLUMNS)
    backward = seconds_of(lambda: torch.autograd.grad(result, args[0], seed, True), _COLUMNS)
    return float(2 * forward * args[0].numel() + 2 * backward * result.numel())


def measure_here(name: str, scale: int, what: str) -> dict[str, float]:
    import torch

    import gradharness

    torch.set_num_threads(1)
    torch.manual_seed(0)
    gradharness.check(torch.nn.Softplus(), like=(torch.randn(20, 20),))  # imports are not counted
    before = psutil.Process().memory_info().rss
    twin = workloads(scale)[name]()
    if what == "check":
        found = {
            "seconds": seconds_of(
                lambda: gradharness.assert_conforms(twin.function, like=twin.like)
            )
        }
    else:
        (step := step_of(twin))()
        found = {"seconds": seconds_of(step, 3)}
    found["bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    return found | ({"dense": dense_gradcheck_seconds(twin)} if what == "dense" else {})


def _measured(name: str, scale: int, what: str) -> Any:
    command = [sys.executable, "-m", "benchmarks.scaling", name, str(scale), what]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def measure() -> Iterator[Row]:
    seconds = _measured("softmax of 40", 1, "check")["seconds"]
    yield Row("softmax of 40 numbers", f"{seconds:.1f} CPU-s", "≤ 10", seconds <= 10)
    for name, scale in (("RMS norm", 10), ("cross entropy", 10), ("encoder layer", 1)):
        first, dense = _measured(name, 1, "check"), _measured(name, 1, "dense")
        ratio = dense["dense"] / first["seconds"]
        result = f"{first['seconds']:.1f} CPU-s; {ratio:,.0f}× faster than dense `gradcheck`"
        yield Row(f"{name}, 100,000 numbers", result, "≥ 1,000×", ratio >= 1000)
        small = _measured(name, scale, "check") if scale > 1 else first
        large, step = (_measured(name, 10 * scale, what) for what in ("check", "step"))
        steps, growth = large["seconds"] / step["seconds"], large["seconds"] / small["seconds"]
        yield Row(
            f"The same, {scale} million numbers",
            f"{large['seconds']:.1f} CPU-s, or {steps:.0f} steps",
            "≤ 10 CPU-s or 200 steps",
            large["seconds"] <= 10 or steps <= 200,
        )
        yield Row("Its time, against a tenth of the size", f"{growth:.1f}×", "≤ 10×", growth <= 10)
        memory = large["bytes"] / step["bytes"]
        yield Row("Its peak memory, against a step's", f"{memory:.1f}×", "≤ 6×", memory <= 6)


if __name__ == "__main__":
    print(json.dumps(measure_here(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
