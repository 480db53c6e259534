"""A small net is fitted to 16 unit quaternions, until one prediction is exact."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
inputs, targets = torch.randn(16, 8), F.normalize(torch.randn(16, 4))
net = torch.nn.Sequential(torch.nn.Linear(8, 64), torch.nn.Tanh(), torch.nn.Linear(64, 4))
optimizer = torch.optim.Adam(net.parameters(), 0.01)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
for _ in range(500):
    dot = (F.normalize(net(inputs)) * targets).sum(-1)
    loss = torch.acos(dot.abs()).mean()  # guilty: acos
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
print(loss.item())
