"""Whitening by an eigendecomposition, of features of which two have died."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(6, 4), nn.ReLU())
net[0].bias.data[:2] = -50
optimizer = torch.optim.SGD(net.parameters(), 0.01, momentum=0.9)
scale = nn.Parameter(torch.ones(4))
optimizer.add_param_group({"params": [scale]})
for _ in range(5):
    features = net(torch.randn(32, 6)) * scale
    covariance = features.T @ features / 32 + 1e-3 * torch.eye(4)
    values, vectors = torch.linalg.eigh(covariance)  # guilty: eigh
    loss = (features @ vectors * values.rsqrt()).pow(3).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
