"""A background thread for slow tasks, whose results return to the acting thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

ResultCallback = Callable[[Any], None]


class Worker:
    """Runs tasks in order. `collect_results` and `wait_until_idle` run the callbacks and raise the errors."""

    def __init__(self, name: str, on_task_done: Callable[[], None]) -> None:
        self._executor = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._on_task_done = on_task_done
        self._pending: deque[tuple[Future[Any], ResultCallback | None]] = deque()

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def submit(self, task: Callable[[], Any], callback: ResultCallback | None = None) -> None:
        future = self._executor.submit(task)
        self._pending.append((future, callback))
        future.add_done_callback(lambda _: self._on_task_done())

    def collect_results(self) -> None:
        while self._pending and self._pending[0][0].done():
            self._collect_next_result()

    def wait_until_idle(self) -> None:
        while self._pending:
            self._collect_next_result()

    def _collect_next_result(self) -> None:
        future, callback = self._pending.popleft()
        result = future.result()
        if callback is not None:
            callback(result)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
