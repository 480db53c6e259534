"""JAX. Importing this package imports no framework."""

from gradharness.plugins import Plugin, TestStyle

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
    tests=TestStyle(
        "from absl.testing import absltest\nfrom jax._src import test_util as jtu",
        '@jtu.with_config(jax_numpy_dtype_promotion="standard", jax_numpy_rank_promotion="allow")\n'
        "class DerivativeTest(jtu.JaxTestCase):",
        "absltest.main(testLoader=jtu.JaxTestLoader())",
        'jax.enable_x64(dtype == "float64")',
    ),
)
