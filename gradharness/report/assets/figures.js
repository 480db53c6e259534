// Which charts an op gets, and their captions.
"use strict";

const PANEL_GAP = 20;
const NARROWEST_PANEL = 290;
const WIDEST_MAP = 440;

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

function drawFigures({ dtype, device, compiled, impl, params: chosen }) {
  const holder = document.getElementById("figures");
  const setting = { dtype, mode: "reverse", device, compiled };
  const sampled = cellsWith({ ...setting, impl }).filter((cell) => !cell.sweep);
  const params = chosen || tellingParameters(sampled);
  const cells = sampled.map((cell) => ({ ...cell, plot: cell.plots?.find((plot) => plot.params === params) }));
  const plots = cells.map((cell) => cell.plot).filter(Boolean);
  document.getElementById("plots-setting").textContent = [settingWords(setting), params].filter(Boolean).join(", ");
  if (!plots.length) {
    const why = cells.find((cell) => cell.reason)?.reason;
    holder.replaceChildren(html("p", { class: "muted" }, why ? `Not run: ${why}.` : "These results hold nothing to plot here."));
    return;
  }
  const absent = cells.filter((cell) => !cell.level);
  const shown = cells.filter((cell) => cell.level);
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
    figure("curve", "The gradient at ordinary sizes", pointKey(), across, (plot, width, label) =>
      plot.curve && curveChart(width, label, plot)),
    map && figure("map", `Worst outcome, ${map.of[0]} across and ${map.of[1]} up`, mapKey, across, (plot, width, label) =>
      plot.map && mapChart(Math.min(width, WIDEST_MAP), label, plot, bins)),
    figure("range", `The gradient at its worst, against ${axisWords(profiles[0])}`, pointKey(), across, (plot, width, label) =>
      plot.samples && rangeChart(width, label, plot, bins, plots)),
    ...profiles.map(ulpFigure),
    ...absent.map((cell) => html("p", { class: "muted small" }, `${cell.backend} ${impl} did not run: ${cell.reason}.`)),
    html("p", { class: "muted small" }, "Axes over a whole dtype are logarithmic on each side of zero, with more room for sizes near 1. A large error can pass where the op is ill-conditioned or subnormals are flushed. A gap has no sample with a finite error."),
  ];
  holder.replaceChildren(...figures.filter(Boolean));
}
