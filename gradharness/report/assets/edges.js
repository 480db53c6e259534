// What each backend returns at the edges, and where admissible answers differ.
"use strict";

const DIFFERENCES_SHOWN = 6;

/** Results keep no answers at edges for `second`, `masked` and `scaled`. */
const answeredMode = (mode) => (["second", "masked", "scaled"].includes(mode) ? "reverse" : mode);

const folded = (summary, content) => html("details", { class: "more" }, html("summary", {}, summary), content);

/** The first few items, and the rest behind a summary. */
function firstFew(items, count, noun, wrap = (some) => some) {
  const rest = items.slice(count);
  if (rest.length < 2) return [wrap(items)];
  return [
    wrap(items.slice(0, count)),
    folded(plural(rest.length, `more ${noun}`), wrap(rest)),
  ];
}

/** A line may break between the entries of a vector, but not after a minus sign. */
const unbroken = (numbers) => html("samp", {}, numbers.split(" ").map((entry, i) => [i > 0 && " ", html("span", {}, entry)]));

/** The error that a cell met on an edge, or as a whole. */
const errorAt = (cell, edge) =>
  cell?.findings?.find(({ outcome, region }) =>
    outcome === "error" && [edge, `edge:${edge}`, "all"].includes(region.split(";")[0]));

function answerTable({ edge, kind }, at, cells, backends) {
  const answerOf = (cell) => cell?.answers?.find((answer) => answer.edge === edge && answer.at === at);
  const answered = cells.filter(answerOf);
  // At a pole either sign is right, so no one number is expected.
  const expected = kind !== "pole" && answered.map((cell) => answerOf(cell).expected).find(Boolean);
  const entry = (backend, impl) => {
    const cell = cells.find((found) => found.backend === backend && found.impl === impl);
    const answer = answerOf(cell);
    const error = !answer && errorAt(cell, edge);
    if (error) return html("td", { "data-tone": WORDS.tones.error, title: error.about.message }, "raised ", outcomeTag("error"));
    if (!answer) return html("td", { class: "muted", title: cell?.reason || null }, cell && !cell.level ? NOT_RUN : "–");
    return html("td", { "data-tone": WORDS.tones[answer.outcome] }, unbroken(answer.got), " ", outcomeTag(answer.outcome));
  };
  const impls = data.choices.impl.filter((impl) => cells.some((cell) => cell.impl === impl && (answerOf(cell) || errorAt(cell, edge))));
  return html("div", { class: "scroll" }, html("table", { class: "answer-table" },
    html("caption", {}, "At ", html("samp", {}, at), expected && [", expected ", html("samp", {}, expected)]),
    html("thead", {}, html("tr", {}, html("td"), backends.map((name) => html("th", { scope: "col" }, name)))),
    html("tbody", {}, impls.map((impl) =>
      html("tr", {}, html("th", { scope: "row" }, impl), backends.map((backend) => entry(backend, impl)))))));
}

function whyUnanswered(edge, cells) {
  const errors = cells.filter((cell) => errorAt(cell, edge));
  if (errors.length) {
    return errors.map((cell) => `${cell.backend} ${cell.impl} raised here: ${errorAt(cell, edge).about.message}`).join("; ");
  }
  return cells.some((cell) => cell.level)
    ? "No point was judged here: in this dtype it has none, the run left them out, or they stand under an earlier edge."
    : `Not run: ${cells[0]?.reason ?? "not in these results"}.`;
}

function drawEdges({ dtype, mode: chosen, device, compiled }) {
  const mode = answeredMode(chosen);
  const cells = cellsWith({ dtype, mode, device, compiled }).filter((cell) => !cell.sweep);
  const backends = unique(cells.map((cell) => cell.backend));
  document.getElementById("edges-setting")?.replaceChildren(settingWords({ dtype, mode, device, compiled }));
  for (const holder of document.querySelectorAll(".answers")) {
    const { edge } = holder.dataset;
    const answers = cells.flatMap((cell) => cell.answers ?? []).filter((answer) => answer.edge === edge);
    const worstAt = (at) => Math.max(...answers.filter((answer) => answer.at === at).map(({ outcome }) => outcomeRank(outcome)));
    const [first, ...rest] = unique(answers.map((answer) => answer.at))
      .sort((a, b) => worstAt(b) - worstAt(a))
      .map((at) => answerTable(holder.dataset, at, cells, backends));
    holder.replaceChildren(first
      ? html("div", {}, first, rest.length > 0 && folded(plural(rest.length, "more point"), rest))
      : html("p", { class: "muted small" }, whyUnanswered(edge, cells)));
  }
}

const BETWEEN = new Map([
  ["backend", "between backends"],
  ["mode", "forward against reverse"],
  ["compiled", "eager against compiled"],
  ["device", "between devices"],
]);

function drawDifferences({ backend, dtype, mode: chosen, device, compiled }) {
  const section = document.getElementById("differences");
  const mode = answeredMode(chosen);
  const isChosen = (cell) =>
    cell.mode === mode && cell.device === device && cell.compiled === compiled && ["", cell.backend].includes(backend);
  const items = data.differences
    .filter((found) => found.dtype === dtype && found.among.some(isChosen))
    .map(({ edge, between, points, answers }) =>
      html("li", {},
        html("div", { class: "points" },
          html("span", {}, html("b", {}, edge), html("span", { class: "kind" }, BETWEEN.get(between) ?? between)),
          firstFew(points.map((at) => html("div", {}, html("samp", {}, at))), 1, "point")),
        html("dl", {}, answers.map(([got, who]) =>
          [html("dt", {}, html("samp", {}, got)), html("dd", {}, who.join(", "))]))));
  section.hidden = !items.length;
  section.querySelector(".setting").textContent = settingWords({ dtype, mode, device, compiled });
  section.lastElementChild.replaceChildren(
    ...firstFew(items, DIFFERENCES_SHOWN, "difference", (some) => html("ul", { class: "differences" }, some)));
}
