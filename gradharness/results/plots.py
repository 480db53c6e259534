"""What a results file keeps of a `reverse` cell's points for the report's plots: about 2 kB.

This is a stored format: change `VERSION` with its meaning. The report leaves out a plot that is
malformed or of another version. `plot` is of the first parameter set, and `more_plots` of the rest.

    params    the parameter set
    profiles  for each axis: `along`, the arguments that it is `of`, and a letter for each bin in
              `outcomes` (of all lengths) and in `ulps` (of one length)
    samples   the worst point in each of up to 40 stretches of the first axis
    curve     for one number: even points with |x| <= 7, and both sides of the largest steps
    map       for two numbers `of`: `outcomes` row by row, the first across and the second up

A point's place `along` an axis is its signed `value`, for one number; the largest `size`, for
several; the `length` furthest from 1, for vectors; or for two vectors or a unit quaternion the
`angle`, as tan(θ/2), where only pairs with lengths from 1/64 to 64 count.

Bins are 0, the sizes between the powers of two in `bin_edges` or `map_edges`, and infinity. A
signed axis has their mirror image first. `.` is an empty bin, and a digit is the worst `Outcome`.
A point is `place,true,observed,outcome`, to three digits, of the Jacobian's entry that is furthest
off. A pass that reads like the truth is `place,true`.
"""

import string
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradharness.floats import Floats, Format
from gradharness.vocabulary import Outcome

VERSION = 1

# The letter at place k stands for an error of at most 2**(k - 1) ULP; the last, for any more.
ULP_LETTERS = string.digits + string.ascii_lowercase + string.ascii_uppercase
EMPTY = "."
# From best to worst: `unspecified` shows only where nothing was judged.
_OUTCOME_LETTERS = EMPTY + str(int(Outcome.UNSPECIFIED)) + string.digits

_CURVE_LIMIT = 7.0
_CURVE_POINTS = 57
_CURVE_STEPS = 4
_SAMPLES = 40
_MAP_BINS = 5
_ORDINARY_BINADES = 6

Indices = NDArray[np.int64]


@cache
def bin_edges(fmt: Format) -> tuple[int, ...]:
    """Exponents of two that divide a format's sizes into bins: a binade near 1, wider far out."""
    least, greatest = fmt.min_exponent + 1 - fmt.precision, fmt.max_exponent + 1
    inner = {round(12 * np.sinh(step / 12)) for step in range(-70, 71)}
    return (least, *sorted(edge for edge in inner if least < edge < greatest), greatest)


@cache
def map_edges(fmt: Format) -> tuple[int, ...]:
    """The coarser bins of a map of two arguments: as many below 1 as above."""
    edges = bin_edges(fmt)
    places = np.interp(
        range(2 * _MAP_BINS + 1), (0, _MAP_BINS, 2 * _MAP_BINS), (0, edges.index(0), len(edges) - 1)
    )
    return tuple(edges[round(place)] for place in places)


def plot_data(
    args: dict[str, Floats],
    params: dict[str, float],
    unit: tuple[str, ...],
    fmt: Format,
    expected: Floats,
    got: Floats,
    ulps: Floats,
    outcomes: NDArray[np.uint8],
) -> dict[str, Any] | None:
    """A summary of one `reverse` cell, of about 2 kB; None if there is nothing to draw."""
    if not args or not len(outcomes):
        return None
    expected, got = expected.reshape(len(outcomes), -1), got.reshape(len(outcomes), -1)
    plot: dict[str, Any] = {
        "version": VERSION,
        "params": {name: repr(float(value)) for name, value in params.items()},
        "profiles": [],
    }
    with np.errstate(all="ignore"):
        exponent = np.ceil(np.log2(np.fmax(ulps, 0.5)))
        error = np.where(np.isfinite(ulps), np.fmin(exponent + 2, len(ULP_LETTERS)), 0).astype(int)
        axes = _axes(args, unit)
        for along, names, place in axes:
            bins, count = _bins(place, bin_edges(fmt), signed=along == "value")
            letters = "".join((EMPTY + ULP_LETTERS)[k] for k in _worst(bins, count, error))
            plot["profiles"].append(
                {"along": along, "of": names, "outcomes": EMPTY * count, "ulps": letters}
            )
        along, _, place = axes[0]
        badness = np.where(np.isnan(expected).all(axis=1), 0, _severity(outcomes) * 64 + error)
        chosen = _worst_points(place, fmt, along == "value", badness)
        plot["samples"] = " ".join(_spell_points(chosen, place, expected, got, outcomes))
        if along == "value" and expected.shape[1] == 1:
            chosen = _curve(place, expected[:, 0])
            plot["curve"] = " ".join(_spell_points(chosen, place, expected, got, outcomes))
    if len(args) == 2 and all(values.ndim == 1 for values in args.values()):
        plot["map"] = {"of": list(args), "outcomes": EMPTY * (2 * len(map_edges(fmt)) + 1) ** 2}
    add_outcomes(plot, args, fmt, outcomes)
    return plot


