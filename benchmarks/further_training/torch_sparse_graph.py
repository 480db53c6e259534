"""A graph network with a sparse adjacency, sparse embeddings, and a node without neighbours."""

import torch
from torch import nn

torch.manual_seed(0)
table = nn.Embedding(5, 3, sparse=True)
optimizer = torch.optim.SparseAdam(table.parameters())
adjacency = torch.sparse_coo_tensor([[0, 1, 2, 3], [1, 0, 3, 2]], torch.ones(4), (5, 5))
for _ in range(4):
    degree = torch.sparse.sum(adjacency, 1).to_dense()
    norm = degree.pow(-0.5)[:, None]  # guilty: pow
    states = norm * torch.sparse.mm(adjacency, table(torch.arange(5)))
    loss = states.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
