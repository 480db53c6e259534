// Which charts an op gets, and their captions.
"use strict";

const PANEL_GAP = 20;
const NARROWEST_PANEL = 290;
const WIDEST_MAP = 440;

function axisWords({ along, of }) {
  if (along === "value") return of[0];
  if (along === "size") return `the largest of ${of.map((name) => `|${name}|`).join(", ")}`;
  if (along === "length") return `the length of ${of[0]}`;
  return of.length === 1 ? `the rotation angle of ${of[0]}` : `the angle between ${of.join(" and ")}`;
}

const keyEntry = (shape, text, tone = null) =>
  html("span", { class: "plot-key" }, html("span", { class: `swatch ${shape}`, "data-tone": tone, "aria-hidden": "true" }), text);

function drawFigures({ dtype, device, compiled, impl }) {
  const holder = document.getElementById("figures");
  const setting = { dtype, mode: "reverse", device, compiled };
  const cells = cellsWith({ ...setting, impl }).filter((cell) => !cell.sweep);
  const plots = cells.map((cell) => cell.plot).filter(Boolean);
  document.getElementById("plots-setting").textContent = [settingWords(setting), plots[0]?.params].filter(Boolean).join(", ");
  if (!plots.length) {
    const why = cells.find((cell) => cell.reason)?.reason;
    holder.replaceChildren(html("p", { class: "muted" }, why ? `Not run: ${why}.` : "These results hold nothing to plot here."));
    return;
  }
  const bins = data.bins[dtype];
  const room = Math.max(holder.clientWidth, NARROWEST_PANEL);
  const across = Math.min(Math.floor((room + PANEL_GAP) / (NARROWEST_PANEL + PANEL_GAP)), Math.max(cells.length, 2));

  /** A panel for each backend. `draw` gives nothing for a plot that lacks this figure's data. */
  function figure(name, title, key, columns, draw) {
    const width = Math.floor((room - PANEL_GAP * (columns - 1)) / columns);
    const charts = cells.map((cell) => cell.plot && draw(cell.plot, width, `${title}: ${cell.backend} ${impl}, ${cell.level}`));
    if (!charts.some(Boolean)) return null;
    return html("figure", { "data-figure": name },
      html("figcaption", {}, html("h3", {}, title), key),
      html("div", { class: "panels", style: `grid-template-columns: repeat(${columns}, 1fr); column-gap: ${PANEL_GAP}px` },
        cells.map((cell, i) => html("div", {},
          html("h4", {}, `${cell.backend} `, html("span", { class: "muted" }, impl)),
          charts[i] || html("p", { class: "muted small" }, cell.reason ? `Not run: ${cell.reason}.` : "Nothing to plot.")))));
  }

  const [{ profiles, map }] = plots;
  const pointKey = () => [keyEntry("line", "true"), keyEntry("dot", "observed"), keyEntry("cross", "observed, over 10% off", "failing")];
  const ulpFigure = (profile, i) => {
    const all = plots.map((plot) => plot.profiles[i]).filter(Boolean);
    const key = [keyEntry("bar", "worst error in each bin", "strict"), keyEntry("region", "failing region", "failing"), keyEntry("region", "hazard", "correct")];
    return figure(`ulp-${profile.along}`, `Error in ULP against ${axisWords(profile)}`, key, 1, (plot, width, label) =>
      plot.profiles[i] && ulpChart(width, label, plot.profiles[i], bins, all));
  };
  const mapKey = [keyEntry("tile", "pass", "strict"), keyEntry("tile", "mild", "safe"), keyEntry("tile", "hazard", "correct"), keyEntry("tile", "failing", "failing")];
  const figures = [
    figure("curve", "The gradient at ordinary sizes", pointKey(), across, (plot, width, label) =>
      plot.curve && curveChart(width, label, plot)),
    map && figure("map", `Worst outcome, ${map.of[0]} across and ${map.of[1]} up`, mapKey, across, (plot, width, label) =>
      plot.map && mapChart(Math.min(width, WIDEST_MAP), label, plot, bins)),
    figure("range", `The gradient at its worst, against ${axisWords(profiles[0])}`, pointKey(), across, (plot, width, label) =>
      plot.samples && rangeChart(width, label, plot, bins, plots)),
    ...profiles.map(ulpFigure),
    html("p", { class: "muted small" }, "Axes over a whole dtype are logarithmic on each side of zero, with more room for sizes near 1. A gap means that no sample there has an error to measure."),
  ];
  holder.replaceChildren(...figures.filter(Boolean));
}
