"""An optimiser's `step`. Its many small calls are no part of a loss, and are not followed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from gradharness.frameworks.torch.watcher.following import Follower, keep_from_dynamo, own_follower
from gradharness.record.sites import definition_of, is_installed


@contextmanager
def watching_optimizers(after_an_update: Callable[[Any], None]) -> Iterator[None]:
    def before(optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if torch.compiler.is_compiling():
            return None
        follower = own_follower()
        if not follower or _is_the_users(type(optimizer).step) or not follower.step_aside():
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


@cache
def _is_the_users(step: Any) -> bool:
    """Then a fault in its `step` is worth following to the line."""
    file = definition_of(step).file
    return bool(file) and not is_installed(file)


def _within(follower: Follower, closure: Callable[..., Any]) -> Callable[..., Any]:
    """It computes the loss. If it raises, the mode stays, since `step` will not end as usual."""

    def followed(*args: Any, **kwargs: Any) -> Any:
        follower.step_back()
        loss = closure(*args, **kwargs)
        follower.step_aside()
        return loss

    return followed
