"""Faulty functions and their correct twins, under the check and under its rivals."""

import copy
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.measuring import Row
from benchmarks.pairs import FAMILIES, Twin, pairs_of
from benchmarks.verdicts import checked

_MOST_DENSE = 10_000  # numbers

# True is an alarm. A rival gets the example alone, in float64 where the function takes that.
Rival = Callable[[Twin], bool]


def gradcheck(twin: Twin, fast: bool) -> bool:
    """A module's weights are given to it too, as its documentation does not say to do."""
    import torch

    def widened(x: Any) -> Any:
        is_floating = isinstance(x, torch.Tensor) and x.is_floating_point()
        return x.detach().double().requires_grad_() if is_floating else x

    function, args = twin.function, [*map(widened, twin.like)]
    if isinstance(function, torch.nn.Module):
        module, count = copy.deepcopy(function).double(), len(args)
        weights = dict(module.named_parameters())
        args += weights.values()

        def function(*own: Any) -> Any:
            given = dict(zip(weights, own[count:], strict=True))
            return torch.func.functional_call(module, given, own[:count])

    if not fast and sum(x.numel() for x in args if torch.is_tensor(x)) > _MOST_DENSE:
        raise MemoryError("its Jacobian is too large")

    def seeded(*own: Any) -> Any:
        torch.manual_seed(0)
        return function(*own)

    return not torch.autograd.gradcheck(seeded, args, fast_mode=fast, raise_exception=False)


def check_grads(twin: Twin) -> bool:
    import jax
    from jax.test_util import check_grads

    leaves, structure = jax.tree.flatten((twin.function, twin.like))
    places = [
        k
        for k, x in enumerate(leaves)
        if isinstance(x, jax.Array) and jax.numpy.issubdtype(x.dtype, jax.numpy.floating)
    ]

    def function(*arrays: Any) -> Any:
        given = dict(zip(places, arrays, strict=True))
        own, args = structure.unflatten([given.get(*each) for each in enumerate(leaves)])
        return own(*args)

    with jax.enable_x64(True):
        try:
            check_grads(
                jax.jit(function), [leaves[k].astype("float64") for k in places], 1, ["rev"]
            )
        except AssertionError:
            return True
    return False


def gradcheck_tape(twin: Twin) -> bool:
    import warp as wp
    import warp.autograd

    with wp.Tape() as tape:
        twin.function(*twin.like)
    return not warp.autograd.gradcheck_tape(tape, raise_exception=False, show_summary=False)


_OF_TORCH: dict[str, Rival] = {
    "`gradcheck`": partial(gradcheck, fast=False),
    "`gradcheck`, fast mode": partial(gradcheck, fast=True),
}
RIVALS: dict[str, dict[str, Rival]] = {
    "of_torch": _OF_TORCH,
    "of_triton": _OF_TORCH,
    "of_jax": {"`check_grads`": check_grads},
    "of_warp": {"Warp's `gradcheck_tape`": gradcheck_tape},
}


def _alarm(rival: Rival, twin: Twin) -> bool | None:
    """None if it cannot run the function."""
    try:
        return rival(twin)
    except Exception:
        return None


def measure() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    ours: dict[str, list[bool]] = {}
    theirs: dict[str, dict[str, list[bool | None]]] = {}
    reports = 0
    for family in FAMILIES:
        for name, pair in pairs_of(family).items():
            reports += bool(pair.report)
            both = [checked(name, pair.make(faulty)) for faulty in (True, False)]
            ours[name] = [bool(both[0].failure), bool(both[1].failure or both[1].refusal)]
            for title, rival in RIVALS[family].items():
                alarms = [_alarm(rival, pair.make(faulty)) for faulty in (True, False)]
                theirs.setdefault(title, {})[name] = alarms
            print(name, ours[name], [x.get(name) for x in theirs.values()], file=sys.stderr)
    found, false = (sum(alarms[k] for alarms in ours.values()) for k in (0, 1))
    yield Row(
        "Pairs, and those from public reports",
        f"{len(ours)}, {reports}",
        "≥ 40, half",
        2 * reports >= len(ours) >= 40,
    )
    yield Row("Faults found", f"{found} of {len(ours)}", "95%", found >= 0.95 * len(ours))
    yield Row("False alarms", f"{false} of {len(ours)}", "0", not false)
    for title, pairs in theirs.items():
        caught = [
            name
            for name, (faulty, sound) in pairs.items()
            if faulty is not False and sound is False
        ]
        refused = sum(sound is not False for _, sound in pairs.values())
        missed = [name for name in caught if not ours[name][0]]
        yield Row(
            title,
            f"finds {len(caught)} of {len(pairs)}; rejects or cannot run {refused} correct twins",
            "we find each that it does",
            not missed,
        )
