"""Logistic regression by hand, on classes that can be separated."""

import torch

torch.manual_seed(0)
x = torch.randn(64, 2) * 5
y = (x[:, 0] > 0).float()
w = torch.zeros(2, requires_grad=True)
for _ in range(200):
    z = x @ w
    positive = y * torch.nn.functional.logsigmoid(z)
    negative = (1 - y) * torch.log(1 - torch.sigmoid(z))  # guilty: log
    loss = -(positive + negative).mean()
    (gradient,) = torch.autograd.grad(loss, w)
    with torch.no_grad():
        w -= 0.3 * gradient
print(loss.item())
