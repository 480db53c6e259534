"""A custom backward divides by the result, which a padded row makes 0."""

from typing import Any

import torch


class Length(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        length = x.norm(dim=1, keepdim=True)
        ctx.save_for_backward(x, length)
        return length

    @staticmethod
    def backward(ctx: Any, cotangent: torch.Tensor) -> torch.Tensor:
        x, length = ctx.saved_tensors
        return cotangent * x / length  # guilty: divide


torch.manual_seed(0)
layer = torch.nn.Linear(3, 3, bias=False)
optimizer = torch.optim.SGD(layer.parameters(), 0.1)
for step in range(10):
    batch = torch.randn(4, 3)
    batch[3] *= step < 5
    loss = Length.apply(layer(batch)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
