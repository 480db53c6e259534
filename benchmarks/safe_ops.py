"""What safety costs: value and gradient of each safe op against the native one."""

import math
import os
import statistics
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch
import warp as wp

from benchmarks import steps
from benchmarks.measuring import Row, interleaved
from benchmarks.torch_memory import peak_bytes
from gradharness.backends import registry
from gradharness.backends.base import Call, NotRun
from gradharness.exact.arithmetic.exact import exact_point
from gradharness.exact.program.locate import edges_at
from gradharness.exact.program.model import Program
from gradharness.exact.spaces.vector import Complex
from gradharness.exact.spec.catalogue import Catalogue
from gradharness.exact.spec.model import Spec
from gradharness.exact.spec.variants import one_program

_LARGE, _SMALL = 2**20, 64  # numbers in the first argument
_REPEATS = 9
# Inductor takes seconds for each graph, so it gets every fourth op.
_COMPILED_STRIDE = 4

Ratio = Callable[[Call, Call], float]


def _inputs(program: Program, numbers: int) -> dict[str, np.ndarray]:
    """Normal numbers inside the domain, in random order: mixed branches cost the most."""
    draw = np.random.default_rng(0)
    drawn = program.args.project(draw.normal(size=(512, program.n))).astype(np.float32)
    inside = drawn[[edges_at(program, exact_point(p.tolist())) is not None for p in drawn]]
    count = math.ceil(numbers / next(iter(program.args.spaces.values())).size)
    points = inside[draw.integers(len(inside), size=count)]
    return {name: np.ascontiguousarray(x) for name, x in program.args.split(points).items()}


def _pairs(backend_name: str, numbers: int) -> Iterator[tuple[Spec, Call, Call]]:
    """The safe and the native call of each op that has both."""
    backend, catalogue = registry.load(backend_name), Catalogue()
    offered = {(each.op, each.name): each for each in backend.implementations()}
    for spec in map(catalogue.get, sorted(catalogue.names())):
        pair = [offered.get((spec.name, name)) for name in ("safe", "native")]
        if None in pair:
            continue
        params = {**spec.params[0], **(pair[1].params or {})}
        program = one_program(spec, params, 3 if 3 in spec.lengths else spec.lengths[0])
        if form := "complex" if spec.args[0].kind is Complex else spec.factors:
            pair = [backend.adapted(each, form) for each in pair]
        args = _inputs(program, numbers)
        call = Call(pair[0], "reverse", "float32", args, params, program.result.shape)
        yield spec, call, replace(call, implementation=pair[1])


def _time(build: steps.Builder, repeats: int = _REPEATS) -> Ratio:
    def ratio(safe: Call, native: Call) -> float:
        torch.compiler.reset()
        theirs = build(native)
        theirs()
        seconds = interleaved([build(safe), theirs], repeats)
        return seconds[0] / seconds[1]

    return ratio


def _memory(safe: Call, native: Call) -> float:
    ours, theirs = (peak_bytes(steps.eager_torch(call)) for call in (safe, native))
    return ours / theirs


def _family(spec: Spec) -> str:
    if any(len(arg.axes) > 1 for arg in spec.args):
        return "matrix"
    return "vector or complex" if any(arg.axes for arg in spec.args) else "scalar"


def _rows(
    title: str, ratios: Mapping[Spec, float], targets: tuple[float, float] | None
) -> Iterator[Row]:
    by_family: dict[str, list[float]] = {}
    for spec, ratio in ratios.items():
        by_family.setdefault(_family(spec), []).append(ratio)
    families = ", ".join(f"{name} {statistics.median(x):.2f}×" for name, x in by_family.items())
    ranked = sorted(ratios, key=ratios.__getitem__, reverse=True)
    median = statistics.median(ratios.values())
    title, result = f"{title}, {len(ratios)} ops", f"median {median:.2f}× ({families})"
    if targets is None:
        yield Row(title, f"{result}; worst {ratios[ranked[0]]:.1f}× (`{ranked[0].name}`)")
        return
    yield Row(title, result, f"≤ {targets[0]:g}×", median <= targets[0])
    missing = [f"`{spec.name}` {ratios[spec]:.1f}×" for spec in ranked if ratios[spec] > targets[1]]
    yield Row(
        "Those past the limit", ", ".join(missing) or "none", f"≤ {targets[1]:g}×", not missing
    )


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    # With a pool of two threads, a large batch in JAX can wait for itself forever.
    os.environ.setdefault("PJRT_NPROC", "8")
    wp.config.log_level = wp.LOG_WARNING
    eager, compiled = (1.3, 4.0), (1.1, 3.0)
    for title, backend, numbers, stride, ratio, targets in (
        ("Eager torch", "torch", _LARGE, 1, _time(steps.eager_torch), eager),
        ("The same on small tensors", "torch", _SMALL, 1, _time(steps.eager_torch, 25), None),
        ("Its peak memory", "torch", _LARGE // 16, 1, _memory, None),
        ("`jax.jit`", "jax", _LARGE, 1, _time(steps.jitted_jax), compiled),
        ("Warp", "warp", _LARGE, 1, _time(steps.warp_tape), compiled),
        (
            "`torch.compile`",
            "torch",
            _LARGE,
            _COMPILED_STRIDE,
            _time(steps.compiled_torch),
            compiled,
        ),
    ):
        ratios = {}
        for spec, safe, native in list(_pairs(backend, numbers))[::stride]:
            try:
                ratios[spec] = ratio(safe, native)
            except (NotRun, NotImplementedError):  # the native op has no gradient
                continue
        yield from _rows(title, ratios, targets)
