// Holding a query against the words of search.py.
"use strict";

const SHORTEST_CONTAINED = 6;

const hasWord = (words, word) => words.split(" ").includes(word);

/** What may be pasted from code: `F.cross_entropy(x, y)` has one word. */
const queryWords = (query) => query.toLowerCase().replace(/\([^)]*\)?/g, " ").split(/\s+/).filter(Boolean);

/** The last part of a dotted name, and the same without the ending that the class of a loss has. */
function stemsOf(word) {
  const last = word.replace(/[_-]/g, "").split(".").findLast(Boolean) ?? word;
  return unique([last, last.replace(/(?<=..)loss$/, "")]);
}

/** Tests for one word, from the closest reading of it to the loosest. */
function readingsOf(word) {
  const [name, stems] = [word.replace(/[_-]/g, ""), stemsOf(word)];
  const isKey = ({ keys }) => stems.some((stem) => hasWord(keys, stem));
  const isCalled = ({ calls }) => hasWord(calls, stems[0]);
  const isInProse = ({ prose }) => word.split("-").every((part) => ` ${prose}`.includes(` ${part}`));
  const isInName = ({ names }) => names.includes(name);
  const endsInName = ({ names }) => names.includes(stems[0]);
  const holdsKey = ({ keys }) => keys.split(" ").some((key) => key.length >= SHORTEST_CONTAINED && stems[0].includes(key));
  if (word.includes(".")) return [isKey, isCalled, isInName, endsInName, holdsKey];
  return [(item) => [isKey, isCalled, isInName, isInProse].some((test) => test(item)), holdsKey];
}

/** The items that have every word of the query, each in its closest reading that finds any. */
function search(query, items) {
  const tests = queryWords(query).map((word) => readingsOf(word).find((test) => items.some(test)));
  return items.filter((item) => tests.every((test) => test?.(item)));
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input[type=search]")) return;
  event.preventDefault();
  document.querySelector("input[name=q]").focus();
});
