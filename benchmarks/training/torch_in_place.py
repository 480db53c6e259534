"""A pendulum's path is written into a buffer, and its angle is read back by asin."""

import torch
from torch.utils.checkpoint import checkpoint

push = torch.tensor(0.2, requires_grad=True)
optimizer = torch.optim.SGD([push], 0.02)


def angles(path: torch.Tensor) -> torch.Tensor:
    return torch.asin(path[:, 0].clamp(-1, 1) * 1.0)  # guilty: asin


for _ in range(40):
    path = torch.zeros(6, 2)
    path[0, 1] = push
    for k in range(5):
        path[k + 1, 0] = path[k, 0] + 0.5 * path[k, 1]
        path[k + 1, 1] += path[k, 1]
    path[:, 0].div_(path[:, 0].detach().abs().max().clamp(min=1))
    loss = -checkpoint(angles, path, use_reentrant=True).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
