"""Where points run: on this machine, or on a Dask cluster."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed

from tilewright.errors import InputError, ToolError
from tilewright.flow.exploring.child import Failure, Found, run_apart
from tilewright.flow.exploring.tasks import PointPlan, Task, tool_versions
from tilewright.formats.extras import optional

CONNECT_SECONDS = 10
WORKER_SECONDS = 60
"""How long a cluster may have no worker."""

Results = Iterator[tuple[int, Found | Failure]]


class LocalPool:
    def __init__(self, jobs: int, timeout: float | None) -> None:
        self._threads, self._timeout, self._stop = ThreadPoolExecutor(jobs), timeout, threading.Event()

    def tools(self, task: Task) -> dict[str, str]:
        return tool_versions(task.options.simulator, task.device)

    def task_of(self, plan: PointPlan) -> Task:
        return plan.task

    def run(self, work: Callable[[Task], Found], tasks: Mapping[int, Task]) -> Results[Found]:
        """Each task's number and result, as they finish."""
        futures = {
            self._threads.submit(run_apart, work, task, self._timeout, self._stop): number
            for number, task in tasks.items()
        }
        for future in as_completed(futures):
            yield futures[future], future.result()

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)


class DaskPool:
    """Tasks carry their files, and results come back by value. Dask moves the tasks of a lost worker."""

    def __init__(self, address: str, timeout: float | None) -> None:
        self._dask = optional("distributed", "dask", "Sweeps on a cluster")
        self._address, self._timeout = address, timeout
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except ValueError as error:
            raise InputError(
                f"--scheduler takes an address such as tcp://HOST:8786, not {address!r}."
            ) from error
        except OSError as error:
            raise ToolError(
                f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or leave --scheduler out."
            ) from error

    def tools(self, task: Task) -> dict[str, str]:
        future = self._client.submit(tool_versions, task.options.simulator, task.device, pure=False)
        for _, result in self._finished({future: 0}):
            if isinstance(result, Failure):
                raise ToolError(f"The workers at {self._address} cannot run Tilewright: {result.note}")
            return result
        raise self._lost("has gone")

    def task_of(self, plan: PointPlan) -> Task:
        assert plan.portable
        return plan.portable

    def run(self, work: Callable[[Task], Found], tasks: Mapping[int, Task]) -> Results[Found]:
        futures = {
            self._client.submit(run_apart, work, task, self._timeout, pure=False): number
            for number, task in tasks.items()
        }
        return self._finished(futures)

    def close(self) -> None:
        self._client.close()

    def _finished(self, pending: dict[Future[Found | Failure], int]) -> Results[Found]:
        staffed = time.monotonic()
        while pending:
            if self._client.status != "running":
                raise self._lost("has gone")
            for future in [future for future in pending if future.done()]:
                if future.cancelled():
                    raise self._lost("has dropped the sweep")
                try:
                    result = future.result()
                except Exception as error:
                    result = Failure("failed", f"{type(error).__name__}: {error}")
                yield pending.pop(future), result
            try:
                staffed = time.monotonic() if self._client.nthreads() else staffed
            except OSError as error:
                raise self._lost("has gone") from error
            if time.monotonic() - staffed > WORKER_SECONDS:
                raise self._lost(f"has had no worker for {WORKER_SECONDS} s")
            time.sleep(0.2)

    def _lost(self, what: str) -> ToolError:
        return ToolError(
            f"The Dask scheduler at {self._address} {what}. Finished points are kept: run the sweep again to resume."
        )
