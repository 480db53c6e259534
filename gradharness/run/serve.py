"""The inside of a worker process: requests arrive on stdin, and messages leave on stdout."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from contextlib import AbstractContextManager, suppress
from typing import IO, Any

from gradharness.backends.gpu_guard import DeviceLost
from gradharness.errors import UsageError
from gradharness.run.call_clock import CallClock

# A framework and the oracle keep millions of objects, which frequent collections walk in vain.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


def serve() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    clock = CallClock(os.environ.pop("GRADHARNESS_CLOCK"))
    clock.unlink()
    # Whatever the code under test prints or reads must not touch the pipes.
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(inbox, requests), daemon=True).start()

    def send(kind: str, content: Any = None) -> None:
        outbox.write(pickle.dumps((kind, content)))
        outbox.flush()

    subjects: list[object] = []  # that the parent has been told of, in this request

    def watch(subject: object) -> AbstractContextManager[None]:
        if subjects[-1:] != [subject]:
            subjects.append(subject)
            send("calling", subject)
        return clock.timing()

    try:
        while True:
            function, arguments = pickle.loads(requests.get())
            subjects.clear()
            for answer in function(watch, *arguments):
                send("answer", answer)
            send("done")
    except DeviceLost as error:
        send("lost", str(error))
    except UsageError as error:
        send("usage", str(error))
    except Exception:
        send("bug", traceback.format_exc())


def _listen(inbox: IO[bytes], requests: "queue.SimpleQueue[bytes]") -> None:
    with suppress(EOFError, OSError):
        while True:
            requests.put(pickle.load(inbox))
    # The parent is gone. The main thread may hang, and may have started processes of its own.
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)
