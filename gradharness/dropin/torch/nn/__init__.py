"""`torch.nn`, whose `functional` has safe gradients. The module classes are torch's own."""

from gradharness.dropin.torch._mirror import mirror as _mirror
from gradharness.dropin.torch.nn import functional as functional

__all__, __getattr__, __dir__ = _mirror(globals())
