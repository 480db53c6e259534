// An op's page: the grid of levels, and the filters that drive every section.
"use strict";

const data = unpack();
const grid = document.getElementById("grid");
const resetGridStop = arrowKeys(grid);

let current;

/** The chosen backend's cells with these values, in the order of backends and then of implementations. */
function cellsWith(wanted) {
  const { backend, impl } = data.choices;
  const place = (cell) => backend.indexOf(cell.backend) * impl.length + impl.indexOf(cell.impl);
  return data.cells
    .filter((cell) => !current.backend || cell.backend === current.backend)
    .filter((cell) => Object.entries(wanted).every(([name, value]) => cell[name] === value))
    .sort((a, b) => place(a) - place(b) || Boolean(a.sweep) - Boolean(b.sweep));
}

function settingWords({ dtype, mode, device, compiled }) {
  return [dtype, mode, device !== "cpu" && device, compiled === "yes" && "compiled"].filter(Boolean).join(" ");
}

function drawGrid(state) {
  const { dtype: dtypes, mode: modes } = data.choices;
  const cells = cellsWith({ device: state.device, compiled: state.compiled });
  const columns = modes.flatMap((mode) => dtypes.map((dtype) => ({ mode, dtype })));
  const classes = ({ mode, dtype }) =>
    [dtype === dtypes[0] && "group", mode === state.mode && dtype === state.dtype && "chosen"].filter(Boolean).join(" ");
  const square = (own, column) => {
    const here = own.filter((cell) => cell.mode === column.mode && cell.dtype === column.dtype);
    const cell = highest(here, (found) => levelRank(found.level));
    if (!cell) return html("td", { class: classes(column), title: "not in these results" }, html("span", { class: "cell", "data-tone": NOT_RUN }, sign(null)));
    const label = `${cell.backend} ${cell.impl} ${settingWords(cell)}: ${cell.level ?? `${NOT_RUN} (${cell.reason})`}`;
    const attributes = { class: "cell", "data-tone": cell.level ?? NOT_RUN, title: label, "aria-label": label };
    return html("td", { class: classes(column) }, html("a", { ...attributes, href: cellLink("", cell) }, sign(cell.level)));
  };
  const body = (backend) => {
    const ofBackend = cells.filter((cell) => cell.backend === backend);
    return html("tbody", {}, unique(ofBackend.map((cell) => cell.impl)).map((impl) => {
      const own = ofBackend.filter((cell) => cell.impl === impl);
      return html("tr", {},
        html("th", { scope: "row" }, html("b", {}, backend), " ", impl),
        columns.map((column) => square(own, column)));
    }));
  };
  grid.replaceChildren(
    html("thead", {},
      html("tr", {}, html("td", { rowspan: 2 }),
        modes.map((mode) => html("th", { scope: "colgroup", colspan: dtypes.length, class: "group" }, mode))),
      html("tr", {}, columns.map((column) =>
        html("th", { scope: "col", class: classes(column) }, column.dtype.replace("float", "f"))))),
    ...unique(cells.map((cell) => cell.backend)).map(body),
  );
  resetGridStop();
}

function drawPage(state) {
  current = state;
  for (const offer of document.querySelectorAll(".offer")) offer.hidden = !["", offer.dataset.backend].includes(state.backend);
  drawGrid(state);
  drawEdges(state);
  drawDifferences(state);
  drawFindings(state);
  drawFigures(state);
}

const ran = data.cells.filter((cell) => cell.level);
const { dtype, mode, device, compiled } = highest(ran.length ? ran : data.cells, (cell) =>
  8 * (cell.mode === "reverse") + 4 * (cell.dtype === "float32") + 2 * (cell.device === "cpu") + (cell.compiled === "no"));
const impl = data.choices.impl.find((name) => ran.some((cell) => cell.impl === name));
const loadFilters = bindFilters(document.getElementById("filters"), drawPage, { dtype, mode, device, compiled, impl });

/** Links within the page change the filters without loading it again. */
document.addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href^='?']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  followAddress();
});

let drawnQuery = location.search;

function followAddress() {
  if (drawnQuery !== location.search || location.hash.includes("/")) loadFilters();
  drawnQuery = location.search;
  revealFinding();
}

document.addEventListener("input", () => { drawnQuery = location.search; });
addEventListener("popstate", followAddress);
revealFinding();

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) drawFigures(current);
  drawnWidth = innerWidth;
});
