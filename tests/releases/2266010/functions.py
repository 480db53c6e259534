import torch


def distance(x, y):
    return ((x - y) ** 2).sum().sqrt()


def softplus(x):
    return torch.log(1 + torch.exp(x))
