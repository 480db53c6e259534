"""Functions that launch Warp kernels."""

# mypy: disable-error-code="valid-type"
from typing import Any

import numpy as np
import warp as wp

from benchmarks.pairs import Twin, pair

Floats = wp.array(dtype=float)
Vectors = wp.array(dtype=wp.vec3)


def randn(count: int, dtype: Any = float, seed: int = 0) -> Any:
    shape = (count, *getattr(dtype, "_shape_", ()))
    return wp.array(np.random.default_rng(seed).normal(size=shape), dtype, requires_grad=True)


def fresh(like: Any) -> Any:
    return wp.zeros_like(like, requires_grad=True)


@wp.kernel
def sine(x: Floats, y: Floats) -> None:
    y[wp.tid()] = wp.sin(x[wp.tid()])


@wp.kernel
def add_squares(x: Floats, loss: Floats) -> None:
    wp.atomic_add(loss, 0, x[wp.tid()] * x[wp.tid()])


@pair("write", "warp#1350")
def buffers_swapped(faulty: bool) -> Twin:
    def simulate(x: Any) -> Any:
        states = [x, fresh(x), fresh(x)]
        states.append(states[1] if faulty else fresh(x))
        for before, after in zip(states, states[1:], strict=False):  # noqa: RUF007
            wp.launch(sine, len(x), [before], [after])
        return states[-1]

    return Twin(simulate, (randn(500),))


@pair("write", "warp#1294")
def updated_in_place(faulty: bool) -> Twin:
    def energy(x: Any) -> Any:
        moved, loss = x if faulty else fresh(x), wp.zeros(1, dtype=float, requires_grad=True)
        wp.launch(sine, len(x), [x], [moved])
        wp.launch(add_squares, len(x), [moved], [loss])
        return loss

    return Twin(energy, (randn(500),))


@wp.kernel
def scale_after_a_loop(x: Floats, scale: Floats, turns: int, y: Floats) -> None:
    total = float(0.0)  # noqa: UP018
    for k in range(turns):
        total = total + x[wp.tid()] * float(k)
    y[wp.tid()] = total * scale[0]


@wp.kernel
def scale_inside_a_loop(x: Floats, scale: Floats, turns: int, y: Floats) -> None:
    total = float(0.0)  # noqa: UP018
    for k in range(turns):
        total = total + x[wp.tid()] * float(k) * scale[0]
    y[wp.tid()] = total


@pair("wrong gradient", "warp#140")
def total_of_a_dynamic_loop(faulty: bool) -> Twin:
    def run(x: Any, scale: Any) -> Any:
        kernel = scale_after_a_loop if faulty else scale_inside_a_loop
        wp.launch(kernel, len(x), [x, scale, 4], [y := fresh(x)])
        return y

    return Twin(run, (randn(500), randn(1, seed=1)))


@wp.struct
class Particles:
    positions: Vectors
    masses: Floats


@wp.kernel
def moments(particles: Particles, out: Vectors) -> None:
    out[wp.tid()] = particles.positions[wp.tid()] * particles.masses[wp.tid()]


@wp.kernel
def twist(v: Vectors, out: Vectors) -> None:
    out[wp.tid()] = wp.cross(v[wp.tid()], wp.vec3(0.0, 1.0, 2.0)) + v[wp.tid()]


def twisted_moments(particles: Any, scratch_has_gradient: bool) -> Any:
    scratch = wp.zeros_like(particles.positions, requires_grad=scratch_has_gradient)
    wp.launch(moments, len(scratch), [particles], [scratch])
    wp.launch(twist, len(scratch), [scratch], [out := fresh(scratch)])
    return out


@pair("missing gradient")
def scratch_without_a_gradient(faulty: bool) -> Twin:
    particles = Particles()
    particles.positions, particles.masses = randn(200, wp.vec3), randn(200, seed=1)
    return Twin(twisted_moments, (particles, not faulty))


@wp.func
def cube(x: float) -> float:
    return x * x * x


@wp.func_grad(cube)
def slope_of_cube(x: float, seed: float) -> None:
    wp.adjoint[x] += 2.0 * x * x * seed


@wp.kernel
def cubes_by_a_rule(x: Floats, y: Floats) -> None:
    y[wp.tid()] = cube(x[wp.tid()])


@wp.kernel
def cubes(x: Floats, y: Floats) -> None:
    y[wp.tid()] = x[wp.tid()] * x[wp.tid()] * x[wp.tid()]


@pair("wrong gradient")
def custom_adjoint(faulty: bool) -> Twin:
    def run(x: Any) -> Any:
        wp.launch(cubes_by_a_rule if faulty else cubes, len(x), [x], [y := fresh(x)])
        return y

    return Twin(run, (randn(500),))


@wp.kernel
def lengths(v: Vectors, eps: float, out: Floats) -> None:
    out[wp.tid()] = wp.pow(wp.dot(v[wp.tid()], v[wp.tid()]) + eps, 0.5)


@pair("edge")
def length_of_a_zero_vector(faulty: bool) -> Twin:
    def run(v: Any) -> Any:
        out = wp.zeros(len(v), dtype=float, requires_grad=True)
        wp.launch(lengths, len(v), [v, 0.0 if faulty else 1e-4], [out])
        return out

    return Twin(run, (randn(200, wp.vec3),))
