"""The op whose own derivative is wrong. It is guilty only if its error is the one that was seen."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from gradharness.blame.model import Position, Suspect, Symptom
from gradharness.blame.twins import Twins, by_arguments
from gradharness.floats import Floats
from gradharness.lowering.scalar_kernel import ScalarKernel
from gradharness.record.model import Array, Op, Record, Value, pull_back, shares_of

# Their rules are too plain to be wrong, and each one that is tried may have to be compiled.
TRUSTED = ("add", "sub", "neg", "sum", "where", "copy", "clone", "view", "reshape")


def wrong_rules(step: Record, twins: Twins, symptom: Symptom) -> Iterator[Suspect]:
    """The surest first."""
    if not symptom.order or not symptom.is_fault:
        return
    customs = [op for op in step.ops if op.custom]
    if symptom.mode == "forward":
        yield from (
            _custom(op, symptom) for op in customs if _pushes_wrongly(step, twins, op, symptom)
        )
    with suppress(Exception):  # a rule may not run in reverse mode at all
        likely = []
        for op in step.ops:
            is_used = not (op.custom and op.custom.forward and symptom.mode == "forward")
            if is_used and (op.custom or op.name not in TRUSTED):
                likely += _if_wrong(step, twins, op, symptom)
        yield from (suspect for _, suspect in sorted(likely, key=lambda pair: pair[0]))
        if symptom.order == 1 and symptom.is_cured_in(by_arguments(step, step.cotangents)):
            # The simulation gives the right gradient, so the fault is in what it leaves out.
            yield from only_custom([op for op in customs if not op.custom.is_replayed], symptom)  # type: ignore[union-attr]


def only_custom(ops: Sequence[Op], symptom: Symptom) -> Iterator[Suspect]:
    """Of several rules, none is singled out without evidence."""
    if len({op.custom.reverse for op in ops if op.custom}) == 1:
        yield _custom(next(op for op in ops if op.custom), symptom)


def _custom(op: Op, symptom: Symptom, position: Position | None = None) -> Suspect:
    assert op.custom
    words = "this custom gradient is not the derivative of its forward pass"
    if symptom.is_signed:
        words = "this custom gradient is not linear in its cotangent or tangent"
    rule = op.custom.forward if symptom.mode == "forward" else None
    return Suspect(op, position or Position(op.outputs[0], 0), words, rule or op.custom.reverse)


def _if_wrong(step: Record, twins: Twins, op: Op, symptom: Symptom) -> list[tuple[float, Suspect]]:
    """With the share of the error that it leaves unexplained."""
    given = [step.cotangents.get(x) if x.moves else None for x in op.outputs]
    if not any(x is not None and x.any() for x in given) or not (twin := twins.of(op)):
        return []
    inputs = step.arrays(op.inputs)
    errors = _by_value(op, twin.pull(inputs, given), sign=-1)
    for value, share in shares_of(op, step.numbers, step.cotangents):
        errors[value] = errors[value] + share.astype(float) if value in errors else 0 * share
    errors = {x: np.nan_to_num(own, posinf=0, neginf=0) for x, own in errors.items()}
    sizes = _by_value(op, twin.pull(inputs, given, as_sizes=True))
    largest = max((np.nan_to_num(x, posinf=0).max(initial=0) for x in sizes.values()), default=0)
    worst = max(errors, key=lambda x: np.abs(errors[x]).max(initial=0), default=None)
    if worst is None or not errors[worst].any():
        return []
    is_off = np.abs(errors[worst]).max() > twins.fmt.eps**0.5 * largest / 4
    is_off = is_off and not _is_tied(twin, inputs)
    if not is_off and not op.custom:
        return []
    seeds = {x: np.asarray(own, step.numbers[x].dtype) for x, own in errors.items()}
    effect = by_arguments(step, pull_back(step.ops[: step.ops.index(op)], step.numbers, seeds))
    column, error = symptom.worst_error
    rest = abs(effect[column] / error - 1) if symptom.order == 1 and error else np.nan
    if not (rest <= 0.75 or (is_off and effect[column] != 0)):
        return []
    position = Position(worst, int(np.abs(errors[worst]).argmax()))
    own = Suspect(op, position, "its gradient is not that of its value")
    return [(float(np.fmin(rest, 1)), _custom(op, symptom, position) if op.custom else own)]


def _by_value(op: Op, shares: Sequence[Array | None], sign: int = 1) -> dict[Value, Floats]:
    found: dict[Value, Floats] = {}
    for value, share in zip(op.inputs, shares, strict=True):
        if share is not None and value.moves:
            found[value] = np.asarray(found.get(value, 0) + sign * share.astype(float))
    return found


def _is_tied(twin: ScalarKernel, inputs: Sequence[Array]) -> bool:
    return any(x.any() for x in twin.tied(inputs))


def _pushes_wrongly(step: Record, twins: Twins, op: Op, symptom: Symptom) -> bool:
    """Under a tangent for one input at a time, weighed by the true cotangents."""
    push, inputs = op.custom and op.custom.forward and op.custom.push, step.arrays(op.inputs)
    if not push or not (twin := twins.of(op)) or _is_tied(twin, inputs):
        return False
    weights = [twins.cotangents.get(x) for x in op.outputs]
    slopes, sizes = (_by_value(op, twin.pull(inputs, weights, as_sizes=x)) for x in (False, True))
    for value, slope in slopes.items():
        tangent = symptom.seed * np.random.RandomState(0).randint(1, 8, slope.shape) / 4
        tangents = [
            np.asarray(tangent * (x is value), y.dtype) if x.moves else None
            for x, y in zip(op.inputs, inputs, strict=True)
        ]
        pairs = zip(weights, push(inputs, tangents), strict=True)
        got = sum(np.sum(x.astype(float) * y) for x, y in pairs if x is not None and y is not None)
        allowed = twins.fmt.eps**0.5 * np.sum(sizes[value] * np.abs(tangent)) / 4
        if not abs(got - np.sum(slope * tangent)) <= allowed:
            return True
    return False