def add_outcomes(
    plot: dict[str, Any], args: dict[str, Floats], fmt: Format, outcomes: NDArray[np.uint8]
) -> None:
    """Make each bin as bad as the worst of these points in it. They may be of any length."""
    severity, places = _severity(outcomes), _places(plot, args)
    for profile in plot["profiles"]:
        if (place := places.get(profile["along"])) is not None:
            bins, _ = _bins(place, bin_edges(fmt), signed=profile["along"] == "value")
            profile["outcomes"] = _worsened(profile["outcomes"], bins, severity)
    tiles = plot.get("map")
    if tiles and tiles["of"] == list(args) and all(x.ndim == 1 for x in args.values()):
        (across, count), (up, _) = (_bins(x, map_edges(fmt), True) for x in args.values())
        bins = np.where((across < count) & (up < count), up * count + across, count**2)
        tiles["outcomes"] = _worsened(tiles["outcomes"], bins, severity)


def add_points(
    plot: dict[str, Any],
    args: dict[str, Floats],
    expected: Floats,
    got: Floats,
    outcomes: NDArray[np.uint8],
) -> None:
    """Draw every one of these, beside the points that were chosen."""
    if (place := _places(plot, args).get(plot["profiles"][0]["along"])) is None:
        return
    limits = {"samples": np.inf} | ({"curve": _CURVE_LIMIT} if plot.get("curve") else {})
    for name, limit in limits.items():
        with np.errstate(all="ignore"):
            chosen = np.flatnonzero(np.abs(place) <= limit)
            added = _spell_points(chosen, place, expected, got, outcomes)
        points = dict.fromkeys([*plot[name].split(), *added])
        plot[name] = " ".join(sorted(points, key=lambda text: float(text.partition(",")[0])))


def _places(plot: dict[str, Any], args: dict[str, Floats]) -> dict[str, Floats]:
    first = plot["profiles"][0]
    with np.errstate(all="ignore"):
        axes = _axes(args, tuple(first["of"]) if first["along"] == "angle" else ())
    return {along: place for along, _, place in axes}


def _axes(args: dict[str, Floats], unit: tuple[str, ...]) -> list[tuple[str, list[str], Floats]]:
    """What to plot against, and each point's place there. An angle's is tan(angle / 2)."""
    vectors = {name: x.reshape(len(x), -1) for name, x in args.items() if x.ndim > 1}
    if not vectors:
        if len(args) == 1:
            return [("value", list(args), next(iter(args.values())))]
        return [("size", list(args), np.abs(list(args.values())).max(axis=0))]
    (name, first), *others = vectors.items()
    if name in unit and first.shape[1] == 4 and not others:
        return [("angle", [name], _length(first[:, :3]) / np.abs(first[:, 3]))]
    lengths = np.array([_length(values) for values in vectors.values()])
    remoteness = np.abs(np.log2(lengths))
    axes = [("length", list(vectors), lengths[remoteness.argmax(axis=0), np.arange(len(first))])]
    if others and others[0][1].shape == first.shape:
        a, b = _direction(first), _direction(others[0][1])
        # A fault of huge or tiny vectors is not one of their angle.
        ordinary = remoteness.max(axis=0) <= _ORDINARY_BINADES
        tangent = np.where(ordinary, _length(a - b) / _length(a + b), np.nan)
        axes.append(("angle", [name, others[0][0]], tangent))
    return axes


def _length(vectors: Floats) -> Floats:
    length = np.hypot.reduce(vectors, axis=1, initial=0.0)
    overflowed = np.isinf(length) & np.isfinite(vectors).all(axis=1)
    return np.where(overflowed, np.finfo(np.float64).max, length)


def _direction(vectors: Floats) -> Floats:
    scaled = vectors / np.abs(vectors).max(axis=1, keepdims=True)
    return scaled / _length(scaled)[:, None]


