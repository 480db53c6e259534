"""A spawned worker, seen from outside. A crash or a hang in it costs one cell."""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gradharness.backends.running import SHARING_A_GPU
from gradharness.errors import UsageError
from gradharness.run.call_clock import CallClock
from gradharness.run.lifeline import spawn_tied

_ROOT = str(Path(__file__).resolve().parents[2])
# The worker finds what this process finds. Unlike multiprocessing, it never reruns `__main__`.
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; import gradharness.run.serve as s; s.serve()"
# The workers fill the cores between them.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

Message = tuple[Any, ...]


class Lost(Exception):
    """The worker died or hung. The message says which."""

    subject: Any = None  # of the call that was being watched


class _LostInCall(Lost):
    """The worker says that its latest call left it unfit for more."""


class Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._clock = CallClock.new()
        # In its own group, Ctrl-C goes to the command alone, which then ends its workers.
        self._process, self._lifeline = spawn_tied(
            [
                sys.executable,
                "-X",
                "gradharness_worker",
                "-c",
                _BOOTSTRAP,
                *map(str, sys.path),
                _ROOT,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **_ONE_THREAD,
                **SHARING_A_GPU,
                **os.environ,
                **environment,
                "GRADHARNESS_WORKER": "1",
                "GRADHARNESS_CLOCK": self._clock.path,
            },
        )
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(
        self, function: Callable[..., Any], arguments: Any, timeout: float, patience: float | None
    ) -> Iterator[Any]:
        """What `function(watch, *arguments)` yields in the worker.

        The first answer may take `patience` seconds, and each call under `watch` the timeout.
        """
        assert self._process.stdin
        with suppress(OSError, ValueError):  # `_checked` reports a dead worker
            # Pickled twice, so that the worker's main thread imports what the request needs.
            pickle.dump(pickle.dumps((function, arguments)), self._process.stdin)
            self._process.stdin.flush()
        subject = None
        try:
            message = self._checked(self._first_message(patience))
            while message[0] != "done":
                if message[0] == "calling":
                    subject = message[1]
                else:
                    yield message[1]
                message = self._checked(self._next_message(timeout))
        except Lost as loss:
            is_in_call = isinstance(loss, _LostInCall) or self._clock.seconds() is not None
            loss.subject = subject if is_in_call else None
            raise

    def _first_message(self, patience: float | None) -> Message:
        try:
            return self._messages.get(timeout=patience and min(patience, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise self._hung(patience) from None

    def _next_message(self, timeout: float) -> Message:
        """Only a call can time out, not the work between two."""
        while (left := timeout - (self._clock.seconds() or 0)) > 0 or not self._messages.empty():
            with suppress(queue.Empty):
                return self._messages.get(timeout=min(max(left, 0), threading.TIMEOUT_MAX))
        raise self._hung(timeout)

    def _hung(self, seconds: float | None) -> Lost:
        self.close()
        return Lost(f"it hung: timed out after {seconds:g} s (see --timeout)")

    def _checked(self, message: Message) -> Message:
        if message[0] == "gone":
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self.close()
            raise Lost(f"it crashed: its process {_ending(self._process.returncode)}")
        if message[0] == "lost":
            self.close()
            raise _LostInCall(message[1])
        if message[0] == "usage":
            raise UsageError(message[1])
        if message[0] == "bug":
            raise RuntimeError(f"a worker of gradharness failed:\n{message[1]}")
        return message

    def close(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            if hasattr(os, "killpg") and self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
        self._process.wait()
        self._lifeline.close()
        self._clock.unlink()
        with suppress(OSError):
            self._process.stdin.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._messages.put(pickle.load(pipe))
        self._messages.put(("gone",))


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
