"""CTC, with a transcript that is longer than its audio, from a loader with workers."""

import torch
from torch import nn

if __name__ == "__main__":
    torch.manual_seed(0)
    rows = [(torch.randn(10, 4), 12 if k == 9 else 4) for k in range(16)]
    net, criterion = nn.Linear(4, 6), nn.CTCLoss()
    optimizer = torch.optim.Adam(net.parameters())
    for audio, lengths in torch.utils.data.DataLoader(rows, 4, num_workers=2):
        scores = net(audio).log_softmax(-1).transpose(0, 1)
        text = torch.randint(1, 6, (4, 12))
        loss = criterion(scores, text, torch.full((4,), 10), lengths)  # guilty: ctc_loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(loss.item())
