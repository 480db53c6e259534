"""A focal loss with a gamma below 1, under gradient accumulation and clipping."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Linear(2, 2)
optimizer = torch.optim.AdamW(net.parameters(), 0.3)
for step in range(400):
    x = torch.randn(16, 2) * 4
    entropy = nn.functional.cross_entropy(net(x), (x[:, 0] > 0).long(), reduction="none")
    weight = (1 - torch.exp(-entropy)) ** 0.5  # guilty: pow
    loss = (weight * entropy).mean() / 4
    loss.backward()
    if step % 4 == 3:
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
print(loss.item())
