"""A classifier grows confident, and a probability in its entropy term underflows."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
labels = torch.arange(48) % 3
inputs = torch.randn(48, 3) * 0.3 + 8 * F.one_hot(labels)
net = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.ReLU(), torch.nn.Linear(32, 3))
optimizer = torch.optim.Adam(net.parameters(), 0.4)
for _ in range(300):
    logits = net(inputs)
    p = logits.softmax(-1)
    entropy = torch.where(p > 0, -p * torch.log(p), 0).sum(-1)  # guilty: log
    loss = F.cross_entropy(logits, labels) + 0.1 * entropy.mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
