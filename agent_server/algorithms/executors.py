"""Executors for the independent parts of an update."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import torch


class InlineExecutor(Executor):
    """Runs each task at once, on the calling thread."""

    def submit[**Parameters, Result](
        self, task: Callable[Parameters, Result], /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(task(*args, **kwargs))
        return future


def create_thread_pool() -> Executor:
    """One thread for the classifier's updates, and one for the controllers' targets."""
    return ThreadPoolExecutor(2, "learner", _limit_torch_threads)


def _limit_torch_threads() -> None:
    torch.get_num_threads()  # torch initializes a thread at its first such call, which would undo the next
    torch.set_num_threads(1)
