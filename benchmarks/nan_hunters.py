"""`python -m benchmarks.nan_hunters TOOL SCRIPT` runs a script under a framework's own NaN hunter.

It prints `alarm`, with each line of the script that the tool names as the innermost.
"""

import os
import re
import runpy
import sys
import traceback
import warnings
from typing import Any, NoReturn

tool, script = sys.argv[1:]


def alarm(tracebacks: list[str]) -> NoReturn:
    lines = [re.findall(rf'{re.escape(script)}", line (\d+)', text)[-1:] for text in tracebacks]
    print("alarm", *(line for own in lines for line in own), flush=True)
    os._exit(0)


def checkify_each_gradient() -> None:
    """What a user would wrap by hand."""
    import jax
    from jax._src import api
    from jax.experimental import checkify

    plain = api.value_and_grad

    def report(error: Any) -> None:
        if found := error.get_exception():
            alarm(["".join(traceback.format_tb(found.traceback_info.as_python_traceback()))])

    def value_and_grad(*given: Any, **options: Any) -> Any:
        checked = checkify.checkify(plain(*given, **options), checkify.float_checks)

        def call(*args: Any) -> Any:
            error, result = checked(*args)
            jax.debug.callback(report, error)
            return result

        return call

    jax.value_and_grad = api.value_and_grad = value_and_grad


if tool == "detect_anomaly":
    import torch

    torch.autograd.set_detect_anomaly(True)
elif tool == "debug_nans":
    os.environ["JAX_DEBUG_NANS"] = "1"
else:
    checkify_each_gradient()

with warnings.catch_warnings(record=True) as caught:
    try:
        runpy.run_path(script, run_name="__main__")
    except (FloatingPointError, RuntimeError) as error:
        told = "".join(traceback.format_exception(error)).split("Traceback (most recent call last)")
        alarm([*told, *(str(warning.message) for warning in caught)])
