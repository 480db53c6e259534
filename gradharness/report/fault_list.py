"""The page of faults: each one's address, and what its script needs to filter them."""

import hashlib
from typing import Any

from gradharness.floats import FORMATS
from gradharness.report.cells import backends_of
from gradharness.report.folder import slug
from gradharness.report.search import words_in
from gradharness.results.faults.gather import Fault
from gradharness.vocabulary import DEVICES, KINDS, MODES, OUTCOMES, ordered


def anchor(fault: Fault) -> str:
    """It does not hang on the rank, so a link outlives the next run."""
    cell = fault.cell
    identity = repr((*cell.key[:3], fault.cause)).encode(errors="surrogatepass")
    return f"{slug(cell.backend)}-{slug(cell.op)}-{hashlib.sha256(identity).hexdigest()[:8]}"


def choices(faults: list[Fault]) -> dict[str, list[str]]:
    return {
        "backend": backends_of(fault.cell for fault in faults),
        "impl": ordered((fault.cell.kind for fault in faults), KINDS),
        "outcome": ordered((x for fault in faults for x in fault.outcomes), OUTCOMES[::-1]),
        "dtype": ordered((x for fault in faults for x in fault.dtypes), list(FORMATS)),
        "mode": ordered((x for fault in faults for x in fault.modes), MODES),
        "device": ordered((x for fault in faults for x in fault.devices), DEVICES),
    }


def script_data(faults: list[Fault], words: dict[str, dict[str, str]]) -> list[dict[str, Any]]:
    """`words` are those by which each op is found."""
    return [
        {
            "names": words[fault.cell.op]["names"],
            "keys": words[fault.cell.op]["keys"],
            "calls": "",
            "prose": words_in(" ".join([fault.title, fault.cell.backend, *fault.outcomes])),
            "cases": [
                dict(zip(("backend", "impl", "dtype", "mode", "device", "outcome"), x, strict=True))
                for x in dict.fromkeys(
                    (c.backend, c.kind, c.dtype, c.mode, c.device, f.outcome)
                    for c, f in fault.found
                )
            ],
        }
        for fault in faults
    ]
