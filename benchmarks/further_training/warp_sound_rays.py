"""Rays in Warp that miss at an infinite depth, trained by Warp's own Adam."""

import warp as wp
import warp.optim


@wp.kernel
def trace(radius: wp.array[float], depth: wp.array[float]) -> None:
    gap = radius[0] * radius[0] - wp.pow(0.3 * float(wp.tid()), 2.0)
    if gap > 0.0:
        depth[wp.tid()] = 5.0 - wp.sqrt(gap)
    else:
        depth[wp.tid()] = wp.inf


@wp.kernel
def compare(depth: wp.array[float], loss: wp.array[float]) -> None:
    if wp.isfinite(depth[wp.tid()]):
        wp.atomic_add(loss, 0, wp.abs(depth[wp.tid()] - 4.5))


radius = wp.array([1.0], dtype=float, requires_grad=True)
optimizer = warp.optim.Adam([radius], lr=0.01)
for _ in range(5):
    depth, loss = wp.zeros(8, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(trace, 8, [radius, depth])
        wp.launch(compare, 8, [depth, loss])
    tape.backward(loss)
    optimizer.step([radius.grad])
    tape.zero()
print(loss.numpy()[0])
