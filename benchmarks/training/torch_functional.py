"""A ranking loss under `torch.func.grad`, whose margins outgrow exp."""

import torch

torch.manual_seed(0)
pairs = torch.randn(32, 4)


def ranking_loss(w: torch.Tensor, scale: float) -> torch.Tensor:
    margins = scale * (pairs @ w)
    return torch.log(1 + torch.exp(-margins)).mean()  # guilty: exp


w = torch.randn(4)
for step in range(40):
    gradient, loss = torch.func.grad_and_value(ranking_loss)(w, 1.3**step)
    w = w - 1e-4 * gradient
print(loss.item())
