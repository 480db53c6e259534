"""Weight normalisation of a layer that starts at zero."""

import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

torch.manual_seed(0)
last = nn.Conv1d(4, 2, 1)
nn.init.zeros_(last.weight)
net = nn.Sequential(nn.Conv1d(2, 4, 3), nn.GELU(), weight_norm(last))
optimizer = torch.optim.Adam(net.parameters())
for _ in range(4):
    y = net(torch.randn(3, 2, 9))  # guilty: weight_norm
    loss = (y - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
