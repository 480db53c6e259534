// The four kinds of chart, as SVG. results/plots.py describes the data that they draw.
"use strict";

const readNumber = (text) => Number(text.replace("inf", "Infinity"));

function readPoints(text) {
  return text.split(" ").filter(Boolean).map((point) => {
    const [x, truth, seen = truth, code = 0] = point.split(",").map(readNumber);
    return { x, truth, seen, outcome: WORDS.outcomes[code] };
  }).filter(({ x }) => !Number.isNaN(x));
}

/** A frame with room for labels. `draw` gets its sides and returns { x, y, marks }. */
function chart(width, height, label, draw, left = 46) {
  const box = { left, right: width - 8, top: 8, bottom: height - 22 };
  const { x, y, marks, behind } = draw(box);
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, class: "chart", role: "img", "aria-label": label },
    behind,
    x.ticks.map(([at, text]) => [
      svg("path", { class: text === "0" ? "rule zero" : "rule", d: `M${at} ${box.top}V${box.bottom}` }),
      svg("text", { x: at, y: box.bottom + 15, "text-anchor": "middle" }, text),
    ]),
    y.ticks.map(([at, text]) => [
      svg("path", { class: text === "0" ? "rule zero" : "rule", d: `M${box.left} ${at}H${box.right}` }),
      svg("text", { x: box.left - 5, y: at + 3.5, "text-anchor": "end" }, text),
    ]),
    marks);
}

const cross = (x, y, r) => `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`;

/** The observed number as a dot, or a cross if it is a fault, tied to a ring where the truth is apart. */
function pointMark({ truth, seen, outcome }, place, left, height, top) {
  const to = Number.isNaN(seen) ? top : height(seen);
  const from = Number.isNaN(truth) ? to : height(truth);
  // The rule lets some of these be, as where the value itself overflows. They are not right answers.
  const isExcused = !isFault({ outcome }) && !Number.isFinite(seen) && seen !== truth && !(seen * truth > 0);
  return svg("g", { class: "point", "data-tone": isExcused ? NOT_RUN : WORDS.tones[outcome] },
    svg("title", {}, `at ${place}: true ${truth}, observed ${seen} (${isExcused ? "excused by the rule" : outcome})`),
    Math.abs(from - to) > 4 && [
      svg("path", { class: "stem", d: `M${left} ${from}V${to}` }),
      svg("circle", { class: "true", cx: left, cy: from, r: 2.6 }),
    ],
    isFault({ outcome }) ? svg("path", { class: "cross", d: cross(left, to, 3) })
    : isExcused ? svg("path", { class: "excused", d: `M${left} ${to - 3.5}l3.5 3.5-3.5 3.5-3.5-3.5z` })
    : svg("circle", { class: "seen", cx: left, cy: to, r: 2 }));
}

/** The truth as a line, broken wherever `joins` says that two neighbours do not belong together. */
function truthLine(points, x, height, joins) {
  const steps = points.map((point, i) =>
    `${i && joins(points[i - 1], point) ? "L" : "M"}${x.at(point.x)} ${height(point.truth)}h0`);
  return svg("path", { class: "truth", d: steps.join("") });
}

function curveChart(width, label, plot) {
  const all = readPoints(plot.curve).filter(({ x }) => Number.isFinite(x));
  const points = all.filter(({ truth }) => Number.isFinite(truth));
  const sizes = points.map(({ truth }) => Math.abs(truth)).sort((a, b) => a - b);
  // A pole must not flatten everything else.
  const reach = 3 * sizes[Math.floor(0.8 * sizes.length)] || Infinity;
  const inView = points.map(({ truth }) => truth).filter((truth) => Math.abs(truth) <= reach);
  const [low, high] = [Math.min(0, ...inView), Math.max(0, ...inView)];
  const margin = 0.1 * (high - low) || 1;
  const [first, last] = [all[0]?.x ?? 0, all.at(-1)?.x ?? 0];
  return chart(width, 200, label, (box) => {
    const x = linearAxis(first, last > first ? last : first + 1, box.left + 4, box.right - 4);
    const y = linearAxis(low - margin, high + margin, box.bottom, box.top);
    const height = (value) => Math.min(Math.max(y.at(value), box.top), box.bottom);
    const isAJump = (a, b) => Math.abs(x.at(b.x) - x.at(a.x)) < 1 && Math.abs(height(a.truth) - height(b.truth)) > 40;
    const isAPole = (a, b) => a.truth * b.truth < 0 && Math.max(Math.abs(a.truth), Math.abs(b.truth)) > reach;
    return { x, y, marks: [
      truthLine(points, x, height, (a, b) => !isAJump(a, b) && !isAPole(a, b)),
      all.filter((point) => isFault(point) || Math.abs(point.truth) <= reach)
        .map((point) => pointMark(point, point.x, x.at(point.x), height, box.top)),
    ] };
  });
}

const profileAxis = (edges, box, { along }) =>
  logAxis(edges, box.left, box.right, { signed: along === "value", angle: along === "angle" });

