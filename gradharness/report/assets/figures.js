// Which charts an op gets, and their captions.
"use strict";

const PANEL_GAP = 20;
const NARROWEST_PANEL = 290;
const WIDEST_MAP = 440;
const PICTURES_SHOWN = 3;

function axisWords({ along, of }) {
  if (along === "value") return of[0];
  if (along === "size") return `the largest of ${of.map((name) => `|${name}|`).join(", ")}`;
  if (along === "length") return `the length of ${of.join(" or ")}${of.length > 1 ? ", whichever is further from 1" : ""}`;
  return of.length === 1 ? `the rotation angle of ${of[0]}` : `the angle between ${of.join(" and ")}, at ordinary lengths`;
}

const keyEntry = (shape, text, tone = null) =>
  html("span", { class: "plot-key" }, html("span", { class: `swatch ${shape}`, "data-tone": tone, "aria-hidden": "true" }), text);

/** The parameters to plot, unless some are chosen: those of the open finding, else of the worst. */
function tellingParameters(cells) {
  const offered = cells.flatMap((cell) => cell.plots ?? []).map((plot) => plot.params);
  const open = document.querySelector(".target .finding[open]")?.dataset.params;
  if (offered.includes(open)) return open;
  const faults = cells.flatMap((cell) => cell.findings ?? []).filter((one) => isFault(one) && offered.includes(one.params));
  return highest(faults, (finding) => outcomeRank(finding.outcome))?.params ?? offered[0];
}

const faultsOf = (cells) => cells.flatMap((cell) => (cell.findings ?? []).filter(isFault).map((finding) => ({ cell, finding })));

const findingLink = ({ cell, finding }, ...words) => html("a", { href: cellLink("", cell, ...finding.path) }, words);

/** Where in their arrays the errors lie, for the findings on whole arrays. */
function arrayFigure(cells) {
  const panels = faultsOf(cells).filter(({ finding }) => finding.about.picture).map((found) =>
    html("div", {},
      html("h4", {}, `${found.cell.backend} `, html("span", { class: "muted" }, `${found.cell.impl}, ${found.cell.mode}`)),
      errorPicture(found.finding.about.picture),
      html("p", { class: "small" }, findingLink(found, `${found.finding.outcome}: ${findingWords(found.finding)}`))));
  return panels.length > 0 && html("figure", { "data-figure": "arrays" },
    html("figcaption", {}, html("h3", {}, "Where in the array the errors lie")),
    firstFew(panels, PICTURES_SHOWN, "picture", (some) => html("div", { class: "pictures" }, some)));
}

/** So that no plot passes for the whole story: a link to each group of faults that it cannot show. */
function unplotted(cells, params) {
  const whyNot = ({ cell, finding }) =>
    finding.about.picture ? ""
    : cell.mode !== "reverse" ? `in the mode ${cell.mode}`
    : !finding.about.hasPlace ? (finding.about.arrays.length ? "on whole arrays" : "at no one point")
    : finding.params === params ? "" : `with ${finding.params}`;
  const links = new Map();
  for (const found of faultsOf(cells).filter(whyNot)) {
    const words = `${found.cell.backend}: ${found.finding.outcome} ${whyNot(found)}`;
    if (!links.has(words)) links.set(words, findingLink(found, words));
  }
  return links.size > 0 && html("p", { class: "notice small unplotted" }, "Faults that are not drawn here: ",
    [...links.values()].map((link, i) => [i > 0 && "; ", link]), ".");
}

