"""An LSTM on packed sequences, with a root of its squared error."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.manual_seed(0)
lstm = nn.LSTM(3, 5, num_layers=2, dropout=0.2, batch_first=True)
out = nn.Linear(5, 2, bias=False)
optimizer = torch.optim.RMSprop([*lstm.parameters(), *out.parameters()], 1e-3)
for step in range(8):
    lengths = torch.tensor([6, 6, 6] if step < 4 else [6, 4, 2])
    packed = pack_padded_sequence(torch.randn(3, 6, 3), lengths, batch_first=True)
    states, _ = pad_packed_sequence(lstm(packed)[0], batch_first=True)
    loss = out(states).pow(2).mean(-1).sqrt().sum() / lengths.sum()  # guilty: sqrt
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
