// The picture of where in an array the errors lie. whole_arrays.py gives its data.
"use strict";

const PICTURE = { left: 46, top: 16, width: 288, mostHeight: 144, mostBlock: 24 };

function errorPicture({ rows, height, width, caption }) {
  const { left, top, mostHeight, mostBlock } = PICTURE;
  const across = Math.min(PICTURE.width / rows[0].length, 2 * mostBlock);
  const down = Math.min(mostHeight / rows.length, mostBlock);
  const [right, bottom] = [left + across * rows[0].length, top + down * rows.length];
  const blocks = rows.flatMap((row, i) => [...row.matchAll(/([1-9])\1*/g)].map(({ 0: run, index }) =>
    svg("rect", {
      class: "wrong",
      x: left + index * across,
      y: top + i * down,
      width: run.length * across,
      height: down,
      "fill-opacity": 0.4 + (0.6 * run[0]) / 9,
    })));
  const label = (x, y, anchor, index) => svg("text", { x, y, "text-anchor": anchor }, index.toLocaleString("en"));
  return html("div", { class: "error-map" },
    svg("svg", { viewBox: `0 0 ${left + PICTURE.width + 2} ${bottom + 2}`, role: "img", "aria-label": caption },
      svg("rect", { class: "array", x: left, y: top, width: right - left, height: bottom - top }),
      blocks,
      label(left, top - 5, "start", 0),
      width > 1 && label(right, top - 5, "end", width - 1),
      height > 1 && [label(left - 5, top + 9, "end", 0), label(left - 5, bottom, "end", height - 1)]),
    html("p", { class: "muted small" }, caption, " The stronger the red, the more. This is the size at which they were first seen."));
}
