// The page of faults: its filters, and the fault that the address names.
"use strict";

const FAULTS_AT_ONCE = 25;

const elements = [...document.querySelectorAll(".ranked > li")];
const faults = unpack().map((fault, i) => ({ ...fault, element: elements[i] }));
const more = document.getElementById("more");
let matching = [];
let limit = FAULTS_AT_ONCE;

const target = () => elements.find((element) => `#${element.id}` === location.hash);

function showList() {
  const shown = new Set([...matching.slice(0, limit).map((fault) => fault.element), target()]);
  for (const element of elements) element.hidden = !shown.has(element);
  const rest = Math.max(matching.length - limit, 0);
  more.hidden = !rest;
  more.textContent = `Show ${Math.min(rest, 2 * FAULTS_AT_ONCE)} more of ${rest}`;
  document.getElementById("shown").textContent = matching.length
    ? `${matching.length} of ${plural(faults.length, "fault")}${rest ? `; the first ${limit} are shown` : ""}`
    : "No fault in these results matches.";
}

function applyFilters({ q, ...fields }) {
  const fits = (one) => Object.entries(fields).every(([name, value]) => !value || one[name] === value);
  matching = search(q, faults).filter(({ cases }) => cases.some(fits));
  limit = FAULTS_AT_ONCE;
  showList();
}

function revealFault() {
  const element = target();
  if (!element) return;
  showList();
  element.firstElementChild.open = true;
  element.scrollIntoView();
  element.querySelector("summary").focus({ preventScroll: true });
}

for (const holder of document.querySelectorAll("[data-picture]")) {
  holder.append(errorPicture(JSON.parse(holder.dataset.picture)));
}
more.addEventListener("click", () => {
  limit += 2 * FAULTS_AT_ONCE;
  showList();
});
bindFilters(document.getElementById("filters"), applyFilters);
addEventListener("hashchange", revealFault);
revealFault();
