"""Forward mode, against differences of the truth's values."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradharness.realsize import rule, surfaces
from gradharness.realsize.comparing import Standard
from gradharness.realsize.differences import MARGIN, random_direction, tangents_by_differences
from gradharness.realsize.drawing import cast_all, generator
from gradharness.realsize.error_maps import map_of
from gradharness.realsize.evidence import ArrayEvidence
from gradharness.realsize.flaws import Flaw, FlawKind
from gradharness.realsize.numbers import Array, Arrays, coarsest, dot, largest, like, wide
from gradharness.realsize.subject import Draw, Role, Step, Subject


def tangents_for(subject: Subject, draw: Draw, curved: dict[str, str | None]) -> Arrays:
    """For the arguments. A weight cannot be given one in its place."""
    random, found = generator(draw.seed, "tangents"), {}
    for leaf in subject.moving:
        if leaf.role is Role.ARGUMENT:
            array = draw.arrays[leaf.name]
            direction = surfaces.along(
                curved.get(leaf.name), array, random_direction(array, random)
            )
            found[leaf.name] = like(direction, array)
    return found


def forward_flaws(
    got: Arrays,
    tangents: Arrays,
    evidence: ArrayEvidence,
    standard: Standard,
    is_reverse_right: bool,
    is_smooth: bool,
) -> Iterator[Flaw]:
    truth, fmt = evidence.truth, evidence.fmt
    eps = max(truth.fmt.eps, coarsest(truth.centre.values.values()).eps)
    expected = tangents_by_differences(truth.values_at, truth.arrays, tangents, truth.step, eps)
    scale = max(largest(slopes) for slopes, _ in expected)
    for place, ((name, own), (slopes, doubts)) in enumerate(
        zip(got.items(), expected, strict=True)
    ):
        slopes, doubts = slopes.reshape(own.shape), doubts.reshape(own.shape)
        sizes, tolerance = rule.sizes_of(slopes), standard.tolerance
        allowed = MARGIN * doubts + tolerance.atol + tolerance.rtol * np.abs(slopes)
        allowed += rule.SPREADS * rule.rounding_of(fmt) * sizes + fmt.eps * scale
        misses = wide(own) - slopes
        errors = np.where(np.isfinite(own), np.abs(misses), np.inf)
        if not (is_off := errors > allowed).any():
            continue
        index = int(np.argmax(np.where(is_off, errors, 0)))
        numbers = wide(own.flat[index]).item(), slopes.flat[index].item()
        flaw = Flaw("forward", "wrong", name, FlawKind.LOGIC, "", own.shape, index, *numbers)
        flaw.error_map = map_of(is_off)
        if not np.isfinite(errors.flat[index]):
            outcome = "nonfinite" if is_smooth or evidence.has_slope(_all_gradients) else "hazard"
            yield replace(flaw, outcome=outcome, kind=FlawKind.NONFINITE)
            continue
        is_off &= errors > allowed + rule.imprecise_share(fmt, standard.example) * sizes
        seed = np.where(is_off, np.sign(misses), 0)
        if (
            is_off.any()
            and is_reverse_right
            and _is_as_in_reverse(evidence, tangents, place, seed, own, misses)
        ):
            continue
        is_slight = errors.flat[index] <= rule.LARGEST_SHARE * max(
            scale, fmt.eps**0.5
        ) or rule.is_half(fmt)
        if not is_off.any() or (is_slight and _shrinks(evidence, tangents, name, slopes, errors)):
            flaw = replace(flaw, outcome="imprecise", kind=FlawKind.ROUNDING)
        yield flaw


def _all_gradients(step: Step) -> Array:
    return np.array([0.0, *map(largest, step.gradients.values())])


def _is_as_in_reverse(
    evidence: ArrayEvidence, tangents: Arrays, place: int, seed: Array, got: Array, misses: Array
) -> bool:
    """Then the differences crossed a kink or a `detach`, which reverse mode has been judged at."""
    draw = replace(evidence.draw, cotangents=lambda k, x: like(seed, x) if k == place else None)
    step = evidence.truth.subject.step(draw)
    pulled = sum(dot(step.gradients[k], x) for k, x in tangents.items() if k in step.gradients)
    return (
        not step.error and abs(pulled - dot(seed, got)) <= abs(dot(seed, np.nan_to_num(misses))) / 4
    )


def _shrinks(
    evidence: ArrayEvidence, tangents: Arrays, name: str, slopes: Array, errors: Array
) -> bool:
    if not (widest := evidence.widest()):
        return evidence.fmt.bits < 64  # there is no more precision to ask
    with suppress(Exception):
        draw = replace(evidence.draw, arrays=cast_all(evidence.draw.arrays, widest))
        wider = evidence.truth.subject.tangents(draw, cast_all(tangents, widest))[name]
        return largest(wide(wider) - slopes) < largest(errors) / 16
    return False
