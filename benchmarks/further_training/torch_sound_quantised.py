"""Quantisation-aware training, whose observers start at infinities."""

import torch
from torch import nn
from torch.ao import quantization

torch.manual_seed(0)
net = nn.Sequential(quantization.QuantStub(), nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU())
net.qconfig = quantization.get_default_qat_qconfig()
net = quantization.prepare_qat(net)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for _ in range(6):
    optimizer.zero_grad()
    loss = net(torch.randn(4, 1, 6, 6)).mean()
    loss.backward()
    optimizer.step()
print(loss.item())
