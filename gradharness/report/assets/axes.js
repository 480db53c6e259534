// Axes. Each has `at(value)`, a pixel, and `ticks`, a list of [pixel, label].
"use strict";

const minus = (text) => String(text).replace(/^-/, "−");

/** Labels in order of importance, without those that would touch an earlier one. */
function spaced(ticks, vertical) {
  const half = (label) => (vertical ? 8 : 3.1 * label.length + 4);
  const kept = [];
  for (const tick of ticks) {
    const [pixel, label] = tick;
    const isClear = kept.every(([other, text]) => Math.abs(pixel - other) >= half(label) + half(text));
    if (isClear && Number.isFinite(pixel)) kept.push(tick);
  }
  return kept;
}

function linearAxis(low, high, from, to) {
  const at = (value) => from + ((to - from) * (value - low)) / (high - low);
  const decade = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = decade * ([1, 2, 5].find((factor) => (high - low) / (decade * factor) <= 6) ?? 10);
  const first = Math.ceil(low / step);
  const values = Array.from({ length: 7 }, (_, i) => (first + i) * step).filter((value) => value <= high);
  return { at, ticks: spaced(values.map((x) => [at(x), minus(+x.toPrecision(3))]), to < from) };
}

const DECADES = [0, -10, 10, -30, 30, -4, 4, -300, 300, -100, 100, -2, 2, -7, -20, 20, -1, 1];

/**
 * Zero, then sizes in bins of equal width between the exponents `edges`, then infinity; mirrored if
 * `signed`. Bins grow away from 1, so this is a log axis that gives ordinary sizes more room.
 * An `angle` axis takes tan(angle / 2).
 */
function logAxis(edges, from, to, { signed, angle = false, endWidth = 12 }) {
  const bins = edges.length - 1;
  const direction = Math.sign(to - from);
  const origin = signed ? (from + to) / 2 : from + (direction * endWidth) / 2;
  const width = (Math.abs(to - origin) - 1.5 * endWidth) / bins;
  const pixel = (distance, side = 1) => origin + side * direction * distance;
  const border = (edge) => endWidth / 2 + edge * width;

  function at(value) {
    if (value === 0) return origin;
    if (Math.abs(value) === Infinity) return pixel(border(bins) + endWidth / 2, Math.sign(value));
    const exponent = Math.min(Math.max(Math.log2(Math.abs(value)), edges[0]), edges[bins]);
    const bin = Math.max(edges.findIndex((edge) => edge >= exponent) - 1, 0);
    return pixel(border(bin + (exponent - edges[bin]) / (edges[bin + 1] - edges[bin])), Math.sign(value));
  }

  /** The pixels of a stored bin, and the least and greatest number in it. */
  function bin(index) {
    const place = signed ? index - edges.length : index;
    const [size, side] = [Math.abs(place), Math.sign(place) || 1];
    const [near, far, least, greatest] =
      size === 0 ? [-endWidth / 2, endWidth / 2, 0, 0]
      : size > bins ? [border(bins), border(bins) + endWidth, Infinity, Infinity]
      : [border(size - 1), border(size), 2 ** edges[size - 1], Math.min(2 ** edges[size], Number.MAX_VALUE)];
    const ascending = (a, b) => (a < b ? [a, b] : [b, a]);
    return {
      pixels: ascending(pixel(near, side), pixel(far, side)),
      values: ascending(side * least, side * greatest),
    };
  }

  const name = (value) => (angle ? angleName(value) : roughly(value));
  const values = DECADES
    .map((k) => Number(`1e${k}`) * (angle && k ? 2 ** Math.sign(k) : 1))
    .filter((size) => Math.log2(size) >= edges[0] && Math.log2(size) <= edges[bins]);
  // Spacing the longer, negative labels gives both sides the same sizes.
  const marked = [0, ...(angle ? [Infinity] : []), ...values, Infinity].map((size) => (signed ? -size : size));
  const kept = spaced(marked.map((value) => [at(value), name(value), value]), to < from).map((tick) => tick[2]);
  const ticks = unique(signed ? kept.flatMap((value) => [value, -value]) : kept).map((value) => [at(value), name(value)]);
  return { at, bin, name, ticks };
}

function roughly(value) {
  if (Math.abs(value) === Infinity) return value < 0 ? "−∞" : "∞";
  const size = Math.abs(value).toPrecision(2);
  const isPlain = value === 0 || (size >= 0.01 && size < 1000);
  return minus(isPlain ? +value.toPrecision(2) : value.toExponential(0).replace("e+", "e"));
}

function angleName(tangent) {
  if (tangent === 1) return "π/2";
  if (tangent < 1) return roughly(2 * Math.atan(tangent));
  return tangent === Infinity ? "π" : `π−${roughly(2 * Math.atan(1 / tangent))}`;
}
