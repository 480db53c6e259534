"""Liger-Kernel's Triton kernels, through the interpreter where there is no GPU."""

import importlib
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.measuring import Row
from benchmarks.pairs import Twin
from benchmarks.verdicts import checked, names


def kernels() -> dict[str, Twin]:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)

    def randn(*shape: int) -> Any:
        return torch.randn(shape, device=device)

    def twin(module: str, name: str, *like: Any, **options: Any) -> Twin:
        function = getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name)
        return Twin(function.apply, like, options)

    x, weight, labels = randn(4, 96), randn(96), torch.randint(96, (4,), device=device)
    heads, table = randn(1, 2, 4, 16), randn(1, 4, 16)
    logs, shares = x.log_softmax(-1), randn(4, 96).softmax(-1)
    return {
        "rms_norm": twin("rms_norm", "LigerRMSNormFunction", x, weight, 1e-6),
        "rms_norm, not in place": twin(
            "rms_norm", "LigerRMSNormFunction", x, weight, 1e-6, 0.0, "llama", False
        ),
        "layer_norm": twin("layer_norm", "LigerLayerNormFunction", x, weight, randn(96), 1e-5),
        "group_norm": twin(
            "group_norm", "LigerGroupNormFunction", randn(2, 4, 24), randn(4), randn(4), 4, 2, 1e-5
        ),
        "softmax": twin("softmax", "LigerSoftmaxFunction", x),
        "sparsemax": twin("sparsemax", "LigerSparsemaxFunction", x, -1),
        "swiglu": twin("swiglu", "LigerSiLUMulFunction", x, randn(4, 96)),
        "geglu": twin("geglu", "LigerGELUMulFunction", x, randn(4, 96)),
        "relu_squared": twin("relu_squared", "LigerReLUSquaredFunction", x),
        "dyt": twin("dyt", "LigerDyTFunction", x, randn(1), weight, randn(96)),
        "rope": twin(
            "rope",
            "LigerRopeFunction",
            heads,
            randn(1, 2, 4, 16),
            table.cos(),
            table.sin(),
            wrt=["q", "k"],
        ),
        "cross_entropy": twin("cross_entropy", "LigerCrossEntropyFunction", x, labels, None),
        "kl_div": twin("kl_div", "LigerKLDivLossFunction", logs, shares, wrt=["y_pred"]),
        "tvd": twin("tvd", "LigerTVDLossFunction", logs.exp(), shares, wrt=["p"]),
    }


def measure() -> Iterator[Row]:
    every = []
    for name, twin in kernels().items():
        every.append(each := checked(name, twin))
        print(
            f"{name}: {each.seconds:.1f} s\n{each.failure or each.refusal}".strip(), file=sys.stderr
        )
    refused, failed = [x for x in every if x.refusal], [x for x in every if x.failure]
    yield Row("Liger-Kernel: not run", f"{len(refused)} of {len(every)}{names(refused)}")
    yield Row("Failing", f"{len(failed)}{names(failed)}")
