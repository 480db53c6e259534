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

function isSelected(setting, { dtype, mode, device, compiled }, devices) {
  return (
    (!dtype || setting.dtype === dtype) &&
    (mode === "first" ? setting.mode !== "second" : ["", "all", setting.mode].includes(mode)) &&
    (device ? setting.device === device : devices.has(setting.device) || !devices.size) &&
    (!compiled || setting.compiled === compiled)
  );
}

function columnsFor({ impl, backend: chosen }) {
  const wanted = (kind) => impl === "all" || (impl ? kind === impl : kind !== "idiom");
  const columns = choices.backend.filter((backend) => !chosen || backend === chosen).flatMap((backend) =>
    choices.kind.filter(wanted).map((kind) => ({ backend, kind })));
  const filled = columns.filter(({ backend, kind }) =>
    rows.some((row) => row.series.some((series) => series.backend === backend && series.kind === kind)));
  return filled.length ? filled : columns;
}

/** The worst cell leads; among equals, the one that people train with. */
const prominence = (cell) =>
  100 * levelRank(cell.level) + 40 * (cell.mode === "reverse") + 20 * (cell.dtype === "float32") + outcomeRank(cell.outcome);

/** A row's cells in one column. */
function summarise(row, column, selected) {
  const cells = row.series
    .filter((series) => series.backend === column.backend && series.kind === column.kind)
    .flatMap(({ backend, impl, verdicts }) =>
      selected.filter((i) => verdicts[i]).map((i) => ({ backend, impl, ...settings[i], ...verdicts[i] })));
  return {
    ...column,
    cells,
    worst: highest(cells, prominence),
    ran: cells.filter((cell) => cell.level).length,
    partial: cells.some((cell) => cell.partial || !cell.level),
    disagrees: cells.some((cell) => cell.disagrees),
  };
}

function differ(summaries) {
  const levelsOf = (kind) =>
    unique(summaries.filter((found) => found.ran && found.kind === kind).map((found) => found.worst.level));
  return summaries.some((found) => found.disagrees || levelsOf(found.kind).length > 1);
}

function cellElement(row, { backend, kind, cells, worst, ran, partial, disagrees }, startsGroup) {
  const cell = html("td", { class: startsGroup && "group", "data-column": `${backend} ${kind}` });
  const level = worst?.level ?? NOT_RUN;
  const partly = ran > 0 && partial;
  const detail = ran
    ? `${worst.outcome ?? ""} in ${worst.dtype} ${worst.mode}; ${ran} of ${plural(cells.length, "cell")} ran`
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
        html("th", { scope: "colgroup", colspan: columns.filter(({ backend }) => backend === name).length, class: "group" }, name))),
    html("tr", {},
      columns.map(({ kind }, i) => html("th", { scope: "col", class: startsGroup(i) && "group" }, kind))),
  );
  matrix.style.setProperty("--op-width", `${Math.min(Math.max(16, 100 - 13 * columns.length), 60)}%`);
  matrix.classList.toggle("crowded", columns.length > 6);
}

/** The op's page, under the filters that it shares with this one. */
function nameLink(row, summaries, state) {
  const query = new URLSearchParams();
  // A filter for a level is about one cell, which the page should open with.
  const wanted = state.level && summaries.flatMap(({ cells }) => cells).filter((cell) => (cell.level ?? NOT_RUN) === state.level);
  const lead = wanted && highest(wanted, prominence);
  const impl = row.series.find((series) => series.kind === state.impl)?.impl;
  const chosen = { ...state, impl, mode: choices.mode.includes(state.mode) && state.mode, ...lead, backend: state.backend };
  for (const name of ["backend", "dtype", "mode", "device", "impl", "compiled"]) {
    if (chosen[name]) query.set(name, chosen[name]);
  }
  return query.size ? `${row.page}?${query}` : row.page;
}

function hasLevel(summary, level) {
  if (level === NOT_RUN) return summary.ran < summary.cells.length;
  return !level || summary.worst?.level === level;
}

/** The rows that the search finds, and those of them that the other filters leave. */
function rowsFor(state, columns, devices) {
  const selected = [...settings.keys()].filter((i) => isSelected(settings[i], state, devices));
  const all = rows.map((row, i) => {
    const summaries = columns.map((column) => summarise(row, column, selected));
    const cells = summaries.flatMap((summary) => summary.cells);
    const prose = [row.prose, ...unique(cells.map((cell) => cell.seen))].join(" ");
    return { ...row, prose, summaries, cells, element: rowElements[i] };
  });
  const found = search(state.q, all);
  const present = found.filter(({ cells }) => cells.length);
  const shown = present.length
    ? present.filter(({ summaries }) => summaries.some((summary) => hasLevel(summary, state.level)))
    : found.filter(() => ["", NOT_RUN].includes(state.level));
  return { found, shown: shown.filter(({ summaries }) => state.differ !== "1" || differ(summaries)) };
}

function statusLine(state, found, shown) {
  if (!found.length) return "No op in these results matches.";
  const count = `${shown.length} of ${plural(rows.length, "op")}`;
  const cells = (shown.length ? shown : found).flatMap((row) => row.cells);
  if (!cells.some((cell) => cell.level)) return `${count}. ${whyNoneRan(cells, shown.length > 0)}`;
  if (shown.length) return count;
  return state.level === NOT_RUN && !reasonsOf(cells).length ? "Every cell that is selected ran." : "No op in these results matches.";
}

function showTrapsCalling(query) {
  const holder = document.getElementById("traps-found");
  const stems = queryWords(query).map((word) => stemsOf(word)[0]);
  for (const link of holder.children) link.hidden = !stems.some((stem) => hasWord(link.dataset.calls, stem));
  holder.hidden = !holder.querySelector("a:not([hidden])");
}

function draw(state) {
  const columns = columnsFor(state);
  const startsGroup = (i) => columns[i].backend !== columns[i - 1]?.backend;
  let { found, shown } = rowsFor(state, columns, devicesThatRan);
  // A device on which nothing ran would crowd out the other reasons, so it comes last.
  if (!shown.length && state.level === NOT_RUN) ({ found, shown } = rowsFor(state, columns, new Set()));
  const shownCells = shown.flatMap((row) => row.cells);
  const isSaidOnce = !shownCells.some((cell) => cell.level) && reasonsOf(shownCells).length < 2;
  drawHead(columns, startsGroup);
  for (const line of matrix.querySelectorAll(".reasons")) line.remove();
  for (const element of rowElements) {
    element.hidden = true;
    element.replaceChildren(element.cells[0]);
  }
  for (const row of shown) {
    const { element, summaries, cells } = row;
    element.hidden = false;
    element.append(...summaries.map((summary, i) => cellElement(row, summary, startsGroup(i))));
    element.querySelector("a.op").setAttribute("href", nameLink(row, summaries, state));
    if (!isSaidOnce && (state.level === NOT_RUN || !cells.some((cell) => cell.level))) {
      element.after(html("tr", { class: "reasons" }, html("td", { colspan: columns.length + 1 }, reasonLines(summaries))));
    }
  }
  for (const body of matrix.tBodies) {
    body.hidden = !body.querySelector(".op-row:not([hidden])");
    body.querySelector(".family th")?.setAttribute("colspan", columns.length + 1);
  }
  document.getElementById("shown").textContent = statusLine(state, found, shown);
  // What a search finds stands right under its box.
  document.body.classList.toggle("searching", state.q.trim() !== "");
  showTrapsCalling(state.q);
  resetTabStop();
}

const filters = document.getElementById("filters");
bindFilters(filters, draw);
filters.elements.q.addEventListener("input", () => scrollTo(0, 0));
