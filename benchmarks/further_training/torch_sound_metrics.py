"""Targets with gaps, metrics that are NaN, and a best loss that starts at infinity."""

import torch
import torchmetrics
from torch import nn

torch.manual_seed(0)
net, pearson = nn.Linear(3, 1), torchmetrics.PearsonCorrCoef()
optimizer, best = torch.optim.Adagrad(net.parameters()), torch.tensor(torch.inf)
for _ in range(6):
    target = torch.randn(8).masked_fill(torch.arange(8) % 3 == 0, torch.nan)
    guess, known = net(torch.randn(8, 3))[:, 0], ~target.isnan()
    loss = nn.functional.huber_loss(guess[known], target[known])
    shown = (guess - target).abs().mean().item(), float(pearson(guess.detach(), torch.ones(8)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    best = torch.minimum(best, loss.detach())
print(best.item(), shown)
