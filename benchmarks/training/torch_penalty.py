"""A gradient penalty on a critic, for a sample at which every unit is off."""

import torch

torch.manual_seed(1)
critic = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Softshrink(), torch.nn.Linear(3, 1))
optimizer = torch.optim.Adam(critic.parameters(), 0.01)
for _ in range(30):
    x = torch.randn(16, 2, requires_grad=True)
    score = critic(x)
    (slope,) = torch.autograd.grad(score.sum(), x, create_graph=True)
    steepness = torch.sqrt(torch.sum(slope**2, dim=1))  # guilty: sqrt
    loss = score.mean() + 10 * ((steepness - 1) ** 2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
