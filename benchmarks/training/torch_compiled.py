"""A compiled contrastive loss, in which a later batch holds one sample twice."""

import torch

torch.manual_seed(0)
encoder = torch.nn.Linear(5, 3)
optimizer = torch.optim.SGD(encoder.parameters(), 0.01)


@torch.compile(backend="aot_eager")
def contrastive(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    gap = encoder(a) - encoder(b)
    distance = gap.pow(2).sum(1).sqrt()  # guilty: sqrt
    return (1 - distance).relu().mean()


for step in range(10):
    a, b = torch.randn(6, 5), torch.randn(6, 5)
    if step == 4:
        b[2] = a[2]
    loss = contrastive(a, b)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
