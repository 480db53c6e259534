"""Telling whether tensors are finite, with one read from the device for all of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

_MEASURED = (torch.float32, torch.float64, torch.bfloat16, torch.complex64, torch.complex128)


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured, which forbids any read."""
    try:
        return bool(torch.cuda.is_current_stream_capturing())
    except RuntimeError:  # a build without CUDA, or a machine without its driver
        return False


@contextmanager
def unobserved() -> Iterator[None]:
    """For our own use of tensors: outside every mode, transform and graph."""
    with torch._C.DisableTorchFunction(), torch.no_grad():
        if torch._C._are_functorch_transforms_active():
            with temporarily_clear_interpreter_stack():
                yield
        else:
            yield


def unbatched(tensor: Tensor) -> tuple[Tensor, list[int]]:
    """Without the wrappers of `torch.func`, and the levels of `vmap` of its first axes."""
    if _functorch.is_legacy_batchedtensor(tensor):
        return torch._remove_batch_dim(tensor, 1, 1, 0), [0]
    if not _functorch.is_functorch_wrapped_tensor(tensor):
        return tensor, []
    inner, levels = unbatched(_functorch.get_unwrapped(tensor))
    if not _functorch.is_batchedtensor(tensor):
        return inner, levels
    axis = len(levels) + _functorch.maybe_get_bdim(tensor)
    return inner.movedim(axis, len(levels)), [*levels, _functorch.maybe_get_level(tensor)]


def numbers_of(tensor: Tensor) -> Tensor:
    """Those that this process holds, in a dense tensor."""
    own = unbatched(getattr(tensor, "_local_tensor", tensor))[0]
    if own.is_nested or own.layout != torch.strided:
        own = own._values() if own.is_sparse else own.values()
    if own.is_meta or own._is_zerotensor() or not own.untyped_storage().nbytes():
        return torch.zeros(0)  # as a weight that FSDP has freed
    return own


def norms(tensors: Sequence[Tensor]) -> list[Tensor]:
    """They stay on the device. A norm can overflow by itself, so `is_finite` has the last word."""
    dense = [*map(numbers_of, tensors)]
    if all(x.dtype in _MEASURED for x in dense):
        return list(torch._foreach_norm(dense)) if dense else []
    return [_norm(x) for x in dense]


def _norm(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.float16:
        return torch.linalg.vector_norm(tensor, dtype=torch.float32)
    return torch.linalg.vector_norm(tensor if tensor.dtype in _MEASURED else tensor.float())


def joined(scalars: Sequence[Tensor]) -> Tensor:
    device = next((x.device for x in scalars if not x.is_cpu), None)
    # A copy from the host does not wait for the device.
    return torch.stack([x.to(device, non_blocking=True) for x in scalars] if device else scalars)


def read(*groups: Sequence[Tensor]) -> list[list[float]]:
    """The one read."""
    scalars = [x for group in groups for x in group]
    numbers = iter(joined(scalars).tolist() if scalars else ())
    return [[next(numbers) for _ in group] for group in groups]


def is_finite(tensor: Tensor) -> bool:
    own = numbers_of(tensor)
    return bool((own.float() if own.itemsize == 1 else own).isfinite().all())


def first_bad(tensor: Tensor) -> list[int]:
    """The index of a NaN, or else of an infinity. Empty if it has neither."""
    own = numbers_of(tensor)
    bad = own.isnan() if own.isnan().any() else own.isinf()
    return (
        [*map(int, torch.unravel_index(bad.flatten().byte().argmax(), own.shape))]
        if bad.any()
        else []
    )


def failing_sample(tensors: Iterable[Tensor]) -> dict[int, int]:
    """Under `vmap`, the index at each level at which one of them is not finite."""
    for tensor in tensors:
        if index := first_bad(tensor):
            return dict(zip(unbatched(tensor)[1], index, strict=False))
    return {}
