"""NVIDIA Warp. Importing this package imports no framework."""

from gradharness.plugins import Plugin

PLUGIN = Plugin(
    "warp",
    f"{__name__}.backend:WarpBackend",
    rank=3,
    oldest="1.14",
    auditor=f"{__name__}.audit.auditor:WarpAuditor",
)
