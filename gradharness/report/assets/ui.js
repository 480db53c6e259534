// What every page's script shares. These are plain scripts, since file:// refuses modules.
"use strict";

const NOT_RUN = "not run";

/** The page's data: see `_pack` in site.py. */
function unpack() {
  const values = [];
  for (const entry of JSON.parse(document.getElementById("data").textContent)) {
    if (!Array.isArray(entry)) {
      values.push(entry);
    } else if (entry[0] < 0) {
      const keys = values[-1 - entry[0]];
      values.push(Object.fromEntries(keys.map((key, i) => [key, values[entry[i + 1]]])));
    } else {
      values.push(entry.map((place) => values[place]));
    }
  }
  return values.at(-1);
}

/** Children that are strings become text, never markup. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null && value !== false) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sign = (level) => html("i", { "aria-hidden": "true" }, WORDS.signs[level ?? NOT_RUN]);

const levelChip = (level) =>
  html("span", { class: "chip", "data-tone": level ?? NOT_RUN }, sign(level), level ?? NOT_RUN);

const outcomeTag = (outcome) =>
  html("span", { class: "outcome", "data-tone": WORDS.tones[outcome] }, outcome);

const levelRank = (level) => WORDS.levels.indexOf(level);
const outcomeRank = (outcome) => (outcome === "unspecified" ? -1 : WORDS.outcomes.indexOf(outcome));
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const unique = (items) => [...new Set(items)];

/** The first item with the highest score. */
const highest = (items, score) =>
  items.reduce((best, item) => (score(item) > score(best) ? item : best), items[0]);

/** A link to a cell on its op's page, as cells.py writes it. */
function cellLink(page, { backend, impl, dtype, mode, device, compiled }, ...finding) {
  const query = new URLSearchParams({ dtype, mode, device, impl, compiled });
  // A filter for this backend goes along.
  if (new URLSearchParams(location.search).get("backend") === backend) query.set("backend", backend);
  const fragment = [backend, impl, ...finding].map((part) => encodeURIComponent(wellFormed(part)));
  return `${page}?${query}#${fragment.join("/")}`;
}

const wellFormed = (text) => text.toWellFormed?.() ?? text;

/** Keeps a form's fields in the URL, and calls `render` with their values on every change. */
function bindFilters(form, render, preferred = {}) {
  const fields = [...form.elements].filter((field) => field.name);
  const read = (field) => (field.type === "checkbox" ? (field.checked ? "1" : "") : field.value);
  const write = (field, value) => {
    if (field.type === "checkbox") field.checked = value === "1";
    else if (!field.options || [...field.options].some((option) => option.value === value)) {
      field.value = value;
    }
  };
  form.reset();
  for (const field of fields) if (field.name in preferred) write(field, preferred[field.name]);
  const defaults = new Map(fields.map((field) => [field, read(field)]));
  const state = () => Object.fromEntries(fields.map((field) => [field.name, read(field)]));

  const load = () => {
    const query = new URLSearchParams(location.search);
    for (const [field, value] of defaults) {
      write(field, value);
      if (query.has(field.name)) write(field, query.get(field.name));
    }
    render(state());
  };
  const store = () => {
    const changed = fields.filter((field) => read(field) !== defaults.get(field));
    const url = new URL(location.href);
    url.search = new URLSearchParams(changed.map((field) => [field.name, read(field)]));
    url.hash = "";
    history.replaceState(null, "", url);
    render(state());
  };
  for (const field of fields) field.addEventListener("input", store);
  form.addEventListener("submit", (event) => event.preventDefault());
  load();
  return load;
}

/** Makes a table of links one tab stop, with arrow keys inside. Call the result after redrawing. */
function arrowKeys(table) {
  const rows = () =>
    [...table.querySelectorAll("tbody tr:not([hidden])")]
      .map((row) => [...row.querySelectorAll("a")])
      .filter((links) => links.length);
  const stopAt = (stop) => {
    for (const link of table.querySelectorAll("a")) link.tabIndex = link === stop ? 0 : -1;
  };
  table.addEventListener("keydown", (event) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!move || event.altKey || event.metaKey || event.ctrlKey) return;
    const links = rows();
    const row = links.findIndex((found) => found.includes(event.target));
    if (row < 0) return;
    event.preventDefault();
    const left = event.target.getBoundingClientRect().left;
    const next = move[0]
      ? highest(links[row + move[0]] ?? [], (link) => -Math.abs(link.getBoundingClientRect().left - left))
      : links[row][links[row].indexOf(event.target) + move[1]];
    if (!next) return;
    stopAt(next);
    next.focus();
  });
  return () => stopAt(rows()[0]?.[0]);
}

function codeBlock(text, label) {
  return html("div", { class: "code" },
    html("pre", { tabindex: 0 }, html("code", {}, text)),
    html("button", { type: "button", class: "copy", "aria-label": `Copy ${label}` }, "Copy"));
}

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches?.("button.copy")) return;
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  document.getElementById("status").textContent = button.textContent;
  setTimeout(() => {
    button.textContent = "Copy";
    document.getElementById("status").textContent = "";
  }, 2000);
});
