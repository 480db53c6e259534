"""What people write by hand in torch, beyond gradharness.backends.array_idioms."""

import torch

from gradharness.backends import traps
from gradharness.backends.table import Idiom


def rodrigues(v: torch.Tensor) -> torch.Tensor:
    angle = torch.linalg.norm(v, dim=-1)[..., None, None]
    identity = torch.eye(3, dtype=v.dtype, device=v.device)
    k = torch.linalg.cross(identity.expand(*v.shape, 3), v[..., None, :] / angle)
    return identity + torch.sin(angle) * k + (1 - torch.cos(angle)) * (k @ k)


IDIOMS = {
    "norm.sqrt_dot": Idiom(lambda v: torch.sqrt((v * v).sum(-1)), traps.ROOT_OF_SQUARES),
    "log_sigmoid.composed": Idiom(lambda x: torch.log(torch.sigmoid(x)), traps.SIGMOID_UNDERFLOWS),
    "rotvec_to_matrix.rodrigues": Idiom(rodrigues, traps.DIVIDES_BY_ANGLE),
}
