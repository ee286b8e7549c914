"""The backend's response to each failure of a client."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest

from env_bridge.backend import RESET, Ending
from env_bridge.malmo import MalmoBackend, MinecraftError
from env_bridge.malmo.errors import ClientBusyError, ConnectBackError, UnreachableError, VersionMismatchError
from env_bridge.malmo.standin import Faults
from env_bridge.task import Task
from env_bridge.ticks import Status
from tests.env_bridge.malmo.support import (
    ADD_ZOMBIE,
    LONG_TIMEOUTS,
    make_short_mission,
    open_backend,
    play_episode,
    reserve_closed_port,
    step_backend,
)
from tests.routes import RIGHT
from tests.support import wait_until

START_FAULTS = {
    "no_reply": ({"reply": 0.3}, UnreachableError, "no Malmo reply"),
    "busy": ({"busy": 0.3}, ClientBusyError, "busy"),
    "no_dial_back": (
        {"dial_back": 0.3},
        ConnectBackError,
        r"cannot reach the bridge.*127\.0\.0\.1.*10100-10999",
    ),
    "never_start": ({"start": 0.5}, MinecraftError, "did not start"),
}


def test_an_unreachable_client_raises_an_error_with_its_address():
    with reserve_closed_port() as address, closing(MalmoBackend(make_short_mission(), address)) as backend:
        for _ in range(2):
            with pytest.raises(UnreachableError, match=f"cannot reach Minecraft at {address}"):
                step_backend(backend, RESET)


def test_any_action_retries_after_a_failed_first_start():
    mission = make_short_mission()
    with open_backend(mission, {"busy": 0}, lockstep=True, faults=Faults(busy=1, outage=0.2)) as (backend, _):
        task = Task(mission, backend)

        def has_started():
            with suppress(ClientBusyError):
                return task.step([RIGHT]).status[0] == Status.FIRST

        wait_until(has_started)
        assert "busy" in backend.health.last_error


@pytest.mark.parametrize("fault", START_FAULTS)
def test_each_timeout_before_the_first_tick_raises_its_own_error(fault):
    timeouts, error_type, pattern = START_FAULTS[fault]
    with open_backend(make_short_mission(), timeouts, faults=Faults(**{fault: 1}, outage=600)) as (
        backend,
        standin,
    ):
        with pytest.raises(error_type, match=pattern) as error:
            step_backend(backend, RESET)
        assert str(standin.address) in str(error.value)


@pytest.mark.parametrize("fault", START_FAULTS)
def test_closing_from_another_thread_cancels_every_wait(fault):
    faults = Faults(**{fault: 1}, outage=600)
    timeouts = dict.fromkeys(("reply", "busy", "dial_back", "start"), 3600)
    with (
        open_backend(make_short_mission(), timeouts, faults=faults) as (backend, _),
        ThreadPoolExecutor(1) as executor,
    ):
        future = executor.submit(step_backend, backend, RESET)
        with pytest.raises(TimeoutError):
            future.result(0.3)
        backend.close()
        assert future.result(60).ending[0] == Ending.ABORTED


def test_an_unsupported_version_raises_an_error_that_names_the_versions():
    with open_backend(make_short_mission(), version="0.30.0") as (backend, _):
        with pytest.raises(VersionMismatchError, match=r"0\.30\.0.*0\.36\.0 and 0\.37\.0"):
            step_backend(backend, RESET)
        assert backend.health.abort_count == 0


@pytest.mark.parametrize(
    ("edit", "reason"),
    [(ADD_ZOMBIE, "DrawEntity"), (("<VideoProducer", '<VideoProducer want_depth="true"'), "depth")],
)
def test_a_rejected_mission_reports_the_reason_and_releases_the_client(edit, reason):
    with open_backend(make_short_mission(edits=[edit]), lockstep=True) as (backend, standin):
        with pytest.raises(MinecraftError, match=f"rejected the mission.*{reason}"):
            step_backend(backend, RESET)
        timeouts = replace(LONG_TIMEOUTS, busy=0)
        with closing(
            MalmoBackend(make_short_mission(), str(standin.address), timeouts=timeouts)
        ) as other_backend:
            assert step_backend(other_backend, RESET).ending[0] == Ending.NONE


@pytest.mark.parametrize(
    ("fault", "pattern"), [("crash", "crashed"), ("silent", "unresponsive|no valid tick")]
)
def test_a_failure_during_an_episode_aborts_only_that_episode(fault, pattern):
    timeouts = {"tick": 2} if fault == "silent" else {}
    faults = Faults(**{fault: 1}, outage=0.3)
    with open_backend(make_short_mission(), timeouts, lockstep=True, faults=faults) as (backend, standin):
        aborted_reports = play_episode(backend)
        assert aborted_reports[-1].ending[0] == Ending.ABORTED and len(aborted_reports) < 40
        assert re.search(pattern, backend.health.last_error)
        standin.faults = Faults(outage=0.3)
        complete_reports = wait_until(
            lambda: (reports := play_episode(backend))[-1].ending[0] != Ending.ABORTED and reports
        )
        assert [report.clock[0] for report in complete_reports] == list(range(41))


def test_failures_after_the_first_tick_are_retried_with_exponential_backoff(caplog):
    faults = Faults(crash=1, outage=3600)
    with open_backend(make_short_mission(), {"longest_back_off": 0.6}, lockstep=True, faults=faults) as (
        backend,
        _,
    ):
        assert [play_episode(backend)[-1].ending[0] for _ in range(3)] == [Ending.ABORTED] * 3
    assert re.findall(r"Retrying in (\S+) s", caplog.text) == ["0.25", "0.5", "0.6"]


def test_sockets_and_threads_are_released_after_completed_and_failed_missions():
    def count_resources():
        return psutil.Process().num_fds(), threading.active_count()

    with open_backend(make_short_mission(tick_count=2), lockstep=True) as (backend, _):
        play_episode(backend)
    initial_counts = count_resources()
    with open_backend(make_short_mission(), {"dial_back": 1}, lockstep=True) as (backend, standin):
        for faults in (Faults(), Faults(crash=1, outage=0), Faults(no_dial_back=1), Faults(late_reward=1)):
            standin.faults = faults
            play_episode(backend)
        step_backend(backend, RESET)
    assert all(
        count <= initial_count for count, initial_count in zip(count_resources(), initial_counts, strict=True)
    )
