"""`gradharness watch`: a command runs as it would, and each Python process of it is watched."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gradharness.diagnosis import saving, settings
from gradharness.diagnosis.settings import StopRule, say
from gradharness.errors import UsageError

if TYPE_CHECKING:
    from gradharness.diagnosis.processes import Run

_USAGE = "(SCRIPT.py | -m MODULE | -- COMMAND) [ARGUMENTS...]"


def command(
    words: Annotated[list[str], Argument(metavar=_USAGE)],
    stop: Annotated[
        StopRule,
        Option(help="At the first step that is not finite, once the fault lasts, or never."),
    ] = StopRule.LASTING,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON, and the run's own output on stderr.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Save the diagnosis, and the step with a script to replay it."),
    ] = None,
) -> int:
    """Run a torch, JAX or Warp program, and name the line that makes its NaN or infinity."""
    launch = _command_of(words)
    settings.check_limits()
    if out:  # now, and not after hours of training
        saving.earlier_files(out)
    from gradharness.cli.supervisor import end_as, supervise
    from gradharness.diagnosis.processes import new_run

    with new_run(stop, saves_steps=out is not None) as run:
        status = _told(run, supervise(launch, run, sys.stderr if as_json else None), as_json, out)
    return end_as(status)


def with_its_command_marked(arguments: list[str]) -> list[str]:
    """The parser would take `-m` for an option of ours, and drop `--`, which tells a command."""
    place = 1
    while arguments[:1] == ["watch"] and place < len(arguments):
        word = arguments[place]
        if word == "--" or word.startswith("-m"):
            return [*arguments[:place], "--", *arguments[place:]]
        if not word.startswith("-"):
            break
        place += 2 if word in ("--stop", "--out") else 1
    return arguments


def _command_of(words: list[str]) -> list[str]:
    first, *rest = words
    if first in ("--", "-m") and not rest:
        raise UsageError(f"nothing follows {first}; the usage is watch {_USAGE}")
    if first.startswith("-m"):
        return [sys.executable, *words]
    if first == "--":
        if shutil.which(rest[0]):
            return rest
        if not rest[0].endswith(".py"):
            raise UsageError(f"{rest[0]}: no such command")
        first, *rest = rest
    if first.endswith(".ipynb"):
        ways = (
            f"put `%load_ext gradharness` in its first cell, or watch `-- jupyter execute {first}`"
        )
        raise UsageError(f"{first} is a notebook: {ways}")
    try:
        Path(first).open("rb").close()
    except OSError as error:
        hint = f"; to watch the command, write `-- {first}`" if shutil.which(first) else ""
        raise UsageError(f"{first}: cannot read it: {error.strerror}{hint}") from None
    return [sys.executable, first, *rest]


def _told(run: "Run", status: int, as_json: bool, out: Path | None) -> int:
    """Tell how the run went, and give our own exit status."""
    diagnosis, step = run.diagnosis() or (None, {})
    is_lasting = diagnosis is not None and diagnosis.lasting
    if (refusal := run.refusal()) and not is_lasting:
        raise UsageError(refusal)
    fields = diagnosis.as_json() if diagnosis else saving.SOUND
    with suppress(BrokenPipeError):  # as under `head`; the files must still be saved
        if as_json:
            print(json.dumps(fields), flush=True)
        elif is_lasting:
            print(diagnosis, flush=True)
    if out:
        saving.save(out, fields, step)
    counts = run.counts()
    say(_summary(counts))
    if is_lasting:
        return 1
    return status or (0 if any(steps for steps, _ in counts) else 2)


def _summary(counts: list[tuple[int, int]]) -> str:
    steps, bad = (sum(own[k] for own in counts) for k in range(2))
    where = f" in {len(counts)} processes" if counts[1:] else ""
    text = f"watched {steps} step{'' if steps == 1 else 's'}{where}, {bad} not finite"
    return text if steps else f"{text}: no gradient was seen, so nothing is known to be sound"
