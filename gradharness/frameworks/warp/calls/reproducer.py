"""Standalone Warp scripts: the very kernel that was judged, launched on one point."""

import math

from gradharness.backends import running, scripts
from gradharness.backends.base import Call
from gradharness.frameworks.warp.calls import signatures, source
from gradharness.vocabulary import ORDER


def write_reproducer(call: Call, way: str, output: int, row: int) -> str:
    method = way or source.ways_of(call)[0]
    kind = source.kernel_kind(method)
    taped = kind == source.TAPE and method != "value"
    names = scripts.argument_names(call)
    numbers = running.count_numbers(call)
    results = math.prod(call.result_shape)
    width = results if taped else results * numbers ** ORDER[call.mode]
    grad = ", requires_grad=True" if taped else ""

    lines = ["wp.config.log_level = wp.LOG_WARNING"]
    if call.implementation.kind == "user":
        lines.append("wp.config.cache_kernels = False  # its hash misses builtins in closures")
    lines.append(f'wp.set_device("{call.device}")')
    types = signatures.argument_types(call)
    for name, points, dtype in zip(names, call.args.values(), types, strict=True):
        lines.append(f"{name} = wp.array([{scripts.literal(points[0])}], dtype={dtype}{grad})")
    lines.append(f"out = wp.zeros((1, {width}), dtype=real{grad})")
    values = source.scalar_inputs(call, kind)
    extra = [str(one) if isinstance(one, int) else scripts.literal(one) for one in values]
    inputs = ", ".join([*names, *extra])
    launch = f"wp.launch(kernel, dim=1, inputs=[{inputs}], outputs=[out])"
    if taped:
        seed = [
            call.cotangent if method == "reverse" and k == output else 0.0 for k in range(results)
        ]
        lines += [
            "with wp.Tape() as tape:",
            f"    {launch}",
            f"tape.backward(grads={{out: wp.array([{seed}], dtype=real)}})",
            f"numbers = np.concatenate([k.grad.numpy().ravel() for k in [{', '.join(names)}]])",
        ]
    else:
        first = (output * numbers + row if call.mode == "second" else output) * numbers
        part = "" if method == "value" else f", {first}:{first + numbers}"
        lines += [launch, f"numbers = out.numpy()[0{part}]"]
    if call.dtype == "bfloat16":
        lines.append("numbers = (numbers.view(np.uint16).astype(np.uint32) << 16).view(np.float32)")
    lines.append("print(*map(float, numbers))")
    return source.module_text(call, kind, standalone=True) + "\n" + "\n".join(lines) + "\n"
