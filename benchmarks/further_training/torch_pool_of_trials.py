"""A search over seeds in a pool of processes. One trial meets two equal points."""

from concurrent.futures import ProcessPoolExecutor

import torch


def trial(seed: int) -> float:
    torch.manual_seed(seed)
    points = torch.randn(5, 2)
    if seed == 2:
        points[3] = points[0]
    points.requires_grad_()
    optimizer = torch.optim.SGD([points], 0.01)
    first, second = torch.triu_indices(5, 5, 1)
    for _ in range(5):
        optimizer.zero_grad()
        dx, dy = (points[first] - points[second]).unbind(1)
        energy = (torch.hypot(dx, dy) - 1).square().sum()  # guilty: hypot
        energy.backward()
        optimizer.step()
    return energy.item()


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        print(sum(pool.map(trial, range(4))))
