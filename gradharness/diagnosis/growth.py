"""How the loss and the weights grew over the last steps of a run that diverged."""

import math
from collections import deque
from collections.abc import Mapping

LOSS, WEIGHTS = "the loss", "the largest norm of a weight"

_STEPS_KEPT = 64
_STEPS_SHOWN = 5
_FACTOR = 100


class History:
    def __init__(self) -> None:
        self._steps: deque[tuple[int, Mapping[str, float]]] = deque(maxlen=_STEPS_KEPT)

    def add(self, step: int, sizes: Mapping[str, float]) -> None:
        self._steps.append((step, sizes))

    def growth(self) -> str | None:
        """None unless one of them ends far above its least."""
        return "\n".join(filter(None, map(self._growth_of, (LOSS, WEIGHTS)))) or None

    def _growth_of(self, name: str) -> str | None:
        series = [(k, x[name]) for k, x in self._steps if math.isfinite(x.get(name, math.nan))]
        sizes = [abs(size) for _, size in series]
        # A size that starts near 0 grows by any factor in a sound run.
        floor = max(min(sizes, default=0), 1)
        if not sizes or sizes[-1] < _FACTOR * floor:
            return None
        start = max((k for k, size in enumerate(sizes) if size <= 2 * floor), default=0)
        span = len(series) - 1 - start
        places = {start + round(k * span / (_STEPS_SHOWN - 1)) for k in range(_STEPS_SHOWN)}
        shown = [series[k] for k in sorted(places)]
        return f"{name} grew: " + ", ".join(f"{size:.3g} at step {step}" for step, size in shown)
