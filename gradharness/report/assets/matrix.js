// The front page's matrix of ops against backends.
"use strict";

const { choices, settings, rows } = unpack();
const matrix = document.getElementById("matrix");
const rowElements = [...matrix.querySelectorAll(".op-row")];
const resetTabStop = arrowKeys(matrix);

const devicesThatRan = new Set(
  settings
    .filter((_, i) => rows.some((row) => row.series.some((series) => series.verdicts[i]?.level)))
    .map((setting) => setting.device),
);

function isSelected(setting, { dtype, mode, device, compiled }) {
  return (
    (!dtype || setting.dtype === dtype) &&
    (mode === "first" ? setting.mode !== "second" : ["", "all", setting.mode].includes(mode)) &&
    (device ? setting.device === device : devicesThatRan.has(setting.device) || !devicesThatRan.size) &&
    (!compiled || setting.compiled === compiled)
  );
}

function columnsFor({ impl, backend: chosen }) {
  const wanted = (kind) => impl === "all" || (impl ? kind === impl : kind !== "idiom");
  return choices.backend.filter((backend) => !chosen || backend === chosen).flatMap((backend) =>
    choices.kind.filter(wanted).map((kind) => ({ backend, kind })));
}

/** The worst of a row's cells in one column; among equals, the one that people train with. */
function summarise(row, column, selected) {
  const cells = row.series
    .filter((series) => series.backend === column.backend && series.kind === column.kind)
    .flatMap(({ backend, impl, verdicts }) =>
      selected.filter((i) => verdicts[i]).map((i) => ({ backend, impl, ...settings[i], ...verdicts[i] })));
  const worst = highest(cells, (cell) =>
    100 * levelRank(cell.level) + 40 * (cell.mode === "reverse") + 20 * (cell.dtype === "float32") +
    outcomeRank(cell.outcome));
  return {
    ...column,
    worst,
    ran: cells.filter((cell) => cell.level).length,
    total: cells.length,
    partial: cells.some((cell) => cell.partial || !cell.level),
    disagrees: cells.some((cell) => cell.disagrees),
    seen: unique(cells.map((cell) => cell.seen ?? "")).join(" "),
  };
}

/** A word may be any part of a name, or the start of a word of prose or of an outcome shown. */
function matches(word, row, summaries) {
  const prose = [row.prose, ...summaries.map((found) => found.seen)].join(" ");
  return row.names.includes(word) || ` ${prose}`.includes(` ${word}`);
}

function differ(summaries) {
  const levelsOf = (kind) =>
    unique(summaries.filter((found) => found.ran && found.kind === kind).map((found) => found.worst.level));
  return summaries.some((found) => found.disagrees || levelsOf(found.kind).length > 1);
}

function cellElement(row, { backend, kind, worst, ran, total, partial, disagrees }, startsGroup) {
  const cell = html("td", { class: startsGroup && "group", "data-column": `${backend} ${kind}` });
  const level = worst?.level ?? NOT_RUN;
  const partly = ran > 0 && partial;
  const detail = ran
    ? `${worst.outcome ?? ""} in ${worst.dtype} ${worst.mode}; ${ran} of ${plural(total, "cell")} ran`
    : worst?.reason ?? "not in these results";
  const label = `${row.op}, ${backend} ${kind}: ${level} (${detail})`;
  const face = [
    sign(worst?.level),
    html("span", { class: "level" }, level),
    html("span", { class: "marks" }, partly && "*", disagrees && "≠"),
    ran > 0 && level !== "strict" && html("span", { class: "why" }, worst.outcome),
  ];
  const attributes = { class: "cell", "data-tone": level, title: label, "aria-label": label };
  cell.append(worst
    ? html("a", { ...attributes, href: cellLink(row.page, worst) }, face)
    : html("span", { ...attributes, role: "img" }, face));
  return cell;
}

function drawHead(columns, startsGroup) {
  const backends = unique(columns.map((column) => column.backend));
  matrix.tHead.replaceChildren(
    html("tr", {},
      html("th", { scope: "col", rowspan: 2, class: "corner" }, "Op"),
      backends.map((name) =>
        html("th", { scope: "colgroup", colspan: columns.length / backends.length, class: "group" }, name))),
    html("tr", {},
      columns.map(({ kind }, i) => html("th", { scope: "col", class: startsGroup(i) && "group" }, kind))),
  );
  matrix.style.setProperty("--op-width", `${Math.min(Math.max(16, 100 - 13 * columns.length), 60)}%`);
  matrix.classList.toggle("crowded", columns.length > 6);
}

function draw(state) {
  const selected = [...settings.keys()].filter((i) => isSelected(settings[i], state));
  const columns = columnsFor(state);
  const startsGroup = (i) => columns[i].backend !== columns[i - 1]?.backend;
  const words = state.q.toLowerCase().split(/\s+/).filter(Boolean);
  const reasons = [];
  let anyRan = false;
  drawHead(columns, startsGroup);
  rows.forEach((row, i) => {
    const element = rowElements[i];
    const summaries = columns.map((column) => summarise(row, column, selected));
    element.hidden =
      !words.every((word) => matches(word, row, summaries)) ||
      (Boolean(state.level) && !summaries.some((found) => found.total && (found.worst.level ?? NOT_RUN) === state.level)) ||
      !summaries.some((found) => found.total) ||
      (state.differ === "1" && !differ(summaries));
    const cells = element.hidden ? [] : summaries;
    element.replaceChildren(element.cells[0], ...cells.map((found, j) => cellElement(row, found, startsGroup(j))));
    anyRan ||= cells.some((found) => found.ran);
    reasons.push(...cells.map((found) => found.worst?.reason).filter(Boolean));
  });
  for (const body of matrix.tBodies) {
    body.hidden = !body.querySelector(".op-row:not([hidden])");
    body.querySelector(".family th")?.setAttribute("colspan", columns.length + 1);
  }
  const shown = rowElements.filter((element) => !element.hidden).length;
  const commonest = () => highest(unique(reasons), (one) => reasons.filter((other) => other === one).length);
  document.getElementById("shown").textContent = shown
    ? `${shown} of ${plural(rows.length, "op")}${anyRan ? "" : `. None of this ran: ${commonest()}`}`
    : "No op in these results matches.";
  resetTabStop();
}

const filters = document.getElementById("filters");
bindFilters(filters, draw);

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input[type=search]")) return;
  event.preventDefault();
  filters.elements.q.focus();
});
