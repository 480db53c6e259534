"""Ending a worker when its parent ends, however that happens and whatever the worker is doing.

A thread of the worker cannot, while a call holds the GIL. Nor can PR_SET_PDEATHSIG, which fires
when the spawning *thread* ends. So the kernel sends the signal when a pipe loses its last writer.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import IO, Any


def spawn_tied(
    command: Sequence[str], **settings: Any
) -> tuple["subprocess.Popen[bytes]", IO[bytes]]:
    """A process in a group of its own, and a file. On Linux the group dies when that is closed."""
    theirs, ours = os.pipe()
    lifeline = os.fdopen(ours, "wb")
    try:
        kept = [theirs] if sys.platform == "linux" else []
        process = subprocess.Popen(command, pass_fds=kept, start_new_session=True, **settings)
        tie(theirs, -process.pid)
    finally:
        os.close(theirs)
    return process, lifeline


def tie(read_end: int, owner: int) -> None:
    """For a process that holds the pipe's read end, or for minus its group."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(read_end, fcntl.F_SETOWN, owner)
        fcntl.fcntl(read_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(read_end, fcntl.F_SETFL, os.O_ASYNC)
