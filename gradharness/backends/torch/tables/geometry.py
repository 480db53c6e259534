"""torch's vector ops and reductions, and the geometry that people write by hand."""

import torch
from torch.nn import functional

from gradharness.backends import traps
from gradharness.backends.table import Idiom

NATIVE = {
    # Vectors
    "norm_l1": lambda v: torch.linalg.vector_norm(v, ord=1, dim=-1),
    "norm_inf": lambda v: torch.linalg.vector_norm(v, ord=torch.inf, dim=-1),
    "normalize": lambda v, eps: functional.normalize(v, dim=-1, eps=eps),
    # Its eps is added to each difference, which makes another function.
    "distance": lambda a, b: functional.pairwise_distance(a, b, eps=0.0),
    "cosine_similarity": lambda a, b, eps: functional.cosine_similarity(a, b, dim=-1, eps=eps),
    # Reductions
    "logsumexp": lambda v: torch.logsumexp(v, dim=-1),
    "softmax": lambda v: torch.softmax(v, dim=-1),
    "prod": lambda v: torch.prod(v, dim=-1),
    "std": lambda v, correction: torch.std(v, dim=-1, correction=correction),
    "amax": lambda v: torch.amax(v, dim=-1),
    "amax.max": lambda v: torch.max(v, dim=-1).values,
}


def length(v: torch.Tensor) -> torch.Tensor:
    return torch.linalg.norm(v, dim=-1)


def cosine(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a * b).sum(-1) / (length(a) * length(b))


def half_angle_quaternion(v: torch.Tensor) -> torch.Tensor:
    angle = length(v)[..., None]
    return torch.concatenate([v / angle * torch.sin(angle / 2), torch.cos(angle / 2)], -1)


def rodrigues(v: torch.Tensor) -> torch.Tensor:
    angle = length(v)[..., None, None]
    identity = torch.eye(3, dtype=v.dtype, device=v.device)
    k = torch.linalg.cross(identity.expand(*v.shape, 3), v[..., None, :] / angle)
    return identity + torch.sin(angle) * k + (1 - torch.cos(angle)) * (k @ k)


def acos_rotvec(q: torch.Tensor) -> torch.Tensor:
    q = torch.where(q[..., 3:] < 0, -q, q)
    w = q[..., 3:]
    return 2 * torch.acos(w) * q[..., :3] / torch.sqrt(1 - w * w)


IDIOMS = {
    "normalize.divide": Idiom(
        lambda v, eps: v / length(v)[..., None], traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "distance.sqrt_dot": Idiom(
        lambda a, b: torch.sqrt(((a - b) ** 2).sum(-1)), traps.ROOT_OF_SQUARES
    ),
    "cosine_similarity.divide": Idiom(
        lambda a, b, eps: cosine(a, b), traps.DIVIDES_BY_LENGTH, params={"eps": 0.0}
    ),
    "angle_between.acos_dot": Idiom(lambda a, b: torch.acos(cosine(a, b)), traps.ACOS_OF_COSINE),
    "angle_between.atan2_cross": Idiom(
        lambda a, b: torch.atan2(length(torch.linalg.cross(a, b)), (a * b).sum(-1)),
        traps.ROOT_OF_CROSS,
        lengths=(3,),
    ),
    "logsumexp.log_exp": Idiom(lambda v: torch.log(torch.exp(v).sum(-1)), traps.UNSHIFTED_EXPS),
    "softmax.quotient": Idiom(
        lambda v: torch.exp(v) / torch.exp(v).sum(-1)[..., None], traps.UNSHIFTED_EXPS
    ),
    "std.sqrt_var": Idiom(
        lambda v, correction: torch.sqrt(v.var(-1, correction=0)),
        traps.ROOT_OF_VARIANCE,
        params={"correction": 0.0},
    ),
    "rotvec_to_quat.divide": Idiom(half_angle_quaternion, traps.DIVIDES_BY_ANGLE),
    "rotvec_to_matrix.rodrigues": Idiom(rodrigues, traps.DIVIDES_BY_ANGLE),
    "quat_to_rotvec.acos": Idiom(acos_rotvec, traps.ACOS_OF_W),
}