def _bins(place: Floats, edges: tuple[int, ...], signed: bool) -> tuple[Indices, int]:
    """Each point's bin, and how many there are. Zero and infinity have their own; NaN, none."""
    outermost = len(edges)
    binade = np.clip(np.frexp(place)[1] - 1, edges[0], edges[-1] - 1)
    by_binade = np.searchsorted(edges, np.arange(edges[0], edges[-1]), side="right")
    bins = np.where(np.isinf(place), outermost, by_binade[binade - edges[0]] * (place != 0))
    if signed:
        bins = outermost + np.where(place < 0, -bins, bins)
    count = (2 if signed else 1) * outermost + 1
    return np.where(np.isnan(place), count, bins), count


def _worst(bins: Indices, count: int, scores: Indices) -> Indices:
    worst = np.zeros(count + 1, np.int64)
    np.maximum.at(worst, bins, scores)
    return worst[:count]


def _severity(outcomes: NDArray[np.uint8]) -> Indices:
    """The place of each one's letter in `_OUTCOME_LETTERS`."""
    return np.where(outcomes == Outcome.UNSPECIFIED, 1, outcomes.astype(np.int64) + 2)


def _worsened(letters: str, bins: Indices, severity: Indices) -> str:
    before = [_OUTCOME_LETTERS.index(letter) for letter in letters]
    worst = np.maximum(before, _worst(bins, len(letters), severity))
    return "".join(_OUTCOME_LETTERS[place] for place in worst)


def _worst_points(place: Floats, fmt: Format, signed: bool, badness: Indices) -> Indices:
    """The worst point of each stretch of the axis, from left to right."""
    bins, count = _bins(place, bin_edges(fmt), signed)
    usable = np.flatnonzero((badness > 0) & (bins < count))
    if not len(usable):
        return usable
    bins = bins[usable] - bins[usable].min()
    stretches = bins * _SAMPLES // (bins.max() + 1)
    worst = _worst(stretches, _SAMPLES, badness[usable] * len(place) + usable)
    return worst[worst > 0] % len(place)


def _curve(x: Floats, truth: Floats) -> Indices:
    """Evenly spaced points of ordinary size, and both sides of the steps between them."""
    usable = np.flatnonzero((np.abs(x) <= _CURVE_LIMIT) & np.isfinite(truth))
    if len(usable) < 2:
        return usable
    usable = usable[np.argsort(x[usable], kind="stable")]
    xs, ys = x[usable], truth[usable]
    even = np.searchsorted(xs, np.linspace(xs[0], xs[-1], _CURVE_POINTS)).clip(max=len(xs) - 1)
    # Near a pole every gap is a large step, so only heights like those of the even points count.
    reach = 2 * np.percentile(np.abs(ys[even]), 85) or np.inf
    steps = np.abs(np.diff(np.clip(ys, -reach, reach)))
    largest = np.argsort(-steps, kind="stable")[:_CURVE_STEPS]
    largest = largest[steps[largest] > 0]
    return usable[np.unique(np.concatenate([even, largest, largest + 1]))]


def _spell_points(
    chosen: Indices, place: Floats, expected: Floats, got: Floats, outcomes: NDArray[np.uint8]
) -> list[str]:
    """`place,true,observed,outcome` of each point's worst entry; `place,true` for a clear pass."""
    truth, seen = expected[chosen], got[chosen]
    distance = np.where(truth == seen, 0, np.nan_to_num(np.abs(truth - seen), nan=np.inf))
    distance[np.isnan(truth)] = -1
    exact = distance.max(axis=1, keepdims=True, initial=0) == 0
    entries = np.where(exact, np.nan_to_num(np.abs(truth), nan=-1), distance).argmax(axis=1)
    points = []
    for row, (index, entry) in enumerate(zip(chosen, entries, strict=True)):
        x, true, observed = map(_brief, (place[index], truth[row, entry], seen[row, entry]))
        clear = true == observed and outcomes[index] == Outcome.PASS
        points.append(f"{x},{true}" if clear else f"{x},{true},{observed},{outcomes[index]}")
    return points


def _brief(x: float) -> str:
    # Rounding the very largest float64 up would read back as infinity.
    held = x if np.isinf(x) or not abs(x) > 1.79e308 else np.copysign(1.79e308, x)
    return f"{held:.3g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-")