function drawFigures({ dtype, mode, device, compiled, impl, params: chosen }) {
  const holder = document.getElementById("figures");
  const setting = { dtype, mode: "reverse", device, compiled };
  const reverse = cellsWith({ ...setting, impl });
  const concerned = unique([...cellsWith({ ...setting, mode, impl }), ...reverse]);
  const params = chosen || tellingParameters(reverse);
  // Of a backend's sampled cell and its sweeps, one holds the plots of all.
  const cells = unique(reverse.map((cell) => cell.backend))
    .map((backend) => highest(reverse.filter((cell) => cell.backend === backend), (cell) => cell.plots?.length ?? -1))
    .map((cell) => ({ ...cell, plot: cell.plots?.find((plot) => plot.params === params) }));
  const plots = cells.map((cell) => cell.plot).filter(Boolean);
  const opening = [unplotted(concerned, params), arrayFigure(concerned)].filter(Boolean);
  const absent = cells.filter((cell) => !cell.level)
    .map((cell) => html("p", { class: "muted small" }, `${cell.backend} ${impl} did not run: ${cell.reason}.`));
  document.getElementById("plots-setting").textContent = [settingWords(setting), params].filter(Boolean).join(", ");
  if (!plots.length) {
    const notes = [...opening, ...absent];
    holder.replaceChildren(...(notes.length ? notes : [html("p", { class: "muted" }, "These results hold nothing to plot here.")]));
    return;
  }
  const shown = cells.filter((cell) => cell.level || cell.plot);
  const bins = data.bins[dtype];
  const room = Math.max(holder.clientWidth, NARROWEST_PANEL);
  const across = Math.min(Math.floor((room + PANEL_GAP) / (NARROWEST_PANEL + PANEL_GAP)), shown.length);

  /** A panel for each backend. `draw` gives nothing for a plot that lacks this figure's data. */
  function figure(name, title, key, columns, draw) {
    const width = Math.floor((room - PANEL_GAP * (columns - 1)) / columns);
    const charts = shown.map((cell) => cell.plot && draw(cell.plot, width, `${title}: ${cell.backend} ${impl}, ${cell.level}`));
    if (!charts.some(Boolean)) return null;
    return html("figure", { "data-figure": name },
      html("figcaption", {}, html("h3", {}, title), key),
      html("div", { class: "panels", style: `grid-template-columns: repeat(${columns}, 1fr); column-gap: ${PANEL_GAP}px` },
        shown.map((cell, i) => html("div", {},
          html("h4", {}, `${cell.backend} `, html("span", { class: "muted" }, impl)),
          charts[i] || html("p", { class: "muted small" }, "Nothing to plot.")))));
  }

  const [{ profiles, map }] = plots;
  const pointKey = () => [
    keyEntry("line", "true"),
    keyEntry("ring", "true, where apart"),
    keyEntry("dot", "observed"),
    keyEntry("dot", "mild", "safe"),
    keyEntry("cross", "fault", "failing"),
    keyEntry("diamond", "not finite, but excused"),
  ];
  const ulpFigure = (profile, i) => {
    const all = plots.map((plot) => plot.profiles[i]).filter(Boolean);
    const key = [
      keyEntry("bar", "pass", "strict"),
      keyEntry("bar", "mild", "safe"),
      keyEntry("region", "hazard", "correct"),
      keyEntry("region", "failing region", "failing"),
    ];
    return figure(`ulp-${profile.along}`, `Worst error in ULP against ${axisWords(profile)}`, key, 1, (plot, width, label) =>
      plot.profiles[i] && ulpChart(width, label, plot.profiles[i], bins, all));
  };
  const mapKey = [keyEntry("tile", "pass", "strict"), keyEntry("tile", "mild", "safe"), keyEntry("tile", "hazard", "correct"), keyEntry("tile", "failing", "failing")];
  const figures = [
    ...opening,
    figure("curve", "The gradient at ordinary sizes", pointKey(), across, (plot, width, label) =>
      plot.curve && curveChart(width, label, plot)),
    map && figure("map", `Worst outcome, ${map.of[0]} across and ${map.of[1]} up`, mapKey, across, (plot, width, label) =>
      plot.map && mapChart(Math.min(width, WIDEST_MAP), label, plot, bins)),
    figure("range", `The gradient at its worst, against ${axisWords(profiles[0])}`, pointKey(), across, (plot, width, label) =>
      plot.samples && rangeChart(width, label, plot, bins, plots)),
    ...profiles.map(ulpFigure),
    ...absent,
    html("p", { class: "muted small" }, "Axes over a whole dtype are logarithmic on each side of zero, with more room for sizes near 1. A large error can pass where the op is ill-conditioned or subnormals are flushed. NaN is excused where the value itself overflows, or rounding or flushing moves the input out of the domain. A gap has no sample with a finite error."),
  ];
  holder.replaceChildren(...figures.filter(Boolean));
}
