"""An optimiser of one's own, with a trust ratio of 0 over 0."""

import torch
from torch import nn


class Lars(torch.optim.Optimizer):
    @torch.no_grad()
    def step(self) -> None:
        for weight in self.param_groups[0]["params"]:
            trust = weight.norm() / weight.grad.norm()  # guilty: divide
            weight.add_(weight.grad * trust, alpha=-0.01)


torch.manual_seed(0)
net = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1))
optimizer = Lars(net.parameters(), {})
for step in range(6):
    optimizer.zero_grad()
    loss = torch.relu((1 if step < 3 else -9) - net(torch.randn(8, 3))).mean()
    loss.backward()
    optimizer.step()
print(loss.item())
