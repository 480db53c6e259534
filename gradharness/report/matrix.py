"""The front page's matrix: what its script needs to filter every cell."""

from typing import Any

from gradharness.report.cells import choices, op_page, reason_not_run, worst_level
from gradharness.results.findings import is_fault
from gradharness.results.model import Cell, OpNote, Results, grouped, table
from gradharness.vocabulary import OUTCOMES


def families(results: Results) -> dict[str, list[tuple[str, OpNote | None]]]:
    """Ops with their notes, under their headings."""
    ops = [(op, results.ops.get(op)) for op in sorted({cell.op for cell in results.cells})]
    by_family = grouped(ops, lambda pair: pair[1].family if pair[1] else "")
    order = sorted(by_family, key=lambda family: (not family, family))
    return {family: by_family[family] for family in order}


def unjudged(results: Results) -> list[tuple[str, list[str]]]:
    """The ops of which no cell ran, by the reason. The commonest reason leads."""
    by_op = grouped(results.cells, lambda cell: cell.op)
    ops = sorted(op for op, cells in by_op.items() if not worst_level(cells))
    by_reason = grouped(ops, lambda op: reason_not_run(by_op[op]))
    return sorted(by_reason.items(), key=lambda pair: -len(pair[1]))


def matrix_data(results: Results, words: dict[str, dict[str, str]]) -> dict[str, Any]:
    """For each implementation of each op, a verdict (or None) for each setting.

    `words` are those by which each op is found.
    """
    settings = sorted({cell.key[3:] for cell in results.cells})
    disagreeing = {
        cell_id
        for difference in results.differences
        if difference.between == "backend"
        for cell_id in difference.answers
    }
    by_op = grouped(results.cells, lambda cell: cell.op)
    rows = []
    for op in (op for ops in families(results).values() for op, _ in ops):
        series = []
        for cells in grouped(by_op[op], lambda cell: (cell.backend, cell.impl)).values():
            by_setting = grouped(cells, lambda cell: cell.key[3:])
            series.append(
                {
                    "backend": cells[0].backend,
                    "impl": cells[0].impl,
                    "kind": cells[0].kind,
                    "verdicts": [_verdict(by_setting.get(s), disagreeing) for s in settings],
                }
            )
        rows.append({"op": op, "page": op_page(op), "series": series} | words[op])
    return {
        "choices": choices(results.cells),
        "settings": [
            {"device": device, "dtype": dtype, "mode": mode, "compiled": "yes" if flag else "no"}
            for device, dtype, mode, flag in settings
        ],
        "rows": rows,
    }


def _verdict(cells: list[Cell] | None, disagreeing: set[str]) -> dict[str, Any] | None:
    """Of a sampled cell and its sweeps together."""
    if cells is None:
        return None
    if level := worst_level(cells):
        return {
            "level": level,
            "outcome": _worst_outcome(cells),
            "seen": outcome_words(cells),
            "disagrees": cells[0].key.id in disagreeing,
            "partial": all(_is_partial(cell) for cell in cells if cell.level),
        }
    return {"level": None, "reason": reason_not_run(cells)[:200]}


def _worst_outcome(cells: list[Cell]) -> str | None:
    seen = {word for cell in cells for word, count in cell.counts.items() if count}
    return max(seen - {"unspecified"}, key=OUTCOMES.index, default=None)


def _is_partial(cell: Cell) -> bool:
    """Whether it speaks for only some inputs, parameter sets or lengths."""
    return bool(cell.left_out) or (
        cell.sweep is not None and table(cell.sweep).get("whole") is not True
    )


def outcome_words(cells: list[Cell]) -> str:
    """The outcomes that occur, and `nan` or `inf` if a fault's witness got one."""
    words = [word for word in OUTCOMES if any(cell.counts.get(word) for cell in cells)]
    answers = " ".join(str(f.got) for cell in cells for f in cell.findings if is_fault(f.outcome))
    return " ".join([*words, *(word for word in ("nan", "inf") if word in answers)])
