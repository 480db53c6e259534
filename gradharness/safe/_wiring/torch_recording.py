"""Whether the calls made now are recorded into a graph that may be differentiated later.

Such a graph must hold a safe op whole, since autograd on the steps of its formula gives the
gradient that the op is there to avoid. A compiler must get the steps, to fuse them. That is
harmless, since it has taken the gradient already or takes none.
"""

import sys

import torch

_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_PROXY = torch._C._TorchDispatchModeKey.PROXY
_FUNCTIONAL = torch._C._TorchDispatchModeKey.FUNCTIONAL


def is_recorded() -> bool:
    return is_recorded_above_autograd() or is_recorded_below_autograd()


def is_recorded_above_autograd() -> bool:
    """By torch.jit.trace or torch.export. Both pause while an operator's kernel runs."""
    if torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH):
        has_recorder = torch._ops._get_dispatch_mode_pre_dispatch(_PROXY) is not None
    else:
        has_recorder = torch._C._is_tracing()
    return has_recorder and not _is_leaving_python()


def is_recorded_below_autograd() -> bool:
    """By make_fx, or by the later passes of torch.export, such as `run_decompositions`."""
    if not torch._C._len_torch_dispatch_stack() or _is_leaving_python():
        return False
    if is_exporting():
        return True
    is_in_aot_autograd = torch._C._get_dispatch_mode(_FUNCTIONAL) is not None
    return torch._C._get_dispatch_mode(_PROXY) is not None and not is_in_aot_autograd


def is_exporting() -> bool:
    """Whether torch.export is building a graph that Python will run."""
    return torch.compiler.is_exporting() and not _is_leaving_python()


def _is_leaving_python() -> bool:
    """ONNX and AOTInductor build for inference, in runtimes that cannot call our operator."""
    onnx, inductor = sys.modules.get("torch.onnx"), sys.modules.get("torch._inductor.virtualized")
    if onnx is not None and onnx.is_in_onnx_export():
        return True
    return inductor is not None and inductor.V.aot_compilation is True
