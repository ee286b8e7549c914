"""The bridge: steps environments, sends each step to the server and plays the actions of its reply."""

import logging
import os
import platform
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from env_bridge.backend import RESET
from env_bridge.mission import Mission
from env_bridge.task import Task, open_task
from env_bridge.ticks import StepBatch
from env_bridge.transport.codec import StepCodec
from env_bridge.transport.connection import ClientConnection, StopRequestedError, UnknownClientError
from env_bridge.transport.wire import MAX_ENVS
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_TIMEOUT_SECONDS = 600.0
RETRY_SECONDS = 5.0
POLL_SECONDS = 0.1
IMAGE_SIZE = 320, 240


@dataclass(frozen=True)
class BridgeOptions:
    connect: str
    backend: str
    minecraft: tuple[str, ...] = ()
    envs: int = 1
    realtime: bool = False
    keys: Path | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    is_resizable: bool = False  # the server may change the number of environments


def resolve_backend(backend: str | None, minecraft: tuple[str, ...], default: str = "sim") -> str:
    return backend or ("malmo" if minecraft else default)


def list_client_addresses(backend: str, minecraft: tuple[str, ...]) -> tuple[str | None, ...]:
    """The `minecraft` argument of each task to open: one per client, or None if there is no client."""
    if minecraft and backend != "malmo":
        raise InputError(f"--minecraft needs --backend malmo, got {backend}")
    if len(set(minecraft)) < len(minecraft):
        raise InputError("--minecraft names a client twice, but a client plays one mission at a time")
    return minecraft or (None,)


def run_bridge(mission: Mission, options: BridgeOptions, stop: threading.Event) -> None:
    """Play until the run ends or `stop` is set. Each Minecraft client has its own thread."""
    if not 1 <= options.envs <= MAX_ENVS:
        raise InputError(f"--envs must be from 1 to {MAX_ENVS}, got {options.envs}")
    clients = list_client_addresses(options.backend, options.minecraft)
    env_count = 1 if options.backend == "malmo" else options.envs
    is_failing = dict.fromkeys(clients, False)
    with ExitStack() as connections, ThreadPoolExecutor(len(clients)) as executor, ExitStack() as tasks:
        sessions = []
        for client in clients:
            connection = connections.enter_context(
                ClientConnection(
                    options.connect, options.keys, timeout_seconds=options.timeout_seconds, stop=stop
                )
            )
            # Closing a task interrupts a step that is waiting for Minecraft.
            task = tasks.enter_context(
                closing(open_task(mission, options.backend, env_count, minecraft=client))
            )
            sessions.append(BridgeSession(connection, task, options, client, is_failing, stop))
        futures = [executor.submit(session.run) for session in sessions]
        while not stop.is_set() and not wait(futures, POLL_SECONDS, FIRST_COMPLETED).done:
            pass
        stop.set()
    for future in futures:
        future.result()


class BridgeSession:
    """Exchanges the steps of one task for the server's actions."""

    def __init__(
        self,
        connection: ClientConnection,
        task: Task,
        options: BridgeOptions,
        client: str | None,
        is_failing: dict[str | None, bool],
        stop: threading.Event,
    ) -> None:
        self._connection = connection
        self._task = task
        self._options = options
        self._client = client
        self._is_failing = is_failing  # shared by all sessions: whether each client's last step failed
        self._stop = stop
        self._codec = StepCodec(task.spec, task.size)
        self._is_paced = options.realtime and not task.backend.realtime
        self._tick_seconds = task.mission.ms_per_tick / 1000
        self._phase = 0.0

    def run(self) -> None:
        """Play until the server ends the run, or `stop` is set."""
        if not self._task.backend.realtime:
            self._task.step([RESET] * self._task.size)  # loads the simulator while the server is starting
        if self._is_paced:
            self._encode_image(0)  # the first call imports OpenCV, which takes two ticks
        while True:
            try:
                if not (self._join_server() and self._exchange_steps()):
                    log.info("The run has ended.")
                    return
            except UnknownClientError:
                log.warning(
                    "The server restarted or the connection was lost; joining again with new episodes."
                )
            except StopRequestedError:
                return

    def _join_server(self) -> bool:
        """Returns False if the run has ended."""
        task = self._task
        reply = self._connection.send_request(
            "hello",
            name=f"{platform.node()}/{os.getpid()}" + (f"/{self._client}" if self._client else ""),
            backend=self._options.backend,
            envs=task.size,
            realtime=task.backend.realtime or self._is_paced,
            resizable=self._options.is_resizable,
            spec=asdict(task.spec),
        )
        if reply.kind == "stop":
            return False
        log.info("Joined %s with %d environment(s).", self._connection.address, task.size)
        task.backend.seed(reply.get_field("seed", int))
        self._phase = reply.get_field("phase", float)
        return True

    def _exchange_steps(self) -> bool:
        """Returns False if the run has ended, and True if the server asks the bridge to join again."""
        batch = self._step_with_retry(np.full(self._task.size, RESET))
        fields: dict[str, Any] = {"waited": 0.0, "missed": 0}
        while True:
            body = self._codec.encode_step(batch)
            sent_at = time.perf_counter()
            reply = self._connection.send_request("ticks", body, **fields)
            if reply.kind == "stop":
                return False
            if reply.kind == "rejoin":
                self._resize_task(reply.get_field("envs", int))
                return True
            latency = time.perf_counter() - sent_at
            missed_ticks = int(latency / self._tick_seconds) * self._task.size if self._is_paced else 0
            fields = {"waited": latency, "missed": missed_ticks}
            batch = self._step_with_retry(self._codec.decode_actions(reply.body))
            if (env_index := reply.header.get("picture")) is not None:
                fields["picture"] = self._encode_image(env_index)

    def _resize_task(self, env_count: int) -> None:
        if self._options.is_resizable:  # only a simulated task is, which holds nothing that needs closing
            self._task = open_task(self._task.mission, self._options.backend, env_count)
            self._codec = StepCodec(self._task.spec, env_count)

    def _wait_for_tick(self) -> None:
        # Each bridge has its own phase, so that their requests do not reach the server together.
        remaining_ticks = (self._phase - time.time() / self._tick_seconds) % 1 if self._is_paced else 0
        if self._stop.wait(remaining_ticks * self._tick_seconds):
            raise StopRequestedError

    def _encode_image(self, env_index: int) -> bytes:
        import cv2

        image = self._task.backend.picture(env_index, *IMAGE_SIZE)
        return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()

    def _step_with_retry(self, actions: np.ndarray) -> StepBatch:
        """Retry a Minecraft client that has never started a mission, until every client is failing."""
        while True:
            try:
                batch = self._task.step(actions, self._wait_for_tick)
            except InputError as error:
                self._is_failing[self._client] = True
                if all(self._is_failing.values()):
                    raise
                log.warning("%s Retrying in %g s.", error, RETRY_SECONDS)
                if self._stop.wait(RETRY_SECONDS):
                    raise StopRequestedError from None
            else:
                self._is_failing[self._client] = False
                return batch
