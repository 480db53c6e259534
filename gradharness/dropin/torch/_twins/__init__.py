"""The drop-ins, a family to a module. Importing one registers what it holds."""

from gradharness.dropin.torch._twins import (  # noqa: F401
    activations,
    attention,
    binary,
    cross_entropy,
    distances,
    layers,
    losses,
    matrices,
    norms,
    reductions,
    scans,
    softmax,
    unary,
)
