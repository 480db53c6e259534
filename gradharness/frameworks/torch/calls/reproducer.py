"""Standalone torch scripts that repeat, for one point, what `modes` does for a batch."""

from gradharness.backends import running, scripts
from gradharness.backends.base import Call
from gradharness.frameworks.torch.calls import precision, transforms
from gradharness.frameworks.torch.calls.compiled import BLOCK
from gradharness.frameworks.torch.calls.tensors import BESIDE_ZEROS, LANES


def write_reproducer(call: Call, way: str, output: int, row: int) -> str:
    *methods, layout = way.split() or ["inductor" if call.compiled else "contiguous"]
    method = methods[0] if methods else running.methods_of(call)[0]
    names = scripts.argument_names(call)
    f, definition = scripts.define_function(call, names)
    if layout == "sample":
        definition += [
            f"point = {f}  # it takes one sample; this makes a batch of it",
            f"{f} = lambda *args: torch.as_tensor(",
            f"    point(*(k[0] for k in args)), dtype=torch.{call.dtype}{_device(call)}",
            ")[None]",
        ]
    imports = ["import torch"]
    if call.compiled and method == "forward":
        body = _compiled_forward(call, f, names, output)
    elif method in transforms.METHODS:
        body = _transformed(call, method, f, output, row)
    else:
        if call.compiled:
            definition.append(f"{f} = torch.compile({f}, fullgraph=True)")
        if "forward" in method or method == running.ZERO_TANGENTS:
            imports.append("from torch.autograd import forward_ad")
        may_be_constant = call.implementation.kind == "user" and bool(way)
        body = _body(call, method, f, names, output, row, may_be_constant)
    leaves = method not in ("value", "forward", running.ZERO_TANGENTS, *transforms.METHODS) or (
        call.compiled and method == "value"
    )
    inputs = _inputs(call, names, layout, leaves)
    definition += [] if call.device == "cpu" else [precision.FOR_A_SCRIPT]
    lines = [*scripts.header(call.implementation.preamble, imports), *definition, *inputs, *body]
    return "\n".join(lines) + "\n"


def _device(call: Call) -> str:
    return "" if call.device == "cpu" else f', device="{call.device}"'


def _inputs(call: Call, names: list[str], layout: str, leaves: bool) -> list[str]:
    size = {"sample": 1, "inductor": BLOCK}.get(layout, LANES)
    lines = [] if size == 1 else [f"# {size} copies: vectorised and scalar code can disagree."]
    for name, array in zip(names, call.args.values(), strict=True):
        point = scripts.literal(array[0])
        lines.append(
            f"{name} = torch.tensor([{point}] * {size}, dtype=torch.{call.dtype}{_device(call)})"
        )
        if layout == "strided":
            lines.append(f"{name} = torch.stack([{name}, {name}], -1)[..., 0]  # not contiguous")
        if layout == BESIDE_ZEROS and array.ndim > 1:
            lines.append(f"{name}[-1] = 0  # a zero anywhere in the batch changes the formula")
    leaf = ".requires_grad_()" if leaves else ""
    return [*lines, f"args = [{', '.join(name + leaf for name in names)}]"]


def _seed(name: str, like: str, shape: tuple[int, ...], entry: int, size: str) -> list[str]:
    if not shape:
        return [f"{name} = {like}.new_full({like}.shape, {size})"]
    return [
        f"{name} = {like}.new_zeros({like}.shape)",
        f"{name}[:{scripts.subscript(shape, entry)}] = {size}",
    ]


