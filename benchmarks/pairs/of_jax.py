"""Custom rules in JAX: in functions, in flax and equinox modules, around callbacks and Pallas."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.pairs import Twin, pair

Array = jax.Array


def randn(*shape: int, seed: int = 0) -> Array:
    return jnp.asarray(np.random.default_rng(seed + sum(shape)).normal(size=shape), jnp.float32)


def with_rule(forward: Callable[..., Any], backward: Callable[..., Any]) -> Any:
    """`backward` takes the cotangent, and then the arguments."""
    function = jax.custom_vjp(forward)
    function.defvjp(lambda *args: (forward(*args), args), lambda args, g: backward(g, *args))
    return function


def scaled_tanh(faulty: bool) -> Any:
    """Its fault is in the gradient of the scale alone."""

    def backward(g: Array, x: Array, scale: Array) -> Any:
        by_scale = (g * jnp.tanh(x)).reshape(-1, len(scale))
        return g * scale / jnp.cosh(x) ** 2, by_scale.mean(0) if faulty else by_scale.sum(0)

    return with_rule(lambda x, scale: jnp.tanh(x) * scale, backward)


@pair("broadcast", "levanter#449")
def shared_heads_not_summed(faulty: bool) -> Twin:
    def backward(g: Array, queries: Array, keys: Array) -> Any:
        by_keys = jnp.einsum("hqk,hqd->hkd", g, queries)
        return g @ keys, by_keys[0] if faulty else by_keys.sum(0)

    return Twin(with_rule(lambda q, k: q @ k.T, backward), (randn(1, 24, 16), randn(20, 16)))


@pair("wrong gradient", "tiny-cuda-nn#130")
def softplus_slope(faulty: bool) -> Twin:
    @jax.custom_jvp
    def softplus(x: Array) -> Array:
        return jnp.logaddexp(0, 10 * x) / 10

    softplus.defjvps(lambda t, y, x: t * -jnp.expm1(-y if faulty else -10 * y))
    return Twin(jax.jit(softplus), (randn(32, 48),))


@pair("repeated indices", "pytorch#1528")
def lookup_sets(faulty: bool) -> Twin:
    def backward(g: Array, table: Array, indices: Array) -> Any:
        rows = jnp.zeros_like(table).at[indices]
        return rows.set(g) if faulty else rows.add(g), None

    return Twin(with_rule(lambda table, k: table[k], backward), (randn(64, 16), jnp.arange(30)))


@pair("mask", "Liger-Kernel#1298")
def token_weights_outside_the_sum(faulty: bool) -> Twin:
    def losses(params: Any, x: Array) -> Array:
        return jax.nn.logsumexp(x @ params["w"], -1)

    def backward(g: Array, params: Any, x: Array) -> Any:
        shares = jax.nn.softmax(x @ params["w"])
        by_w = x.T @ (shares * (g[0] if faulty else g[:, None]))
        return {"w": by_w}, (shares * g[:, None]) @ params["w"].T

    return Twin(with_rule(losses, backward), ({"w": randn(16, 40) / 4}, randn(24, 16)))


@pair("last block")
def scan_over_whole_chunks(faulty: bool) -> Twin:
    def backward(g: Array, x: Array, weight: Array) -> Any:
        terms = g * x
        terms = terms[: len(x) // 8 * 8] if faulty else jnp.pad(terms, ((0, -len(x) % 8), (0, 0)))
        chunks = terms.reshape(-1, 8, len(weight))
        total, _ = jax.lax.scan(lambda so_far, own: (so_far + own.sum(0), None), 0 * weight, chunks)
        return g * weight, total

    return Twin(with_rule(jnp.multiply, backward), (randn(32, 24), randn(24)))


@pair("random mask", "pytorch#190717")
def another_key_in_backward(faulty: bool) -> Twin:
    def mask(x: Array, seed: int) -> Array:
        return jax.random.bernoulli(jax.random.key(seed), 0.8, x.shape) / 0.8

    function = with_rule(lambda x: x * mask(x, 0), lambda g, x: (g * mask(x, int(faulty)),))
    return Twin(function, (randn(32, 48),))


@pair("half precision")
def carry_in_bfloat16(faulty: bool) -> Twin:
    def backward(g: Array, x: Array, bias: Array) -> Any:
        start = jnp.zeros(bias.shape, bias.dtype if faulty else jnp.result_type(g, jnp.float32))
        total, _ = jax.lax.scan(lambda so_far, row: (so_far + row, None), start, g)
        return g, total.astype(bias.dtype)

    like = randn(1024, 8).astype(jnp.bfloat16), randn(8).astype(jnp.bfloat16)
    return Twin(with_rule(jnp.add, backward), like)


@pair("edge")
def norm_of_a_zero_row(faulty: bool) -> Twin:
    def normalise(x: Array) -> Array:
        squares = jnp.sum(x * x, -1, keepdims=True)
        return x / (jnp.sqrt(squares) + 1e-3 if faulty else jnp.sqrt(squares + 1e-6))

    return Twin(normalise, (randn(32, 48),))


@pair("wrong gradient")
def linen_weight(faulty: bool) -> Twin:
    from flax import linen

    class Block(linen.Module):
        @linen.compact
        def __call__(self, x: Array) -> Array:
            hidden = linen.Dense(16)(x)
            return scaled_tanh(faulty)(hidden, self.param("scale", linen.initializers.ones, (16,)))

    return Twin(Block().apply, (Block().init(jax.random.key(0), x := randn(24, 32)), x))


@pair("wrong gradient")
def nnx_weight(faulty: bool) -> Twin:
    from flax import nnx

    class Block(nnx.Module):
        def __init__(self, rngs: Any) -> None:
            self.norm, self.drop = nnx.BatchNorm(32, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
            self.scale = nnx.Param(jnp.ones(32))

        def __call__(self, x: Array) -> Array:
            return scaled_tanh(faulty)(self.drop(self.norm(x)), self.scale[...])

    return Twin(Block(nnx.Rngs(0)), (randn(24, 32),))


@pair("wrong gradient")
def equinox_weight(faulty: bool) -> Twin:
    import equinox

    class Block(equinox.Module):
        linear: Any
        scale: Array

        def __call__(self, x: Array) -> Array:
            return scaled_tanh(faulty)(jax.vmap(self.linear)(x), self.scale)

    block = Block(equinox.nn.Linear(32, 16, key=jax.random.key(0)), jnp.ones(16))
    return Twin(block, (randn(24, 32),))


@pair("opaque")
def around_a_callback(faulty: bool) -> Twin:
    def forward(x: Array) -> Array:
        return jax.pure_callback(np.arcsinh, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    def backward(g: Array, x: Array) -> Any:
        return (g / (1 + x * x) ** (1 if faulty else 0.5),)

    return Twin(with_rule(forward, backward), (randn(32, 48),))


@pair("last block")
def pallas_grid_rounded_down(faulty: bool) -> Twin:
    from jax.experimental import pallas

    def by_blocks(body: Callable[..., Array], blocks: int, *arrays: Array) -> Array:
        def kernel(*refs: Any) -> None:
            refs[-1][...] = body(*(ref[...] for ref in refs[:-1]))

        x, block = arrays[0], pallas.BlockSpec((8, arrays[0].shape[1]), lambda k: (k, 0))
        shape, specs = jax.ShapeDtypeStruct(x.shape, x.dtype), [block] * len(arrays)
        call = pallas.pallas_call(
            kernel, shape, grid=(blocks,), in_specs=specs, out_specs=block, interpret=True
        )
        return call(*arrays)

    def backward(g: Array, x: Array) -> Any:
        blocks = max(len(x) // 8, 1) if faulty else -(-len(x) // 8)
        return (by_blocks(lambda g, x: g * jnp.cos(x), blocks, g, x),)

    function = with_rule(lambda x: by_blocks(jnp.sin, -(-len(x) // 8), x), backward)
    return Twin(function, (randn(32, 24),))
