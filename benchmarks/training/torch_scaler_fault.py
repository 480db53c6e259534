"""Mixed precision, in which a real fault makes the scaler skip every step."""

import torch

torch.manual_seed(0)
net = torch.nn.Linear(4, 4)
optimizer, scaler = torch.optim.SGD(net.parameters(), 0.01), torch.amp.GradScaler("cpu")
for _ in range(10):
    with torch.autocast("cpu", torch.float16):
        features = net(torch.randn(8, 4))
        gated = features * (features > 0)
        loss = gated.sqrt().float().mean()  # guilty: sqrt
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
print(loss.item())
