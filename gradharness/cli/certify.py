"""The command `certify`."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, format_filename

from gradharness.cli import options as o
from gradharness.cli.stored import notify
from gradharness.errors import UsageError, choose
from gradharness.results.wording import plural
from gradharness.vocabulary import DEVICES

UNFINISHED = 3

_SHIPPED_BASELINES = Path(__file__).resolve().parents[2] / "reports" / "baselines"


@o.taking(
    "out minutes device baselines backend op impl dtype mode compiled seed examples timeout jobs"
)
def command(
    out: Annotated[Path, Option(metavar="DIR", help="Gets results.json, which a rerun resumes.")],
    minutes: Annotated[float, Option(help="Stop after this long.")] = math.inf,
    device: Annotated[str, Option(help="cuda, or cpu to rehearse.")] = "cuda",
    baselines: Annotated[
        Path | None,
        Option(metavar="DIR", help="Holds BACKEND.txt for each; by default the checkout's."),
    ] = None,
    examples: Annotated[int, Option(help="Hypothesis points for each op and dtype.")] = 0,
    **given: Any,
) -> None:
    """Certify a GPU with the frameworks that are present, the most telling cells first.

    Exit status: 0 all conforms, 1 something does not, 3 all conforms so far but cells are left.
    """
    from gradharness.results.gate.gate import Gate
    from gradharness.results.not_run import NOT_YET
    from gradharness.run.certify import certify
    from gradharness.run.executor import Executor
    from gradharness.run.selection import chosen_backends

    if not minutes > 0:
        raise UsageError(f"--minutes must be a positive number, not {minutes:g}")
    if baselines and not baselines.is_dir():
        raise UsageError(f"--baselines {baselines}: no such folder")
    deadline = time.monotonic() + 60 * minutes
    options = o.options_of(examples=examples, **given)
    gates = {}
    for backend in chosen_backends(options):
        name = "compiled" if options.compiled else backend
        file = (baselines or _SHIPPED_BASELINES) / f"{name}.txt"
        gates[backend] = Gate(replace(options, baseline=file if file.is_file() else None))

    witnesses = {key: own for gate in gates.values() for key, own in gate.witnesses.items()}
    with Executor(options, witnesses=witnesses) as executor:
        results = certify(executor, choose("device", device, DEVICES), out, deadline, notify)
    waiting = sum(cell.not_run == NOT_YET for cell in results.cells)
    conforms = True
    for backend, gate in gates.items():
        cells = [cell for cell in results.cells if cell.backend == backend]
        if any(cell.level for cell in cells):
            conclusion = gate.conclude(replace(results, cells=cells, differences=[]))
            conforms &= conclusion.conforms
            print(conclusion.text, end="\n\n")
    print(f"wrote {format_filename(out / 'results.json')}")
    if waiting:
        print(f"{plural(waiting, 'cell')} not reached: the same command resumes")
    elif not any(cell.level for cell in results.cells):
        raise UsageError("no point was judged: the frameworks offer none of these cells")
    raise Exit(1 if not conforms else UNFINISHED if waiting else 0)
