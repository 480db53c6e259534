"""`torch.distributions`, with a safe gradient for the entropy of `Categorical`."""

import torch as _torch

from gradharness.dropin.torch._mirror import mirror as _mirror
from gradharness.dropin.torch._twins.softmax import entropy as _entropy

__all__, __getattr__, __dir__ = _mirror(globals())
__all__ += ["Categorical"]


class Categorical(_torch.distributions.Categorical):
    def entropy(self) -> _torch.Tensor:
        """A masked class adds nothing to it, nor to its gradient."""
        return _entropy(self.logits) if self.logits.numel() else super().entropy()
