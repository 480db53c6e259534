// Why cells of the matrix did not run.
"use strict";

const NOT_ASKED = "the run did not ask for it";

const reasonsOf = (cells) => unique(cells.filter((cell) => !cell.level).map((cell) => cell.reason));

/** Each reason, with the columns that give it and the part of their cells that it holds for. */
function reasonLines(summaries) {
  return reasonsOf(summaries.flatMap(({ cells }) => cells)).map((reason) => {
    const columns = summaries.filter(({ cells }) => cells.some((cell) => cell.reason === reason));
    const all = columns.flatMap(({ cells }) => cells);
    const own = all.filter((cell) => cell.reason === reason);
    const parts = ["device", "dtype", "mode"].flatMap((field) => {
      const [some, every] = [own, all].map((cells) => unique(cells.map((cell) => cell[field])));
      return some.length < every.length ? some : [];
    });
    const who = columns.map(({ backend, kind }) => `${backend} ${kind}`).join(", ");
    return html("div", {}, html("b", {}, who), parts.length > 0 && ` (${parts.join(", ")})`, `: ${reason}`);
  });
}

/** For the status line. One reason may speak for all only if it is the only one. */
function whyNoneRan(cells, hasRows) {
  const reasons = reasonsOf(cells);
  if (reasons.length < 2) return `None of this ran: ${reasons[0] ?? NOT_ASKED}`;
  return `None of this ran, for ${reasons.length} reasons${hasRows ? ", which stand under each op" : ""}`;
}
