"""The line behind a flaw in a whole array."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradharness.blame.culprit import blame_origin, quietly
from gradharness.blame.model import Position
from gradharness.blame.nonfinite import find_origin
from gradharness.blame.rules import TRUSTED
from gradharness.mends.search import mend_for
from gradharness.realsize.differences import STEPS, Differences, directions
from gradharness.realsize.flaws import Examined, Flaw, FlawKind
from gradharness.realsize.numbers import Arrays, coarsest, is_finite, is_floating, like
from gradharness.realsize.rule import LARGEST_SHARE, imprecise_share
from gradharness.realsize.subject import CustomRule, Draw, Subject
from gradharness.record.model import Op, Record
from gradharness.record.sites import Site
from gradharness.results.model import Culprit

_MOST_OPS = 400  # that are tried alone
_MOST_MENDED = 1 << 16  # numbers in the record's arguments


@quietly()
def blame(
    subject: Subject, draw: Draw, flaw: Flaw, examined: Examined, whole: Culprit, has_spec: bool
) -> tuple[Culprit, str | None]:
    """The culprit, and a mend if one was found. `whole` stands for the function itself."""
    rules = list(dict.fromkeys(examined.rules))
    if flaw.kind is FlawKind.NONFINITE and flaw.is_in_forward:
        forwards = [rule._replace(name="forward", site=rule.forward_site) for rule in rules]
        return _of_rule(forwards[0], "") if len(forwards) == 1 else whole, None
    if flaw.kind is FlawKind.NONFINITE:
        with suppress(Exception):
            if found := _of_nonfinite(subject, draw, flaw):
                return found
    if flaw.mode == "value":
        return replace(whole, edge=_words(flaw, "its value is not that of the truth")), None
    if examined.suspicion:
        return _of_rule(*examined.suspicion), None
    words = _words(flaw, "it is not the derivative of its forward pass")
    if flaw.is_in_forward:
        rules = [rule._replace(name="forward", site=rule.forward_site) for rule in rules]
    if flaw.mode == "forward":
        rules = [
            rule._replace(name="jvp", site=rule.jvp_site) for rule in rules if rule.jvp_site.file
        ]
    is_by_rule = flaw.kind is FlawKind.LOGIC and not flaw.is_second and flaw.mode == "reverse"
    is_sure = len(rules) == 1 and not (has_spec or subject.is_compiled)
    if is_by_rule and not (is_sure and examined.truth == "float64"):
        with suppress(Exception):
            if op := _first_wrong_op(subject, draw):
                if own := next((x for x in rules if op.name.startswith(f"{x.owner}.")), None):
                    return _of_rule(own, words), None
                if not op.custom:
                    words = "its gradient is not that of its value"
                    return Culprit(op.name, op.site.file, op.site.line, {}, words), None
                rule = op.custom.reverse
                return _of_rule(CustomRule(op.name, rule.name, rule.site), words), None
    if subject.is_compiled and flaw.kind is not FlawKind.BEHAVIOUR:
        return replace(whole, edge="the compiled gradient differs from the eager one"), None
    is_spec_other = has_spec and any(x.mode == "value" for x in examined.flaws)
    if len(rules) == 1 and not is_spec_other:
        return _of_rule(rules[0], words), None
    derivative = "tangent" if flaw.mode == "forward" else "gradient"
    plain = f"its {derivative} is not the derivative of its {'spec' if has_spec else 'value'}"
    return replace(whole, edge=_words(flaw, plain)), None


def _words(flaw: Flaw, otherwise: str) -> str:
    if flaw.is_second:
        return "a second backward pass differs from the first, so it changes or draws something"
    if flaw.kind is FlawKind.ROUNDING:
        return "it is right in more precision: look for cancellation, or a sum in half precision"
    if flaw.kind is FlawKind.NONFINITE:
        return "it has no finite number here, from an edge or from memory that was never written"
    return "" if flaw.kind is FlawKind.BEHAVIOUR else otherwise


def _of_rule(rule: CustomRule, words: str) -> Culprit:
    return Culprit(rule.owner, rule.site.file, rule.site.line, {}, words, rule.name)


def _seeded(subject: Subject, draw: Draw) -> Record | None:
    if not (record := subject.record(draw)):
        return None
    results = [x for x in record.results if is_floating(record.numbers[x])]
    seeds = {x: draw.cotangents(k, record.numbers[x]) for k, x in enumerate(results)}
    return record.seeded({x: seed for x, seed in seeds.items() if seed is not None})


def _of_nonfinite(subject: Subject, draw: Draw, flaw: Flaw) -> tuple[Culprit, str | None] | None:
    if not (record := _seeded(subject, draw)):
        return None
    for value in record.arguments:
        value.may_be_mask = True
    broken = (
        Position(value, int(index))
        for value in record.seeds
        for index in np.flatnonzero(~(record.numbers[value].real < np.inf))[:1]
    )
    if not (origin := find_origin(record, next(broken, None), flaw.mode != "value")):
        return None
    culprit, mend = blame_origin(record, origin, "result").culprit, None
    if sum(x.size for x in record.arrays(record.arguments)) <= _MOST_MENDED:
        with suppress(Exception):
            mend, _ = mend_for(record, origin)
    return culprit, mend


def _first_wrong_op(subject: Subject, draw: Draw) -> Op | None:
    """Each op is held against differences of itself, under the cotangent that it really gets."""
    if not (record := _seeded(subject, draw)):
        return None
    ops = [op for op in reversed(record.ops) if op.custom or op.name not in TRUSTED]
    ops.sort(key=lambda op: not op.custom)
    for op in ops[:_MOST_OPS]:
        with suppress(Exception):
            if any(x.moves and x in record.cotangents for x in op.outputs) and _is_wrong(
                record, op
            ):
                return op
    return None


def _is_wrong(record: Record, op: Op) -> bool:
    arrays = {str(k): x for k, x in enumerate(record.arrays(op.inputs))}
    names = [str(k) for k, value in enumerate(op.inputs) if value.moves]
    seeds = [record.cotangents.get(x) if x.moves else None for x in op.outputs]
    shares = op.kernel.pull([*arrays.values()], seeds)
    gradients = {str(k): x for k, x in enumerate(shares) if x is not None and is_finite(x)}
    places = [k for k, seed in enumerate(seeds) if seed is not None]

    def values_at(moved: Arrays) -> Arrays:
        results = op.kernel.run([*moved.values()])
        return {str(k): results[k] for k in places}

    fmt, random = coarsest(arrays[name] for name in names), np.random.default_rng(0)
    slack = max(imprecise_share(fmt), LARGEST_SHARE / 10 if op.custom else LARGEST_SHARE)
    step = STEPS[fmt.bits][-2]
    held = Differences(
        values_at, arrays, lambda k, x: like(seeds[places[k]], x), gradients, fmt, step, slack
    )
    for name in names:
        tried = (directions(arrays, gradients, [[name]], random, True) for _ in range(2))
        if all(any(held.slope(direction).miss > 1 for direction in each) for each in tried):
            return True
    return False


def whole_function(name: str, site: Site) -> Culprit:
    return Culprit(name, site.file, site.line, {}, "")
