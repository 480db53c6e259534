"""Tasks on a Dask cluster, whose scheduler gives a lost worker's tasks to another."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from gradharness.errors import UsageError, describe
from gradharness.run.worker import Lost

_CONNECTING_SECONDS = 10
_JOINING_SECONDS = 60


class DaskWorkers:
    def __init__(self, address: str, perform: Callable[[Any], Any]) -> None:
        """The function runs on the cluster, once for each task."""
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: pip install 'gradharness[dask]'") from None
        if not address.strip():  # Dask would start a cluster of its own
            raise UsageError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
        self._dask, self._address, self._perform = distributed, address, perform
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECTING_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(f"--scheduler {address}: cannot reach it: {describe(error)}") from None
        try:
            self._client.wait_for_workers(1, timeout=_JOINING_SECONDS)
        except TimeoutError:
            self.close()
            raise UsageError(f"--scheduler {address}: the cluster has no worker") from None

    def map(self, tasks: Sequence[Any]) -> Generator[tuple[Any, Any], None, None]:
        """Each task once, with its result or, if it kept killing its workers, a `Lost`."""
        perform = self._perform
        # In a closure, since Dask would look inside a tuple for work of its own.
        futures = {
            self._client.submit(lambda t=task: perform(t), pure=False): task for task in tasks
        }
        try:
            for future in self._dask.as_completed(list(futures), loop=self._client.loop):
                yield futures[future], self._result(future)
                del futures[future]
                future.release()  # or a result that is lost with its worker would be made again
        finally:
            if futures and self._client.status == "running":
                self._client.cancel(list(futures))

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except self._dask.KilledWorker:
            return Lost("it crashed: each Dask worker that ran it died")
        except ImportError as error:
            raise UsageError(f"a Dask worker lacks a package: {describe(error)}") from None
        except RuntimeError as error:
            if "deserializ" not in str(error):
                raise
            raise UsageError("the Dask cluster lacks this version of gradharness") from None
        except (CancelledError, OSError):
            raise UsageError(
                f"--scheduler {self._address}: the connection was lost; run the command again"
            ) from None

    def release(self) -> None:
        """The workers are the cluster's own."""

    def close(self) -> None:
        self._client.close()
