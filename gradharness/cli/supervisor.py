"""Running a watched command, and ending all of its processes once one has found a lasting fault."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TextIO

import psutil

from gradharness.diagnosis.processes import Run
from gradharness.diagnosis.settings import StopRule
from gradharness.errors import UsageError
from gradharness.run.lifeline import tie

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_UNWIND = 30  # for the process that stops, whose `finally` may save a checkpoint
_SECONDS_TO_FOLLOW = 3  # for the others, which may be waiting for it
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


def supervise(command: Sequence[str], run: Run, stdout: TextIO | None) -> int:
    """Its exit status, or minus the signal that ended it."""
    theirs, ours = os.pipe()
    os.set_inheritable(theirs, True)
    try:
        # It keeps our terminal and our open files, as under a shell.
        process = subprocess.Popen(
            command, env=os.environ | run.variables(), stdout=stdout, close_fds=False
        )
    except OSError as error:
        raise UsageError(f"{command[0]}: cannot run it: {error.strerror}") from None
    tie(theirs, process.pid)
    os.close(theirs)
    with open(ours, "wb"), _passing_signals_to(process):
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_LOOKS)
            if run.stop is not StopRule.NEVER and (stopping := run.stopping()):
                _end_all(run, stopping)
                return 1
            if process.returncode is not None:
                return process.returncode


def _end_all(run: Run, stopping: list[int]) -> None:
    def alive(numbers: list[int]) -> list[psutil.Process]:
        found = []
        for number in numbers:
            with suppress(psutil.Error):
                # The number may have passed to a stranger by now.
                if run.is_named_in((own := psutil.Process(number)).environ()):
                    found.append(own)
        return found

    everyone = {*psutil.Process().children(recursive=True), *alive(run.processes())}
    _await(alive(stopping), _SECONDS_TO_UNWIND)
    everyone.update(psutil.Process().children(recursive=True))
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in _await(list(everyone), _SECONDS_TO_FOLLOW):
            with suppress(psutil.Error):
                end(process)


def _await(processes: list[psutil.Process], seconds: float) -> list[psutil.Process]:
    """Those that still run by then. One that has ended counts as gone before its parent sees it."""
    for _ in range(round(seconds / _SECONDS_BETWEEN_LOOKS)):
        processes = [x for x in psutil.wait_procs(processes, _SECONDS_BETWEEN_LOOKS)[1] if _runs(x)]
        if not processes:
            break
    return processes


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


@contextmanager
def _passing_signals_to(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    def pass_on(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_in_the_foreground():  # Ctrl-C reaches it anyway
            process.send_signal(number)

    with ExitStack() as stack:
        for number in (getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)):
            stack.callback(signal.signal, number, signal.signal(number, pass_on))
        yield


def _is_in_the_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return sys.platform == "win32"


def end_as(status: int) -> int:
    """By the signal that ended the command, if one did."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to take away
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status
