"""Poisson regression with too large a learning rate. The script stops itself."""

import math
import sys

import torch

torch.manual_seed(0)
x = torch.randn(64, 3) * 2
counts = torch.poisson((x[:, 0]).exp())
w = torch.zeros(3, requires_grad=True)
for _ in range(50):
    eta = x @ w
    rate = eta.exp()  # guilty: exp
    loss = (rate - counts * eta).mean()
    if not math.isfinite(loss.item()):
        sys.exit("the loss is not finite")
    loss.backward()
    w.data -= 0.5 * w.grad
    w.grad = None
print(loss.item())
