"""The `reduction` argument of losses."""

from torch import Tensor

from gradharness.dropin.torch._warning import warn

REDUCTIONS = ("none", "mean", "sum")


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """Either of the two older arguments overrides `reduction`. Each is true by default."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        chosen = "none"
    else:
        chosen = "mean" if size_average is None or size_average else "sum"
    message = f"torch has deprecated size_average and reduce: pass reduction={chosen!r}"
    warn(message, stacklevel=4)
    return chosen


def total(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()
