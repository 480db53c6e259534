"""An optimiser's `step`. Its many small calls are no part of a loss, so they run outside the mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from gradharness.frameworks.torch.watcher.following import Follower, keep_from_dynamo, own_follower


@contextmanager
def watching_optimizers(after_an_update: Callable[[Any], None]) -> Iterator[None]:
    def before(optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_compiling():
            return None
        if not (follower := own_follower()) or not follower.step_aside():
            return None

        def followed(closure: Any) -> Any:
            return _within(follower, closure) if callable(closure) else closure

        return (args[0], *map(followed, args[1:])), {k: followed(x) for k, x in kwargs.items()}

    def after(optimizer: Any, *_: Any) -> None:
        if not torch.compiler.is_compiling():
            if follower := own_follower():
                follower.step_back()
            after_an_update(optimizer)

    keep_from_dynamo(before.__code__, after.__code__)
    with register_optimizer_step_pre_hook(before), register_optimizer_step_post_hook(after):
        yield


def _within(follower: Follower, closure: Callable[..., Any]) -> Callable[..., Any]:
    """It computes the loss. If it raises, the mode stays, since `step` will not end as usual."""

    def followed(*args: Any, **kwargs: Any) -> Any:
        follower.step_back()
        loss = closure(*args, **kwargs)
        follower.step_aside()
        return loss

    return followed
