"""PyTorch. Importing this package imports no framework."""

import os

from gradharness.plugins import Plugin, TestStyle


def interpret_triton_without_a_gpu() -> None:
    """`triton.jit` reads this as the user's file is imported."""
    has_gpu = any(map(os.path.exists, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")))
    if not has_gpu or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        os.environ.setdefault("TRITON_INTERPRET", "1")


PLUGIN = Plugin(
    "torch",
    f"{__name__}.backend:TorchBackend",
    rank=1,
    compound_folders=("torch/distributions", "torch/nn/modules", "torch/nn/utils"),
    oldest="2.11",
    array_maker="torch.tensor",
    auditor=f"{__name__}.audit.auditor:TorchAuditor",
    audit_command="opinfo",
    gradchecks=("torch.autograd.gradcheck", f"{__name__}.gradcheck"),
    before_a_check=interpret_triton_without_a_gpu,
    tests=TestStyle(
        "from torch.testing._internal.common_utils import TestCase, run_tests",
        "class TestDerivative(TestCase):",
        "run_tests()",
    ),
)
