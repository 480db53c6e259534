"""What safety costs: value and gradient of each safe op against the native one."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
import warp as wp

from benchmarks.measuring import Row, interleaved
from gradharness.arithmetic.exact import exact_point
from gradharness.backends import registry
from gradharness.backends.base import Call, Implementation
from gradharness.backends.warp import source
from gradharness.backends.warp.kernels import BLOCK_DIM, Kernels
from gradharness.program.locate import edges_at
from gradharness.spec.catalogue import Catalogue
from gradharness.spec.model import Spec
from gradharness.spec.variants import one_program

_SIZE = 2**20
_REPEATS = 5
# Inductor takes seconds for each graph, so it gets every fourth op.
_COMPILED_STRIDE = 4

Step = Callable[[], object]
Args = dict[str, np.ndarray]
Builder = Callable[[Implementation, Args, dict[str, float]], Step]


def _torch(function: Any, args: Args) -> Step:
    tensors = [torch.tensor(arg, requires_grad=True) for arg in args.values()]
    ones = torch.ones(_SIZE)
    return lambda: torch.autograd.grad(function(*tensors), tensors, ones, allow_unused=True)


def eager_torch(op: Implementation, args: Args, params: dict[str, float]) -> Step:
    return _torch(partial(op.function, **params), args)


def compiled_torch(op: Implementation, args: Args, params: dict[str, float]) -> Step:
    function = op.function
    return _torch(torch.compile(lambda *xs: function(*xs, **params), fullgraph=True), args)


def jitted_jax(op: Implementation, args: Args, params: dict[str, float]) -> Step:
    @jax.jit
    def both(cotangent: Any, *xs: Any) -> Any:
        value, pull_back = jax.vjp(partial(op.function, **params), *xs)
        return value, pull_back(cotangent)

    arrays = [jax.numpy.ones(_SIZE), *map(jax.numpy.asarray, args.values())]
    return lambda: jax.block_until_ready(both(*arrays))


def warp_tape(op: Implementation, args: Args, params: dict[str, float]) -> Step:
    call = Call(op, "reverse", "float32", args, params)
    kernel = Kernels().get(call, source.TAPE)
    place = {"device": "cpu", "requires_grad": True}
    inputs = [*(wp.array(arg, **place) for arg in args.values()), *source.parameter_values(call)]
    out, ones = wp.empty((_SIZE, 1), wp.float32, **place), wp.ones((_SIZE, 1), device="cpu")

    def step() -> None:
        with wp.Tape() as tape:
            wp.launch(kernel, _SIZE, inputs, [out], device="cpu", block_dim=BLOCK_DIM["cpu"])
        tape.backward(grads={out: ones})

    return step


def _inputs(spec: Spec) -> Args:
    """Normal numbers inside the domain, in random order: mixed branches cost the most."""
    draw = np.random.default_rng(0)
    program = one_program(spec, {})
    drawn = draw.normal(size=(4096, program.n)).astype(np.float32)
    inside = drawn[[edges_at(program, exact_point(p.tolist())) is not None for p in drawn]]
    columns = inside[draw.integers(len(inside), size=_SIZE)].T.copy()
    return dict(zip(spec.arg_names, columns, strict=True))


def _ratios(backend: str, build: Builder, stride: int = 1) -> dict[str, float]:
    offered = {(each.op, each.name): each for each in registry.load(backend).implementations()}
    specs = [Catalogue().get(op) for op, name in offered if name == "native"]
    specs = [s for s in specs if (s.name, "safe") in offered and not any(a.axes for a in s.args)]
    ratios = {}
    for spec in sorted(specs, key=lambda spec: spec.name)[::stride]:
        native, safe = offered[spec.name, "native"], offered[spec.name, "safe"]
        params, args = {**spec.params[0], **(native.params or {})}, _inputs(spec)
        torch.compiler.reset()
        ours, theirs = interleaved([build(op, args, params) for op in (safe, native)], _REPEATS)
        ratios[spec.name] = ours / theirs
    return ratios


def measure() -> Iterator[Row]:
    torch.set_num_threads(1)
    wp.config.log_level = wp.LOG_WARNING
    for title, target, arguments in (
        ("eager torch", 4.0, ("torch", eager_torch)),
        ("`torch.compile`", 1.5, ("torch", compiled_torch, _COMPILED_STRIDE)),
        ("`jax.jit`", 1.5, ("jax", jitted_jax)),
        ("Warp", 1.5, ("warp", warp_tape)),
    ):
        ratios = _ratios(*arguments)
        median, worst = statistics.median(ratios.values()), max(ratios, key=ratios.__getitem__)
        yield Row(
            f"Safe against native in {title}, {len(ratios)} ops",
            f"median {median:.2f}×; worst {ratios[worst]:.1f}× (`{worst}`)",
            f"median ≤ {target:g}×",
            median <= target,
        )
