"""A pool on a Dask cluster. Each Dask worker spawns ours, so a crash or a hang costs the same."""

import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from gradharness.errors import UsageError, describe
from gradharness.run.pool import Answers, Perform, Pool

_CONNECTING_SECONDS = 10
_JOINING_SECONDS = 60
_ATTEMPTS = 3  # in each, Dask itself tries a task on several workers


def pool_for(
    scheduler: str | None, jobs: int, environment: Mapping[str, str] | None = None
) -> Pool:
    return Pool(jobs, environment) if scheduler is None else ClusterPool(scheduler, environment)


class ClusterPool(Pool):
    def __init__(self, address: str, environment: Mapping[str, str] | None = None) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: pip install 'gradharness[dask]'") from None
        if not address.strip():  # Dask would start a cluster of its own
            raise UsageError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
        super().__init__(1, environment)
        self._dask, self._address, self._command = distributed, address, uuid.uuid4().hex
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

    def map(
        self,
        perform: Perform,
        tasks: Sequence[Any],
        most: int | None = None,
        deadline: float | None = None,
    ) -> Answers:
        """The answers of a task come together. The cluster decides how many run, and how long."""
        for _ in range(_ATTEMPTS):
            if not (tasks := (yield from self._attempt(perform, tasks))):
                return
        # A cell that crashes kills only its spawned worker, so this is no verdict on any.
        raise UsageError("the Dask workers keep dying; see their logs, and their memory limit")

    def _attempt(self, perform: Perform, tasks: Sequence[Any]) -> Any:
        """It yields the answers, and returns the tasks that were lost with their Dask workers."""
        there = partial(_perform, self._command, self._environment, perform)
        # In a closure, since Dask would look inside a tuple for work of its own.
        futures = {self._client.submit(lambda t=task: there(t), pure=False): task for task in tasks}
        lost = []
        try:
            for future in self._dask.as_completed(list(futures), loop=self._client.loop):
                try:
                    yield from [(futures[future], answer) for answer in self._result(future)]
                except self._dask.KilledWorker:
                    lost.append(futures[future])
                del futures[future]
                future.release()  # or a result that is lost with its worker would be made again
        finally:
            if futures and self._client.status == "running":
                self._client.cancel(list(futures))
        return lost

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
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

    def release(self, framework: object = None, keep: int = 0) -> None:
        self._everywhere(Pool.release, framework, keep)

    def close(self) -> None:
        self._everywhere(Pool.close)
        self._client.close()

    def _everywhere(self, method: Any, *arguments: Any) -> None:
        if self._client.status == "running":
            with suppress(Exception):  # it only frees memory, as the next command will too
                self._client.run(_tell, self._command, method, *arguments, on_error="ignore")


# These run on each Dask worker.

_pools: dict[str, Pool] = {}  # by command


def _perform(
    command: str, environment: Mapping[str, str], perform: Perform, task: Any
) -> list[Any]:
    if command not in _pools:
        for other in list(_pools.values()):
            other.release()  # its command may have been killed
    return list(perform(_pools.setdefault(command, Pool(1, environment)), task))


def _tell(command: str, method: Any, *arguments: Any) -> None:
    if pool := _pools.get(command):
        method(pool, *arguments)
