"""Causal masks, dropout, batch norm, and evaluation on the fused path."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(16, 2, 32, 0.1, batch_first=True)
norm = nn.BatchNorm1d(6)
optimizer = torch.optim.AdamW([*layer.parameters(), *norm.parameters()], 1e-2)
mask, x = nn.Transformer.generate_square_subsequent_mask(6), torch.randn(4, 6, 16)
for _ in range(15):
    layer.train()
    loss = (norm(layer(x, mask)) - x.roll(1, 1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
    optimizer.step()
layer.eval()
with torch.no_grad():
    print(loss.item(), layer(x).double().square().sum().item())
