"""JAX. Importing this package imports no framework."""

from gradharness.plugins import Plugin

PLUGIN = Plugin(
    "jax",
    f"{__name__}.backend:JaxBackend",
    rank=2,
    other_packages=("jaxlib",),
    compound_folders=("jax/_src/scipy/stats", "jax/_src/scipy/spatial", "jax/example_libraries"),
    oldest="0.10.2",
    auditor=f"{__name__}.audit.auditor:JaxAuditor",
    gradchecks=("jax._src.public_test_util", f"{__name__}.gradcheck"),
    array_maker="jax.numpy.array",
)
