"""A step in a CUDA graph. No Python runs in its replays, so each is screened once it has ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch

Screen = Callable[[], None]


@contextmanager
def screening_replays(captured: list[Screen]) -> Iterator[None]:
    """The watcher adds a screen to the list for each step that it meets during a capture."""
    graph = torch.cuda.CUDAGraph
    end, replay = graph.capture_end, graph.replay
    screens: WeakKeyDictionary[Any, list[Screen]] = WeakKeyDictionary()

    @wraps(end)
    def capture_end(self: Any, *args: Any, **kwargs: Any) -> Any:
        screens[self], captured[:] = list(captured), []
        return end(self, *args, **kwargs)

    @wraps(replay)
    def screened_replay(self: Any) -> None:
        replay(self)
        for screen in screens.get(self, ()):
            screen()

    with (
        patch.object(graph, "capture_end", capture_end),
        patch.object(graph, "replay", screened_replay),
    ):
        yield
