"""Missing labels, a root behind a ReLU, and a NaN in a statistic: none reaches a gradient."""

import torch

torch.manual_seed(0)
net = torch.nn.Linear(4, 3)
optimizer = torch.optim.SGD(net.parameters(), 0.01)
for _ in range(15):
    x, labels = torch.randn(8, 4), torch.randn(8, 3).log()
    prediction = net(x)
    known = ~labels.isnan()
    loss = (prediction[known] - labels[known]).square().mean() + prediction.relu().sqrt().mean()
    statistic = prediction.log().mean().item()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
