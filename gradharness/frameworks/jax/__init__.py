"""JAX. Importing this package imports no framework."""

from gradharness.plugins import Plugin

PLUGIN = Plugin(
    "jax",
    f"{__name__}.backend:JaxBackend",
    rank=2,
    other_packages=("jaxlib",),
    oldest="0.10.2",
    array_maker="jax.numpy.array",
)
