"""Builds a server's parts and runs it. The bridge starts first, so that it loads while torch does."""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent_server.agents import load_agent_class
from agent_server.agents.interface import SupportsLearnerProcess
from agent_server.agents.slot_adapter import adapt_agent
from agent_server.runs.checkpoint import CHECKPOINT
from agent_server.runs.launch_config import LaunchConfig
from agent_server.runs.run_directory import RunDirectory
from agent_server.runs.warm_start import warm_start_agent
from agent_server.server.dashboard_process import start_dashboard_process
from agent_server.server.label_requests import build_label_requests
from agent_server.server.learner_scheduler import LearnerScheduler
from agent_server.server.policy_manager import PolicyManager
from agent_server.server.priority import reduce_interpreter_pauses
from agent_server.server.router import RouterSocket
from agent_server.server.run_writer import RunWriter
from agent_server.server.server import Server, StatusCallback
from agent_server.server.worker import Worker
from agent_server.settings import HUMAN, Settings
from env_bridge.bridge.loop import BridgeOptions
from env_bridge.bridge.process import BridgeProcess
from env_bridge.mission import Mission
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

ANY_FREE_PORT = "tcp://127.0.0.1:0"


@dataclass
class ServerBuilder:
    config: LaunchConfig
    settings: Settings
    mission: Mission
    start_time: float
    stop: threading.Event
    status_callback: StatusCallback | None
    has_dashboard: bool

    def run_server(
        self, directory: RunDirectory, prepare_run: Callable[[RunWriter, PolicyManager], None]
    ) -> dict[str, Any]:
        """Returns the run's summary. `prepare_run` is called once any checkpoint has been restored."""
        config, settings, path = self.config, self.settings, directory.path
        with ExitStack() as stack:
            keys = Path(config.keys) if config.keys else None
            router = stack.enter_context(closing(RouterSocket(config.bind or ANY_FREE_PORT, keys)))
            bridge = stack.enter_context(closing(self._start_bridge(router))) if config.own_bridge else None
            unwrapped_agent = self._create_agent() if config.learn else None
            agent = stack.enter_context(closing(adapt_agent(unwrapped_agent))) if config.learn else None
            # Entered after the agent, so that its last job has ended when it is closed.
            learner_worker, control_worker, display_worker = (
                stack.enter_context(closing(Worker(name, router.interrupt_receive)))
                for name in ("learner", "control", "display")
            )
            if isinstance(agent, SupportsLearnerProcess) and config.may_be_realtime:
                agent.start_learner_process()
            starts_wide = False  # the planner would teach a policy what it has already surpassed
            if agent and config.policy and not (path / CHECKPOINT).exists():
                starts_wide = warm_start_agent(unwrapped_agent, config.subject, Path(config.policy)).is_wide
            try:
                writer = RunWriter(
                    directory, config.subject, settings, agent, learner_worker, self.start_time
                )
                writer.stats.is_wide |= starts_wide
                policies = PolicyManager(writer.versions, config.subject, config.learn)
                prepare_run(writer, policies)
                if policies.active.mode == "pushed" and agent:
                    log.info(
                        "A pushed policy is live, so replay gets nothing; `cairn policy follow` ends that."
                    )
                scheduler = LearnerScheduler(agent, writer, learner_worker) if agent else None
                learner_worker.wait_until_idle()
                server = Server(router, writer, policies, scheduler, learner_worker, control_worker)
                if settings.expert == HUMAN:
                    server.requests |= build_label_requests(unwrapped_agent, writer)
                log.info("Run %s listens on %s.", path, router.address)
                if self.has_dashboard:
                    stack.enter_context(start_dashboard_process(router.local_address, router.keys, path))
                elif settings.expert == HUMAN:
                    log.info(
                        "Answer its questions with `cairn dashboard --connect %s`.", router.local_address
                    )
                return self._serve_until_done(server, bridge, display_worker, path) | {"run": str(path)}
            except OSError as error:
                raise OperationalError(
                    f"{error}. The last checkpoint is intact; fix this, then `cairn resume {path}`"
                ) from None

    def _start_bridge(self, router: RouterSocket) -> BridgeProcess:
        config = self.config
        options = BridgeOptions(
            router.local_address,
            config.subject.backend,
            config.minecraft,
            self.settings.envs,
            config.realtime,
            router.keys,
            is_resizable=not (config.realtime or config.subject.backend == "malmo"),
        )
        return BridgeProcess(self.mission, options)

    def _create_agent(self) -> object:
        with _disable_garbage_collection():
            return load_agent_class(self.settings.agent)(self.config.subject.spec, self.settings)

    def _serve_until_done(
        self, server: Server, bridge: BridgeProcess | None, display_worker: Worker, run_directory: Path
    ) -> dict[str, Any]:
        def run_periodic_task() -> None:
            display_worker.collect_results()
            if (callback := self.status_callback) and display_worker.is_idle:
                status = server.get_status()
                display_worker.submit(lambda: callback(status))
            if bridge:
                bridge.restart_if_exited()

        def should_stop() -> bool:
            # After a divergence, a server with external bridges keeps serving its last finite weights.
            return self.stop.is_set() or bool(bridge and server.divergence)

        try:
            with reduce_interpreter_pauses():
                server.run_loop(should_stop, run_periodic_task)
        except InputError, OperationalError:
            server.close()
            raise
        if bridge:
            bridge.request_stop()
        summary = server.close()
        if server.divergence:
            raise OperationalError(
                f"the learner diverged ({server.divergence}). {run_directory} keeps its last finite policy "
                "and checkpoint; `cairn resume` continues from there, and takes a lower --learning.rate"
            )
        return summary


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Importing torch allocates so many objects that collections take a large fraction of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
