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
from gradharness.run.lifeline import spawn_tied

_ROOT = str(Path(__file__).resolve().parents[2])
# The worker finds what this process finds. Unlike multiprocessing, it never reruns `__main__`.
_BOOTSTRAP = "import sys; sys.path[:] = sys.argv[1:]; import gradharness.run.serve as s; s.serve()"
# The workers fill the cores between them.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Lost(Exception):
    """The worker died or hung. The message says which."""

    subject: Any = None  # of the call that was being watched


class Worker:
    def __init__(self, settings: Mapping[str, str]) -> None:
        """The settings go into its environment."""
        # In its own group, Ctrl-C goes to the command alone, which then ends its workers.
        self._process, self._lifeline = spawn_tied(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path), _ROOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={
                **_ONE_THREAD,
                **SHARING_A_GPU,
                **os.environ,
                **settings,
                "GRADHARNESS_WORKER": "1",
            },
        )
        self._messages: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(
        self, function: Callable[..., Any], arguments: Any, timeout: float, patience: float | None
    ) -> Iterator[Any]:
        """What `function(watch, *arguments)` yields in the worker.

        The first answer may take `patience` seconds, and each call under `watch` the timeout.
        """
        assert self._process.stdin
        with suppress(OSError, ValueError):  # `_receive` reports a dead worker
            # Pickled twice, so that the worker's main thread imports what the request needs.
            pickle.dump(pickle.dumps((function, arguments)), self._process.stdin)
            self._process.stdin.flush()
        limit, subject = patience, None
        try:
            while (message := self._receive(limit))[0] != "done":
                limit, subject = (timeout, message[1]) if message[0] == "calling" else (None, None)
                if message[0] == "answer":
                    yield message[1]
        except Lost as loss:
            loss.subject = subject
            raise

    def _receive(self, timeout: float | None) -> tuple[Any, ...]:
        limit = None if timeout is None else min(timeout, threading.TIMEOUT_MAX)
        try:
            message = self._messages.get(timeout=limit)
        except queue.Empty:
            self.close()
            raise Lost(f"it hung: timed out after {timeout:g} s (see --timeout)") from None
        if message[0] == "gone":
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
            self.close()
            raise Lost(f"it crashed: its process {_ending(self._process.returncode)}")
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
