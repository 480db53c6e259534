"""The stable formulas. Every module here is loaded, and each `@op` in it joins every framework."""

import importlib
import pkgutil

from gradharness.safe._graph.registry import OPS, OpDefinition


def ops_for(framework: str) -> dict[str, OpDefinition]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return {name: op for name, op in sorted(OPS.items()) if framework not in op.skip}