function rangeChart(width, label, plot, bins, all) {
  const [profile] = plot.profiles;
  const points = readPoints(plot.samples).filter((point) => isFault(point) || !Number.isNaN(point.truth));
  const values = all.flatMap((other) => readPoints(other.samples)).flatMap(({ truth, seen }) => [truth, seen]);
  const exponents = values.map((value) => Math.log2(Math.abs(value))).filter(Number.isFinite);
  const [least, greatest] = [Math.min(-4, ...exponents), Math.max(4, ...exponents)];
  const edges = bins.profile.filter((_, i) => !(bins.profile[i + 1] <= least || bins.profile[i - 1] >= greatest));
  return chart(width, 240, label, (box) => {
    const x = profileAxis(bins.profile, box, profile);
    const y = logAxis(edges, box.bottom, box.top + 12, { signed: values.some((value) => value < 0), endWidth: 14 });
    const joins = (a, b) => profile.along === "value" && Math.sign(a.truth) === Math.sign(b.truth);
    return {
      x,
      y: { ticks: [[box.top + 2, "NaN"], ...y.ticks] },
      marks: [
        truthLine(points.filter(({ truth }) => !Number.isNaN(truth)), x, y.at, joins),
        points.map((point) => pointMark(point, x.name(point.x), x.at(point.x), y.at, box.top + 2)),
      ],
    };
  });
}

function rangeName(axis, low, high) {
  return low === high ? axis.name(low) : `${axis.name(low)} to ${axis.name(high)}`;
}

/** Neighbouring bins with the same fault, merged. */
function faultyStretches(axis, outcomes) {
  return [...outcomes.matchAll(/([5-8])\1*/g)].map(({ 0: run, index }) => {
    const [first, last] = [axis.bin(index), axis.bin(index + run.length - 1)];
    return {
      outcome: WORDS.outcomes[run[0]],
      left: first.pixels[0],
      right: last.pixels[1],
      range: rangeName(axis, first.values[0], last.values[1]),
    };
  });
}

function ulpChart(width, label, profile, bins, all) {
  const exponent = (letter) => data.ulpLetters.indexOf(letter) - 1;
  const worst = Math.max(...all.flatMap(({ ulps }) => [...ulps].map(exponent)));
  const ceiling = Math.min(Math.max(worst, 6), 30);
  return chart(width, 140, label, (box) => {
    const x = profileAxis(bins.profile, box, profile);
    const height = (power) => box.bottom - ((Math.min(power, ceiling) + 2) / (ceiling + 2)) * (box.bottom - box.top - 14);
    const ticks = [4, 1e9, 1e6, 1e3, 64, 1].filter((ulps) => Math.log2(ulps) <= ceiling)
      .map((ulps) => [height(Math.log2(ulps)), ulps === 1e9 ? "≥1e9" : roughly(ulps)]);
    const bars = [...profile.ulps].map((letter, i) => {
      if (letter === ".") return null;
      const { pixels: [left, right], values } = x.bin(i);
      const outcome = WORDS.outcomes[profile.outcomes[i]] ?? "unspecified";
      const top = height(exponent(letter));
      const gap = right - left > 4 ? 1 : 0;
      return svg("rect", { class: "bar", "data-tone": WORDS.tones[outcome], x: left, y: top, width: right - left - gap, height: box.bottom - top },
        svg("title", {}, `${rangeName(x, ...values)}: up to ${roughly(2 ** exponent(letter))} ULP, at worst ${outcome}`));
    });
    const stretches = faultyStretches(x, profile.outcomes);
    const names = stretches.toSorted((a, b) => b.right - b.left - (a.right - a.left)).map(({ left, right, outcome }) =>
      [Math.min(Math.max((left + right) / 2, box.left + 26), box.right - 26), outcome]);
    return {
      x,
      y: { ticks: spaced(ticks, true) },
      behind: stretches.map(({ left, right, outcome, range }) =>
        svg("g", { class: "fault", "data-tone": WORDS.tones[outcome] }, svg("title", {}, `${outcome}: ${range}`),
          svg("rect", { x: left, y: box.top + 7, width: right - left, height: box.bottom - box.top - 7 }),
          svg("path", { d: `M${left} ${box.top + 7}H${right}` }))),
      marks: [bars, spaced(names, false).map(([at, outcome]) =>
        svg("text", { class: "fault-name", "data-tone": WORDS.tones[outcome], x: at, y: box.top + 2, "text-anchor": "middle" }, outcome))],
    };
  });
}

/** A mark on every tile that is not a pass, so that the map reads without colour. */
function tileMark(tone, x, y, r) {
  if (tone === "failing") return cross(x, y, r);
  if (tone === "correct") return `M${x} ${y - r - 0.5}v${r + 0.5}m0 ${r}v0.5`;
  return tone === "safe" ? `M${x} ${y}h0.1` : "";
}

function mapChart(width, label, { map }, bins) {
  const count = 2 * bins.map.length + 1;
  return chart(width, width - 24, label, (box) => {
    const options = { signed: true, endWidth: (box.right - box.left) / count };
    const x = logAxis(bins.map, box.left, box.right, options);
    const y = logAxis(bins.map, box.bottom, box.top, options);
    const marks = [...map.outcomes].map((letter, i) => {
      if (letter === ".") return null;
      const [across, up, outcome] = [x.bin(i % count), y.bin(Math.floor(i / count)), WORDS.outcomes[letter]];
      const [left, top, size] = [across.pixels[0], up.pixels[0], options.endWidth];
      const mark = tileMark(WORDS.tones[outcome], left + size / 2, top + size / 2, size / 5);
      return svg("g", { class: "tile", "data-tone": WORDS.tones[outcome] },
        svg("title", {}, `${map.of[0]}: ${rangeName(x, ...across.values)}, ${map.of[1]}: ${rangeName(y, ...up.values)}: at worst ${outcome}`),
        svg("rect", { x: left + 0.4, y: top + 0.4, width: size - 0.8, height: size - 0.8 }),
        mark && svg("path", { d: mark }));
    });
    return { x, y, marks };
  });
}
