"""Scheduling settings that keep background threads from delaying an action."""

import gc
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SWITCH_INTERVAL_SECONDS = 0.0002  # the longest that another thread's Python code holds the GIL
BACKGROUND_THREAD_PREFIXES = ("learner", "planner", "display")
# Enough for a waking thread to preempt at once. With more, a loaded machine could deschedule a background
# thread for over a tick while it holds the GIL.
NICENESS = 15


@contextmanager
def reduce_interpreter_pauses() -> Iterator[None]:
    """Shorten the wait for the GIL, and exclude the existing objects from garbage collection."""
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(previous_interval)


def lower_background_priority() -> None:
    """Relative to the calling thread. Only Linux has per-thread priorities."""
    if sys.platform != "linux":
        return
    niceness = os.getpriority(os.PRIO_PROCESS, threading.get_native_id()) + NICENESS
    for thread in threading.enumerate():
        if thread.native_id and thread.name.startswith(BACKGROUND_THREAD_PREFIXES):
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, thread.native_id, niceness)
