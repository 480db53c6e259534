"""A view of a tensor, as functions that share no memory."""

from torch import Tensor


class Window:
    def __init__(self, base: Tensor, view: Tensor) -> None:
        self._layout = base.shape, base.stride()
        self._place = view.shape, view.stride(), view.storage_offset() - base.storage_offset()

    def _laid_out(self, base: Tensor) -> Tensor:
        return base.new_empty_strided(*self._layout).copy_(base)

    def read(self, base: Tensor) -> Tensor:
        return self._laid_out(base).as_strided(*self._place)

    def write(self, base: Tensor, part: Tensor) -> Tensor:
        whole = self._laid_out(base)
        whole.as_strided(*self._place).copy_(part)
        return whole
