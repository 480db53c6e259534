import torch


def softplus(x):
    return torch.log(1 + torch.exp(x))


def scaled_gap(v, level, gain):
    return gain * (v.amax(-1) - level).relu()
