"""Under torch.fx.symbolic_trace, an op is one node that calls the public function."""

import importlib
from typing import Any

from torch.fx import Proxy

from gradharness.safe._graph.registry import OPS


def record(proxy: Proxy, name: str, values: list[Any], dim: Any, keepdim: Any) -> Proxy:
    function = getattr(importlib.import_module("gradharness.safe.torch"), name)
    options = {"dim": dim, "keepdim": keepdim} if OPS[name].takes_any_length else {}
    return proxy.tracer.create_proxy("call_function", function, tuple(values), options)
