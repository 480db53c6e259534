"""MAML by torch.func, with spectral normalisation, a compiled head and hooks."""

import torch
from torch import nn
from torch.func import functional_call, grad, vmap

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
head = nn.utils.parametrizations.spectral_norm(nn.Linear(1, 1))
head.register_full_backward_hook(lambda *_: None)
compiled = torch.compile(nn.Softplus(), backend="aot_eager")
optimizer = torch.optim.Adam([*net.parameters(), *head.parameters()], 1e-2)


def error(weights: dict, x: torch.Tensor) -> torch.Tensor:
    return (functional_call(net, weights, x) - x.sin()).square().mean()


def adapted(x: torch.Tensor) -> torch.Tensor:
    weights = dict(net.named_parameters())
    slopes = grad(error)(weights, x)
    return error({name: weights[name] - 0.1 * slopes[name] for name in weights}, -x)


for _ in range(5):
    optimizer.zero_grad()
    loss = compiled(head(vmap(adapted)(torch.randn(3, 6, 1))[:, None])).mean()
    loss.backward()
    optimizer.step()
print(loss.item())
