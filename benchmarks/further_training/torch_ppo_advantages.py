"""PPO, whose last minibatch holds one transition."""

import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.Adam(policy.parameters(), 3e-4)
states, returns = torch.randn(65, 4), torch.randn(65)
with torch.no_grad():
    law = torch.distributions.Categorical(logits=policy(states))
    actions = law.sample()
    before = law.log_prob(actions)
for _ in range(3):
    for rows in torch.randperm(65).split(16):
        gain = returns[rows]
        gain = (gain - gain.mean()) / (gain.std() + 1e-8)  # guilty: std
        law = torch.distributions.Categorical(logits=policy(states[rows]))
        ratio = (law.log_prob(actions[rows]) - before[rows]).exp()
        loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(loss.item())
