// Each cell's findings: range, witness and reproducer.
"use strict";

const FAULTS_SHOWN = 4;
const FOUND_BY = new Map([["grid", "the fixed grid"], ["search", "random search"], ["sweep", "the sweep"]]);

const isFault = (finding) => outcomeRank(finding.outcome) >= outcomeRank("hazard");

function findingBody(cell, finding) {
  const { entry, way, foundBy, message, culprit, mend, arrays, picture, fault } = finding.about;
  const facts = [
    ...(arrays.length ? arrays : [["witness", finding.at]]),
    ["got", finding.got],
    ["expected", finding.expected || (finding.got && "no number")],
    ["cause", message],
    ["culprit", culprit],
  ].filter(([, value]) => value);
  const origin = arrays.length ? [] : [entry, way, `found by ${FOUND_BY.get(foundBy) ?? foundBy}`].filter(Boolean);
  const script = (title, text, label) => html("div", { class: "script" }, html("h4", { class: "small" }, title), codeBlock(text, label));
  return html("div", { class: "finding-body" },
    html("div", {},
      html("dl", { class: "witness" }, facts.map(([name, value]) => [
        html("dt", {}, name),
        html("dd", name === "got" ? { class: "got", "data-tone": WORDS.tones[finding.outcome] } : {}, value),
      ])),
      picture && errorPicture(picture),
      html("p", { class: "muted small" }, origin.map((part) => `${part} · `),
        html("a", { href: cellLink("", cell, ...finding.path) }, "link"),
        fault && [" · ", html("a", { href: `../faults.html#${fault}` }, "report to file upstream")])),
    html("div", {},
      mend && script("Mend", mend, "the mend"),
      finding.reproducer.length > 0 && script("Reproducer", `${finding.reproducer.join("\n")}\n`, "the reproducer")));
}

/** What a finding's line says of where it holds. */
function findingWords({ affects, region, about: { arrays, entry, way, message } }) {
  const inArrays = arrays.length > 0 && [entry || message, way].filter(Boolean).join(", ");
  return inArrays || affects || message || region;
}

/** A band of sizes needs no name beside its extent, but an edge and its parameters do. */
function placeName(region) {
  const [place, ...parameters] = region.split(";");
  const names = [...(/^(edge:|outside)/.test(place) ? [place.replace("edge:", "")] : []), ...parameters];
  return names.length > 0 && html("span", { class: "place" }, names.join(", "));
}

function findingElement(cell, finding) {
  return html("details", { class: "finding", "data-outcome": finding.outcome, "data-region": finding.region, "data-params": finding.params },
    html("summary", {},
      outcomeTag(finding.outcome),
      html("samp", {}, placeName(finding.region), findingWords(finding)),
      html("span", { class: "muted small" }, plural(finding.count, cell.sweep ? "input" : finding.about.arrays.length ? "call" : "point"))),
    findingBody(cell, finding));
}

/** The first finding of each outcome, then the second of each, so that no outcome is hidden. */
function inTurns(findings) {
  const turn = (finding) => findings.filter(({ outcome }) => outcome === finding.outcome).indexOf(finding);
  return findings.toSorted((a, b) => turn(a) - turn(b));
}

function groupElement(cell) {
  const findings = cell.findings ?? [];
  const counts = Object.entries(cell.counts ?? {}).filter(([, count]) => count);
  const mild = findings.filter((finding) => !isFault(finding));
  const elements = (some) => some.map((finding) => findingElement(cell, finding));
  return html("article", { class: "card cell-group", tabindex: -1, "data-backend": cell.backend, "data-impl": cell.impl },
    html("header", {},
      html("h3", {}, `${cell.backend} ${cell.impl}`, cell.sweep && html("small", {}, ` sweep of ${cell.sweep}`)),
      levelChip(cell.level),
      html("span", { class: "muted small" },
        cell.reason || counts.map(([outcome, count]) => `${count.toLocaleString("en")} ${outcome}`).join(" · "))),
    (cell.leftOut ?? []).map((part) => html("p", { class: "muted small" }, `Not run in part: ${part}`)),
    firstFew(elements(inTurns(findings.filter(isFault))), FAULTS_SHOWN, "fault"),
    mild.length > 0 && folded(
      `${plural(mild.length, "mild finding")}: ${unique(mild.map((found) => found.outcome)).join(", ")}`,
      elements(mild)));
}

function drawFindings({ dtype, mode, device, compiled }) {
  const setting = { dtype, mode, device, compiled };
  const groups = cellsWith(setting).map(groupElement);
  document.getElementById("findings-setting").textContent = settingWords(setting);
  document.getElementById("groups").replaceChildren(
    ...(groups.length ? groups : [html("p", { class: "muted" }, "Not run: not in these results.")]));
}

/** Opens what `#backend/impl` or `#backend/impl/outcome/region` names. A further number picks among equals. */
function revealFinding() {
  let parts;
  try {
    parts = location.hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return;
  }
  const [backend, impl, outcome, region, place = 0] = parts;
  const groups = [...document.querySelectorAll(".cell-group")]
    .filter(({ dataset }) => dataset.backend === backend && dataset.impl === impl);
  if (!groups.length) return;
  const findings = groups.flatMap((group) => [...group.querySelectorAll(".finding")]);
  // A link from the changes may name a finding that is gone. No other may then pass for it.
  const there = findings.filter(({ dataset }) =>
    region === undefined || dataset.region === region || dataset.region.startsWith(`${region};`));
  const finding =
    there.filter(({ dataset }) => dataset.outcome === outcome).at(place) ??
    highest(there, ({ dataset }) => outcomeRank(dataset.outcome));
  for (let node = finding; node; node = node.parentElement.closest("details")) node.open = true;
  const group = finding?.closest(".cell-group") ?? groups[0];
  const isFirst = !finding || finding === group.querySelector(".finding");
  group.classList.add("target");
  drawFigures(current);
  (isFirst ? group : finding).scrollIntoView();
  (finding?.firstElementChild ?? group).focus({ preventScroll: true });
}
