"""A GAN with two optimisers, whose critic is flat at some samples."""

import torch
from torch import nn

torch.manual_seed(0)
critic = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 1))
maker = nn.Linear(2, 2)
of_critic, of_maker = (torch.optim.Adam(x.parameters(), 1e-3) for x in (critic, maker))
for _ in range(10):
    of_maker.zero_grad()
    (-critic(maker(torch.randn(32, 2))).mean()).backward()
    of_maker.step()
    real, fake = torch.randn(32, 2), maker(torch.randn(32, 2)).detach()
    mixed = torch.lerp(real, fake, torch.rand(32, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(mixed).sum(), mixed, create_graph=True)
    length = torch.sqrt(torch.sum(slope**2, dim=1))  # guilty: sqrt
    loss = critic(fake).mean() - critic(real).mean() + 10 * ((length - 1) ** 2).mean()
    of_critic.zero_grad()
    loss.backward()
    of_critic.step()
print(loss.item())
