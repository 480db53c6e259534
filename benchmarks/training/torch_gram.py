"""An embedding is fitted to distances, which it takes from a Gram matrix."""

import torch

torch.manual_seed(0)
points = torch.randn(12, 3)
wanted = torch.cdist(points, points)
embedding = torch.randn(12, 3, requires_grad=True)
optimizer = torch.optim.Adam([embedding], 0.05)
for _ in range(300):
    squares = (embedding * embedding).sum(1)
    squared = squares[:, None] + squares[None, :] - 2 * embedding @ embedding.T
    distances = torch.sqrt(squared)  # guilty: sqrt
    loss = ((distances - wanted) ** 2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
