"""The commands as processes: signals, kills, and what is left behind."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from agent_server.runs.checkpoint import CHECKPOINT, Checkpoint
from agent_server.runs.folder import read_summary
from agent_server.server.client import Control
from benchmarks.fleet import find_free_address
from env_bridge.bridge import process as bridge_process
from tests.agent_server.server.harness import (
    ROOT,
    TINY_FLAGS,
    make_tiny_settings,
    read_episodes,
    start_process,
    start_server,
)
from tests.support import TIMEOUT_SECONDS, has_exited, wait_until

ENDLESS_FLAGS = ["--ticks", 10**9, "--no-early-stop", "--replay.capacity", 64]


@pytest.fixture
def address():
    return find_free_address()


@pytest.fixture
def control(address):
    with Control(address, patience=TIMEOUT_SECONDS) as client:
        yield client


@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 0)])
def test_a_signal_saves_the_run_and_leaves_no_process(run, address, control, signal_number, exit_code):
    flags = [*TINY_FLAGS, *ENDLESS_FLAGS, "--out", run, "--bind", address]
    with start_process("train", "two-room", *flags, start_new_session=True) as train:
        observed_ticks = wait_until(lambda: control.status()["ticks"])
        (bridge,) = psutil.Process(train.pid).children(recursive=True)
        os.killpg(train.pid, signal_number)  # as a terminal does
        out, err = train.communicate(timeout=TIMEOUT_SECONDS)
    assert (train.returncode, has_exited(bridge)) == (exit_code, True)
    assert "cairn resume" in out and "Traceback" not in err
    summary = read_summary(run)
    assert summary["state"] == "stopped" and (run / summary["policy"]).is_file()
    assert Checkpoint.read_header(run / CHECKPOINT).tally.ticks == summary["ticks"] >= observed_ticks


def test_a_killed_train_stops_its_bridge_and_resumes(run, address, control):
    with start_process(
        "train", "two-room", *TINY_FLAGS, *ENDLESS_FLAGS, "--out", run, "--bind", address
    ) as train:
        wait_until(lambda: control.status()["ticks"])
        (first,) = psutil.Process(train.pid).children()
        first.kill()
        wait_until(lambda: [bridge["number"] for bridge in control.status()["bridges"]] == [2])
        wait_until((run / CHECKPOINT).exists)
        (second,) = psutil.Process(train.pid).children()
        train.kill()
    wait_until(lambda: has_exited(second))
    saved_ticks = Checkpoint.read_header(run / CHECKPOINT).tally.ticks
    with start_process("resume", run, "--ticks", saved_ticks + 100) as resume:
        out, _ = resume.communicate(timeout=TIMEOUT_SECONDS)
    assert (resume.returncode, read_summary(run)["ticks"]) == (0, saved_ticks + 100)
    assert out.startswith("Not solved")
    numbers = [record["episode"] for record in read_episodes(run)]
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_frozen_bridge_is_replaced(run, monkeypatch):
    monkeypatch.setattr(bridge_process, "HEARTBEAT_TIMEOUT_SECONDS", 6.0)
    with start_server(run, make_tiny_settings(early_stop=False), own_bridge=True) as server:
        control = server.connect_control()
        (bridge,) = wait_until(lambda: control.status()["bridges"])
        frozen = psutil.Process(int(bridge["name"].rpartition("/")[2]))
        frozen.suspend()
        wait_until(
            lambda: any(other["number"] > 1 and other["ticks"] for other in control.status()["bridges"])
        )
    assert has_exited(frozen)


def test_a_bridge_that_keeps_dying_by_signal_ends_the_run(run):
    with start_process("train", "two-room", *TINY_FLAGS, *ENDLESS_FLAGS, "--out", run) as train:

        def kill_bridge():
            with suppress(psutil.NoSuchProcess):
                for bridge in psutil.Process(train.pid).children():
                    bridge.kill()
            return train.poll() is not None

        wait_until(kill_bridge)
        assert train.returncode == 1 and "5 times in a row, last by signal 9" in train.stderr.read()


def test_a_bridge_outlives_a_killed_server_and_ends_with_the_run(run, address, control):
    serve = ["serve", "two-room", *TINY_FLAGS, "--out", run, "--bind", address, "--resume"]
    bridge_flags = ["--connect", address, "--backend", "grid", "--envs", 2]
    with start_process("two-room", *bridge_flags, module="env_bridge") as bridge:
        with start_process(*serve, *ENDLESS_FLAGS):
            wait_until(lambda: control.status()["ticks"])
        saved_ticks = (
            Checkpoint.read_header(run / CHECKPOINT).tally.ticks if (run / CHECKPOINT).exists() else 0
        )
        with start_process(*serve, "--ticks", saved_ticks + 50) as resumed:
            assert resumed.wait(TIMEOUT_SECONDS) == 0
        _, err = bridge.communicate(timeout=TIMEOUT_SECONDS)
    assert bridge.returncode == 0 and "joining again" in err
    assert read_summary(run)["ticks"] == saved_ticks + 50


def list_imported_modules(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return {name.partition(".")[0] for name in result.stderr.split()}


def test_a_bridge_plays_without_torch_or_the_server(run, address):
    with start_process("serve", "two-room", *TINY_FLAGS[:2], "--out", run, "--bind", address, "--ticks", 20):
        arguments = ["", "two-room", "--connect", address]
        loaded = list_imported_modules(
            f"import runpy; sys.argv = {arguments}; runpy.run_module('env_bridge', run_name='__main__')"
        )
    assert "numba" in loaded and not loaded & {"torch", "agent_server", "pydantic", "safetensors"}


def test_quick_commands_load_nothing_heavy(server):
    calls = [
        ["--help"],
        *([*arguments, "--connect", server.address] for arguments in (["status"], ["policy", "list"])),
    ]
    loaded = list_imported_modules(
        f"from agent_server.cli import main\nfor arguments in {calls}: main(arguments)"
    )
    assert "zmq" in loaded and not loaded & {"numpy", "torch", "pydantic", "tyro", "rich", "lxml", "asyncio"}
