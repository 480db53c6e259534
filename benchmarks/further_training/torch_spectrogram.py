"""A spectral loss that meets silence."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Conv1d(1, 1, 5, padding=2, bias=False)
optimizer, window = torch.optim.Adam(net.parameters()), torch.hann_window(64)
for step in range(6):
    wave = torch.randn(2, 1, 512)
    wave[1, :, 200:] *= step < 3
    spectrum = torch.stft(net(wave)[:, 0], 64, window=window, return_complex=True)
    loss = (spectrum.abs() ** 0.3).mean()  # guilty: pow
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
