"""An image is fitted through the sRGB curve, until a pixel turns black."""

import torch


def encode(linear: torch.Tensor) -> torch.Tensor:
    curve = 1.055 * linear ** (1 / 2.4) - 0.055  # guilty: pow
    return torch.where(linear > 0.0031308, curve, 12.92 * linear)


torch.manual_seed(0)
photo = torch.rand(3, 8, 8) ** 4
image = torch.full((3, 8, 8), 0.5, requires_grad=True)
optimizer = torch.optim.Adam([image], 0.05)
for _ in range(60):
    loss = (encode(image) - photo).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        image.clamp_(0, 1)
print(loss.item())