def _body(
    call: Call, method: str, f: str, names: list[str], output: int, row: int, may_be_constant: bool
) -> list[str]:
    run = [f"result = {f}(*args)"]
    if may_be_constant and method != "forward":
        run.append("result.requires_grad_()  # in case this branch returns a constant")
    size = scripts.seed_literal(call)
    seed = _seed("seed", "result", call.result_shape, output, size)
    entry = scripts.subscript(call.result_shape, output)
    argument, place = scripts.locate(call, row if call.mode == "second" else 0)
    shape = running.point_shapes(call)[argument]
    show = "print(*torch.cat([k[0].flatten() for k in gradients]).tolist())"
    gradient = f"torch.autograd.grad(result, args[{argument}], seed, create_graph=True, "
    gradient = f"(gradient,) = {gradient}materialize_grads=True)"
    if method == "value":
        return [f"print(*{f}(*args)[0].flatten().tolist())"]
    if method in ("reverse", running.ZERO_COTANGENT):
        if method == running.ZERO_COTANGENT:
            seed = [
                "seed = result.new_zeros(result.shape)  # as in the unselected branch of a where"
            ]
        pull = "gradients = torch.autograd.grad(result, args, seed, materialize_grads=True)"
        return [*run, *seed, pull, show]
    if method == running.REVERSE_OVER_REVERSE:
        return [
            *run,
            *seed,
            gradient,
            *_seed("row", "gradient", shape, place, size),
            "gradients = [torch.zeros_like(k) for k in args]",
            "if gradient.requires_grad:",
            "    gradients = torch.autograd.grad(gradient, args, row, materialize_grads=True)",
            show,
        ]
    if method == running.ZERO_TANGENTS:
        count = running.count_numbers(call)
        return [
            "with forward_ad.dual_level():",
            "    args = [forward_ad.make_dual(k, k.new_zeros(k.shape)) for k in args]",
            f"    tangent = forward_ad.unpack_dual({f}(*args)).tangent",
            f"    print(*[0.0 if tangent is None else tangent[0{entry}].item()] * {count})",
        ]
    steps, moved = run, "result"
    if method == running.FORWARD_OVER_REVERSE:
        steps, moved, entry = [*run, *seed, gradient], "gradient", scripts.subscript(shape, place)
    return [
        "",
        "def derivative(args, i, k):",
        '    """By entry k of argument i, with the other arguments constant."""',
        "    direction = args[i].new_zeros(args[i].shape)",
        f"    direction.view(len(direction), -1)[:, k] = {size}",
        "    with forward_ad.dual_level():",
        "        args = [*args[:i], forward_ad.make_dual(args[i], direction), *args[i + 1 :]]",
        *(f"        {step}" for step in steps),
        f"        tangent = forward_ad.unpack_dual({moved}).tangent",
        f"        return 0.0 if tangent is None else tangent[0{entry}].item()",
        "",
        f"print(*(derivative(args, i, k) for i in range({len(names)})"
        " for k in range(args[i][0].numel())))",
    ]


def _transformed(call: Call, method: str, f: str, output: int, row: int) -> list[str]:
    argument, place = scripts.locate(call, row)
    lines = [
        "",
        "def unit(like, k):",
        "    seed = like.new_zeros(like.shape)",
        f"    seed.view(len(seed), -1)[:, k] = {scripts.seed_literal(call)}",
        "    return seed",
        "",
        "def tangent(f, i, k):",
        "    alone = lambda args: lambda moved: f(*args[:i], moved, *args[i + 1 :])",
        "    return lambda *args: torch.func.jvp(alone(args), (args[i],), (unit(args[i], k),))[1]",
        "",
        "def gradients(f, k):",
        "    return lambda *args: torch.func.vjp(f, *args)[1](unit(f(*args), k))",
        "",
    ]
    if method == running.FORWARD_OVER_FORWARD:
        lines.append(f"first = tangent({f}, {argument}, {place})")
        place = output
    else:
        lines.append(f"first = lambda *args: gradients({f}, {output})(*args)[{argument}]")
    if method == transforms.REVERSE_OVER_REVERSE:
        numbers = f"torch.cat([k[0].flatten() for k in gradients(first, {place})(*args)]).tolist()"
        return [*lines, f"print(*{numbers})"]
    return [
        *lines,
        "entries = [(i, k) for i, arg in enumerate(args) for k in range(arg[0].numel())]",
        f"print(*(tangent(first, i, k)(*args)[0].flatten()[{place}].item() for i, k in entries))",
    ]


def _compiled_forward(call: Call, f: str, names: list[str], output: int) -> list[str]:
    entry = scripts.subscript(call.result_shape, output)
    listed = ", ".join(names)
    lines = ["numbers = []"]
    for name in names:
        push = f"torch.func.jvp(lambda {name}: {f}({listed}), ({name},), (direction,))[1]"
        lines += [
            f"tangent = lambda {listed}, direction: {push}",
            "derivative = torch.compile(tangent, fullgraph=True)",
            f"for k in range({name}[0].numel()):",
            f"    direction = torch.zeros_like({name})",
            f"    direction.view(len(direction), -1)[:, k] = {scripts.seed_literal(call)}",
            f"    numbers.append(derivative(*args, direction)[0{entry}].item())",
        ]
    return [*lines, "print(*numbers)"]
