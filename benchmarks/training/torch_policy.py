"""A policy with forbidden actions, and an entropy bonus."""

import torch

torch.manual_seed(0)
policy = torch.nn.Linear(4, 6)
optimizer = torch.optim.RMSprop(policy.parameters(), 0.01)
for step in range(20):
    allowed = torch.rand(8, 6) > (0.3 if step > 3 else 0)
    allowed[:, 0] = True
    logits = torch.where(allowed, policy(torch.randn(8, 4)), float("-inf"))
    log_p = logits.log_softmax(1)
    bonus = -(log_p.exp() * log_p).sum(1)  # guilty: mul
    loss = -(log_p[:, 0] + 0.01 * bonus).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
