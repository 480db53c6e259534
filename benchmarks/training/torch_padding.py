"""Attention by hand, with dropout. One sequence of a later batch is all padding."""

import torch
from torch import nn

torch.manual_seed(0)


class Pooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.score, self.head, self.drop = nn.Linear(6, 1), nn.Linear(6, 1), nn.Dropout(0.2)

    def forward(self, tokens: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        scores = self.score(self.drop(tokens)).squeeze(-1)
        scores = scores.masked_fill(torch.arange(5) >= lengths[:, None], -torch.inf)
        weights = scores.softmax(-1)  # guilty: softmax
        return self.head((weights[..., None] * tokens).sum(1))


model = Pooling()
optimizer = torch.optim.SGD(model.parameters(), 0.05)
for step in range(20):
    lengths = torch.tensor([5, 3, 0 if step == 7 else 2, 4])
    loss = model(torch.randn(4, 5, 6), lengths).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
