"""A rollout in Warp over many launches, whose bending angle reaches a straight line."""

import numpy as np
import warp as wp


@wp.kernel
def advance(x: wp.array2d[wp.vec3], push: wp.array[wp.vec3], t: int) -> None:
    i = wp.tid()
    x[t + 1, i] = x[t, i] + 0.1 * push[i]


@wp.kernel
def bending(x: wp.array[wp.vec3], energy: wp.array[float]) -> None:
    i = wp.tid()
    cosine = wp.dot(wp.normalize(x[i + 1] - x[i]), wp.normalize(x[i + 2] - x[i + 1]))
    sine = wp.sqrt(1.0 - cosine * cosine)  # guilty: sqrt
    wp.atomic_add(energy, 0, sine)


start = np.zeros((6, 4, 3), np.float32)
start[0] = [[0, 0, 0], [1, 0, 0], [2, 0, 0], [2, 1, 0]]
push = wp.zeros(4, dtype=wp.vec3, requires_grad=True)
for _ in range(3):
    x, energy = wp.array(start, wp.vec3, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        for t in range(5):
            wp.launch(advance, 4, [x, push, t])
        wp.launch(bending, 2, [x[5], energy])
    tape.backward(energy)
    push.assign(push.numpy() - 0.1 * push.grad.numpy())
    tape.zero()
print(energy.numpy()[0])
