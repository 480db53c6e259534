"""A VAE in Lightning under bfloat16, whose variance underflows."""

import lightning
import torch
from torch import nn


class Autoencoder(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encode, self.decode = nn.Linear(4, 4), nn.Linear(2, 4)

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        mean, raw = self.encode(x).chunk(2, -1)
        spread = nn.functional.softplus(raw)
        error = (self.decode(mean + spread * torch.randn_like(mean)) - x).abs().mean()
        divergence = (mean**2 + spread**2) / 2 - spread.log()  # guilty: log
        return error + 1e-3 * divergence.mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


torch.manual_seed(0)
rows = torch.randn(40, 4)
rows[24:28] = torch.tensor([[900.0], [-900.0], [900.0], [-900.0]])
trainer = lightning.Trainer(max_epochs=1, precision="bf16-mixed", barebones=True)
trainer.fit(model := Autoencoder(), torch.utils.data.DataLoader(rows, 8))
print(model.encode.weight.sum().item())
