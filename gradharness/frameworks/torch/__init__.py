"""PyTorch. Importing this package imports no framework."""

from gradharness.plugins import Plugin

PLUGIN = Plugin(
    "torch", f"{__name__}.backend:TorchBackend", rank=1, oldest="2.11", array_maker="torch.tensor"
)
