"""Functions that the tests run in a child process."""

import mmap
import os
import time

from env_bridge.utils.child_process import ChildProcess


def echo_messages(parent):
    while True:
        parent.connection.send(parent.connection.recv())


def describe_process(parent, descriptor, text):
    mmap.mmap(descriptor, 5)[:] = b"child"
    print("printed by the child")
    parent.connection.send((os.nice(0), os.getpgrp(), os.environ["CHILD_VARIABLE"], len(text)))


def raise_error(parent, error):
    raise error


def wait_for_stop(parent):
    parent.stop.wait()
    parent.connection.send("stopped")


def ignore_stop(parent):
    parent.connection.send(os.getpid())
    time.sleep(600)


def start_grandchild(parent):
    grandchild = ChildProcess(f"{__name__}:ignore_stop", {})
    parent.connection.send(grandchild.connection.recv())
    time.sleep(600)
