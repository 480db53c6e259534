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
        # As users run JAX. Its inner checks would end a test before its own assertion.
        "@jtu.with_config(\n"
        '    jax_numpy_dtype_promotion="standard",\n'
        '    jax_numpy_rank_promotion="allow",\n'
        "    jax_enable_checks=False,\n"
        ")\n"
        "class DerivativeTest(jtu.JaxTestCase):",
        "absltest.main(testLoader=jtu.JaxTestLoader())",
        'jax.enable_x64(dtype == "float64")',
    ),
)
