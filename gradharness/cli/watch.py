"""`gradharness watch`: a script runs as Python would run it, until a loss or a gradient fails."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Annotated, NoReturn, TextIO

from typer import Argument, Option

from gradharness.diagnosis.saving import SOUND, save
from gradharness.errors import Unsupported, UsageError

if TYPE_CHECKING:
    from gradharness.diagnosis.model import Diagnosis

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


class _Stop(BaseException):
    """No `except Exception` of the script catches it."""


def command(
    script: Annotated[Path, Argument(metavar="SCRIPT.py")],
    arguments: Annotated[list[str] | None, Argument(metavar="[ITS ARGUMENTS...]")] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON, and the script's own output on stderr.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write diagnosis.json and reproducer.py.")
    ] = None,
) -> Callable[[], int]:
    """Run a torch or JAX script, and name the line that makes its first NaN or infinity."""
    try:
        source = script.read_bytes()
    except OSError as error:
        raise UsageError(f"{script}: cannot read it: {error.strerror}") from None
    if out:  # now, and not after hours of training
        out = out.absolute()
        save(out, SOUND)
    return partial(_watch, str(script), source, arguments or [], as_json, out)


def _watch(
    script: str, source: bytes, arguments: list[str], as_json: bool, out: Path | None
) -> int:
    from gradharness.diagnosis.session import watching

    found: list[Diagnosis] = []
    project = os.getcwd()
    answer = _take_stdout() if as_json else None

    def stop(diagnosis: "Diagnosis") -> NoReturn:
        found.append(diagnosis)
        raise _Stop

    try:
        with watching(stop):
            _run_as_main(script, source, arguments)
    except Unsupported as error:
        answer = None  # nothing was watched, so nothing is known to be sound
        print("error:", error, file=sys.stderr)
        return 2
    except BaseException:
        if not found:
            sys.excepthook = partial(_without_our_frames, sys.excepthook)
            raise
    finally:
        with chdir(project):
            _tell(found[0] if found else None, answer, out)
    return 1 if found else 0


def _take_stdout() -> TextIO:
    """Below Python too, since the script may start programs or call C."""
    sys.stdout.flush()
    own = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    return own


def _run_as_main(script: str, source: bytes, arguments: list[str]) -> None:
    file, module = os.path.abspath(script), ModuleType("__main__")
    module.__file__, module.__loader__ = file, SourceFileLoader("__main__", file)
    sys.argv, sys.modules["__main__"] = [script, *arguments], module
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))


def _without_our_frames(
    hook: Callable[..., object], kind: type, error: BaseException, link: TracebackType | None
) -> None:
    links: list[TracebackType] = []
    while link:
        if link.tb_frame.f_code is _run_as_main.__code__:
            links.clear()
        elif not link.tb_frame.f_code.co_filename.startswith(_PACKAGE + "diagnosis"):
            links.append(link)
        link = link.tb_next
    for own in reversed(links):
        link = TracebackType(link, own.tb_frame, own.tb_lasti, own.tb_lineno)
    hook(kind, error.with_traceback(link), link)


def _tell(diagnosis: "Diagnosis | None", answer: TextIO | None, out: Path | None) -> None:
    text = json.dumps(diagnosis.as_json() if diagnosis else SOUND) + "\n"
    with suppress(BrokenPipeError):  # as under `head`; the files must still be saved
        if answer:
            answer.write(text)
            answer.close()
        elif diagnosis:
            print(diagnosis, file=sys.__stdout__, flush=True)
    if diagnosis and out:
        save(out, diagnosis.as_json())
