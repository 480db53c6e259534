"""A table with a missing value, read through a loader."""

import numpy as np
import torch

torch.manual_seed(0)
table = np.random.RandomState(0).randn(64, 5).astype("float32")
table[41, 2] = np.nan
data = torch.utils.data.TensorDataset(
    torch.from_numpy(table[:, :4]), torch.from_numpy(table[:, 4:])
)
net = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
for x, y in torch.utils.data.DataLoader(data, batch_size=8):
    prediction = net(x)  # guilty: input
    loss = torch.nn.functional.mse_loss(prediction, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
