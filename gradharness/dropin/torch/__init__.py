"""`torch`, with safe gradients for the names in `__all__`. Any other name is torch's own."""

from gradharness.dropin.torch import distributions as distributions
from gradharness.dropin.torch import linalg as linalg
from gradharness.dropin.torch import nn as nn
from gradharness.dropin.torch import special as special
from gradharness.dropin.torch._mirror import mirror as _mirror
from gradharness.dropin.torch._protect import protect as protect

__all__, __getattr__, __dir__ = _mirror(globals())
