"""Points that Hypothesis draws for a run, and simpler forms of the ones that fail."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.samples.drawing import BYTES_PER_NUMBER, Decoder
from gradharness.samples.grid import CODE, distinct, shortened, wanted
from gradharness.spec.problem import Problem
from gradharness.store import Slot

_BATCH_BYTES = 3072
# More numbers are shortened all at once: each candidate needs a hull, which is dear for vectors.
_MAX_SHRUNK_SINGLY = 2


def drawn_points(problem: Problem, fmt: Format, seed: int, count: int, where: str | None) -> Floats:
    """Up to `count` points, the same for every backend."""
    if count == 0:
        return np.empty((0, problem.n))

    def draw() -> Floats:
        data = _draw_bytes(
            count * problem.n * BYTES_PER_NUMBER, f"{seed} {problem.digest} {fmt.name}"
        )
        points = distinct(Decoder(problem, fmt).points(data))
        return points[wanted(problem, points, where)]

    return Slot("samples", CODE, (problem.digest, fmt.name, where, seed, count)).get(draw)


def _draw_bytes(size: int, seed: str) -> bytes:
    import hypothesis  # slow to import, and not needed once the cache is warm
    from hypothesis.strategies import binary

    batches: list[bytes] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        # The first example is always the simplest, all zeros.
        max_examples=size // _BATCH_BYTES + 2,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(binary(min_size=_BATCH_BYTES, max_size=_BATCH_BYTES))
    def collect(batch: bytes) -> None:
        batches.append(batch)

    collect()
    return b"".join(batches[1:])[:size].ljust(size, b"\0")


def shrink(
    fmt: Format, point: Floats, still_fails: Callable[[Floats], NDArray[np.bool_]]
) -> Floats:
    """A point that fails alike, with each number as short as it can be.

    All shorter forms of a number go to the backend in one batch, which is far quicker than
    Hypothesis's one example at a time.
    """
    if len(point) > _MAX_SHRUNK_SINGLY:
        together = fmt.round([shortened(point, digits) for digits in (1, 2, 4)])
        candidates = distinct(np.vstack([together[np.isfinite(together).all(axis=1)], point]))
        return candidates[failing.argmax()] if (failing := still_fails(candidates)).any() else point
    for column in range(len(point)):
        number = point[column : column + 1]
        forms = [
            np.array([0.0, 1.0]),
            *(shortened(number, digits) for digits in range(1, 17)),
            number,
        ]
        candidates = np.tile(point, (len(forms) + 1, 1))
        candidates[:, column] = fmt.round(np.concatenate(forms))
        candidates = distinct(candidates[np.isfinite(candidates[:, column])])
        if (failing := still_fails(candidates)).any():
            point = candidates[failing.argmax()]
    return point
