"""NVIDIA Warp. Importing this package imports no framework."""

from gradharness.plugins import Plugin, TestStyle

PLUGIN = Plugin(
    "warp",
    f"{__name__}.backend:WarpBackend",
    rank=3,
    oldest="1.14",
    auditor=f"{__name__}.audit.auditor:WarpAuditor",
    tests=TestStyle(
        "import unittest", "class TestDerivative(unittest.TestCase):", "unittest.main(verbosity=2)"
    ),
)
