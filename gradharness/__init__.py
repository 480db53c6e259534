"""The conformance suite for automatic differentiation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gradharness.api import assert_conforms, check
    from gradharness.diagnosis.calls import diagnose, watch
    from gradharness.diagnosis.model import NonFiniteGradient
    from gradharness.errors import UsageError
    from gradharness.frameworks.jax.gradcheck import check_grads as check_grads
    from gradharness.frameworks.torch.gradcheck import gradcheck as gradcheck
    from gradharness.frameworks.torch.gradcheck import gradgradcheck as gradgradcheck
    from gradharness.run.witnesses import reproduce
    from gradharness.suite.unittest_cases import ConformanceCase
    from gradharness.version import __version__ as __version__

# Without the gradient checks, each of which imports its framework.
__all__ = [
    "ConformanceCase",
    "NonFiniteGradient",
    "UsageError",
    "assert_conforms",
    "check",
    "diagnose",
    "reproduce",
    "watch",
]

# Imported on first use, since the safe ops and the pytest plugin must not pull in the harness.
_HOMES = {
    "ConformanceCase": "gradharness.suite.unittest_cases",
    "NonFiniteGradient": "gradharness.diagnosis.model",
    "UsageError": "gradharness.errors",
    "__version__": "gradharness.version",
    "assert_conforms": "gradharness.api",
    "check": "gradharness.api",
    "check_grads": "gradharness.frameworks.jax.gradcheck",
    "diagnose": "gradharness.diagnosis.calls",
    "gradcheck": "gradharness.frameworks.torch.gradcheck",
    "gradgradcheck": "gradharness.frameworks.torch.gradcheck",
    "load_ipython_extension": "gradharness.diagnosis.calls",
    "reproduce": "gradharness.run.witnesses",
    "unload_ipython_extension": "gradharness.diagnosis.calls",
    "watch": "gradharness.diagnosis.calls",
}


def __getattr__(name: str) -> Any:
    if name == "dropin":
        return import_module("gradharness.dropin")
    if name not in _HOMES:
        raise AttributeError(f"module 'gradharness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
