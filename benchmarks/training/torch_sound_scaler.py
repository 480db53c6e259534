"""Mixed precision, whose first steps overflow until the scale has come down."""

import torch

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
optimizer = torch.optim.SGD(net.parameters(), 0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**22)
for _ in range(25):
    x = torch.randn(16, 8)
    with torch.autocast("cpu", torch.float16):
        loss = torch.nn.functional.mse_loss(net(x), x[:, :1])
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print(loss.item(), scaler.get_scale())
