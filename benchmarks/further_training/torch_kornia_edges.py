"""A colour loss from kornia, on an image with a black corner."""

import kornia
import torch

torch.manual_seed(0)
gain = torch.ones(1, 3, 1, 1, requires_grad=True)
optimizer = torch.optim.Adam([gain], 1e-2)
for step in range(6):
    image = torch.rand(1, 3, 8, 8)
    image[..., :4, :4] *= step < 2
    edges = kornia.filters.sobel(image * gain, eps=0.0)  # guilty: sqrt
    loss = kornia.color.rgb_to_hsv(image * gain).mean() + edges.mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
