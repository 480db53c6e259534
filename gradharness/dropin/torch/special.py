"""`torch.special`, with safe gradients for the names in `__all__`."""

from gradharness.dropin.torch._mirror import mirror as _mirror

__all__, __getattr__, __dir__ = _mirror(globals())
