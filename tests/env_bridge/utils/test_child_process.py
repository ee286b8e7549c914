"""The child-process supervisor, with real processes."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from env_bridge.utils.child_process import ChildProcess
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError
from tests.support import has_exited, wait_until

ROOT = Path(__file__).parents[3]


def start_child(function, arguments=None, **options):
    environment = {"PYTHONPATH": str(ROOT), "CHILD_VARIABLE": "set"}
    target = f"tests.env_bridge.utils.child_targets:{function}"
    return closing(ChildProcess(target, arguments or {}, environment=environment, **options))


def test_connection_is_two_way_and_closing_it_ends_the_child_silently(capfd):
    with start_child("echo_messages") as child:
        child.connection.send({"count": 1})
        assert child.connection.recv() == {"count": 1}
        child.close(timeout_seconds=60)
    assert child.get_exit_code() == 0 and capfd.readouterr() == ("", "")


def test_child_gets_its_arguments_descriptors_niceness_and_process_group(capfd):
    with tempfile.TemporaryFile(buffering=0) as shared_file:
        shared_file.truncate(5)
        arguments = {"descriptor": shared_file.fileno(), "text": "x" * 2**20}
        with start_child("describe_process", arguments, niceness=1, pass_fds=[shared_file.fileno()]) as child:
            assert child.connection.recv() == (min(os.nice(0) + 1, 19), child.pid, "set", 2**20)
            assert child.wait_for_error() is None
        assert shared_file.read() == b"child"
    assert capfd.readouterr() == ("", "printed by the child\n")


@pytest.mark.parametrize("error_type", [InputError, OperationalError])
def test_expected_error_reaches_the_parent(error_type, capfd):
    with start_child("raise_error", {"error": error_type("é" * 100_000)}) as child:
        error = child.wait_for_error()
    assert (type(error), str(error), capfd.readouterr().err) == (error_type, "é" * 100_000, "")


def test_unexpected_error_prints_its_traceback(capfd):
    with start_child("raise_error", {"error": KeyError("bug")}) as child:
        assert (child.wait_for_error(), child.describe_exit()) == (None, "with code 1")
    assert "KeyError: 'bug'" in capfd.readouterr().err


def test_child_sends_heartbeats_until_it_is_asked_to_stop():
    with start_child("wait_for_stop") as child:
        wait_until(lambda: child.get_heartbeat_time() > child.start_time)
        child.request_stop()
        assert child.connection.recv() == "stopped"


def test_close_kills_a_child_that_ignores_the_stop_request():
    with start_child("ignore_stop") as child:
        child.connection.recv()
        child.close(timeout_seconds=0.1)
        assert child.describe_exit() == "by signal 9"


def test_child_exits_when_its_parent_is_killed():
    with start_child("start_grandchild") as child:
        grandchild = psutil.Process(child.connection.recv())
        child.kill()
        wait_until(lambda: has_exited(grandchild))
