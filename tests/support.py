"""Helpers for tests that wait for threads, processes and servers."""

import time

import psutil

TIMEOUT_SECONDS = 90


def wait_until(condition, timeout_seconds=TIMEOUT_SECONDS):
    """Poll `condition`, and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.01)
    return result


def has_exited(process):
    """Whether a `psutil.Process` has exited, even if its parent has not reaped it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
