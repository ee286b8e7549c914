"""The acting thread: replies to bridges and controllers, and delegates slow tasks to two workers."""

import logging
import time
from collections.abc import Callable
from typing import Any

from agent_server.core.seeds import derive_training_seed
from agent_server.runs.policy import warm_up_policy
from agent_server.runs.stats import compute_score, compute_subgoal_rates
from agent_server.server.bridges import Bridge, sanitize_text
from agent_server.server.dashboard_requests import build_dashboard_requests
from agent_server.server.learner_scheduler import LearnerScheduler
from agent_server.server.policy_manager import PolicyManager
from agent_server.server.priority import lower_background_priority
from agent_server.server.requests import Fields, Request, build_policy_requests
from agent_server.server.router import RoutedMessage, RouterSocket
from agent_server.server.run_writer import RunWriter
from agent_server.server.step_handler import INTERRUPTED, LOST, StepHandler
from agent_server.server.worker import Worker
from env_bridge.ticks import StepBatch
from env_bridge.transport.wire import BadMessageError, Message, decode_message
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

POLL_MS = 100
PERIODIC_TASK_SECONDS = 0.5
MAX_BRIDGES = 256
MAX_REASON_LENGTH = 1000
STALL_TICKS_FACTOR = 2.5  # for a first stage that has met every subgoal, or whose ticks are expensive
PHASE_INCREMENT = (5**0.5 - 1) / 2  # the golden ratio's multiples are evenly spaced modulo 1

StatusCallback = Callable[[dict[str, Any]], None]


class Server:
    def __init__(
        self,
        router: RouterSocket,
        writer: RunWriter,
        policies: PolicyManager,
        scheduler: LearnerScheduler | None,
        learner_worker: Worker,
        control_worker: Worker,
    ) -> None:
        self._router = router
        self._writer = writer
        self._policies = policies
        self._scheduler = scheduler
        self._learner_worker = learner_worker
        self._control_worker = control_worker
        self._step_handler = StepHandler(writer, policies, scheduler)
        self._bridges: dict[bytes, Bridge] = {}
        self._pending_steps: dict[bytes, tuple[int, StepBatch]] = {}  # with the request's number
        self.requests = build_policy_requests(policies, self._describe_active_policy)
        self.requests |= build_dashboard_requests(writer, lambda: list(self._bridges.values()))
        self.requests["status"] = Request(lambda _: {"status": self.get_status()})
        self._wide_agent = scheduler and scheduler.wide_agent
        writer.stats.is_wide &= bool(self._wide_agent)
        if self._wide_agent and writer.stats.is_wide:
            self._wide_agent.begin_wide_stage()
        self._start_id = str(time.time_ns())  # lets a dashboard detect a restart
        self._ticks_per_second = 0.0
        self._last_rate_sample = time.monotonic(), writer.stats.ticks

    def run_loop(self, should_stop: Callable[[], bool], periodic_task: Callable[[], None]) -> None:
        """Until the run is finished or `should_stop()`. `periodic_task` is called twice a second."""
        next_task_time = 0.0
        while not should_stop() and not self._step_handler.is_finished:
            if routed := self._router.receive_message(POLL_MS):
                self._handle_message(routed)
            self._control_worker.collect_results()
            self._learner_worker.collect_results()
            self._reply_to_pending_steps()
            while self._start_next_job():
                self._reply_to_pending_steps()
            if (now := time.monotonic()) > next_task_time:
                next_task_time = now + PERIODIC_TASK_SECONDS
                self._run_periodic_tasks(now)
                periodic_task()

    def close(self) -> dict[str, Any]:
        """Save the run and return its summary. Unless it is finished, bridges wait for it to be resumed."""
        is_finished = self._step_handler.is_finished
        for sender, bridge in self._bridges.items():
            self._step_handler.end_episodes(bridge, INTERRUPTED)
            if is_finished:
                self._router.send_message(sender, "stop")
        self._control_worker.wait_until_idle()
        if self._scheduler:
            self._scheduler.close()
        if self.divergence:
            return self._writer.close("diverged")
        state = "finished" if is_finished else "stopped"
        self._writer.save_checkpoint(state)
        return self._writer.close(state)

    @property
    def divergence(self) -> str | None:
        return self._scheduler.divergence if self._scheduler else None

    def _handle_message(self, routed: RoutedMessage) -> None:
        sender = routed.sender
        try:
            message = decode_message(routed.parts)
            match message.kind:
                case "ticks" | "ping" if sender not in self._bridges:
                    self._router.send_message(sender, "stranger", message.request_id)
                case "ticks":
                    bridge = self._bridges[sender]
                    bridge.record_timing(message)
                    bridge.snapshots.receive_image(message)
                    self._pending_steps[sender] = message.request_id, bridge.codec.decode_step(message.body)
                case "ping":
                    pass  # `_run_periodic_tasks` sends "alive" to every known bridge
                case "hello":
                    self._add_bridge(sender, message)
                case _:
                    self._handle_request(routed, message)
        except InputError as error:
            self._router.send_message(sender, "refused", reason=str(error))
            self._remove_bridge(sender, f"was refused: {error}")

    def _start_next_job(self) -> bool:
        if self._scheduler is None or self._step_handler.is_finished:
            return False
        realtime_flags = {bridge.realtime for bridge in self._bridges.values()}
        return self._scheduler.start_next_job(True in realtime_flags, False in realtime_flags)

    def _reply_to_pending_steps(self) -> None:
        for sender in list(self._pending_steps):
            bridge = self._bridges[sender]
            waits_for_learner = self._scheduler and not bridge.realtime and self._scheduler.is_behind
            if waits_for_learner or not self._step_handler.is_ready(bridge):
                continue
            number, batch = self._pending_steps.pop(sender)
            if self._is_wide_stage_due(bridge):
                self._begin_wide_stage()
            if bridge.is_wide != self._writer.stats.is_wide:
                self._request_rejoin(sender, number, bridge)
                continue
            if (actions := self._step_handler.step(bridge, batch)) is not None:
                bridge.snapshots.publish_snapshot(bridge.episodes, bridge.policy_state)
                body = bridge.codec.encode_actions(actions)
                self._router.send_message(sender, "actions", number, body, **bridge.snapshots.request_image())

    def _is_wide_stage_due(self, bridge: Bridge) -> bool:
        stats, settings = self._writer.stats, self._writer.settings
        if stats.is_wide or not self._wide_agent or self._policies.active.mode != "follow" or self.divergence:
            return False
        spec = self._writer.run_spec.spec
        is_promising = 0 < stats.progress.best_subgoal_count == len(spec.subgoals)
        factor = STALL_TICKS_FACTOR if is_promising or not bridge.is_resizable else 1
        return (
            stats.progress.is_stalled(stats.ticks, factor * settings.wide.after)
            or stats.progress.has_shortfall(stats.greedy, settings.solved_after)
            # The first stage saves ticks on the way to a success, and simulated ticks are cheap.
            or (bridge.is_resizable and not spec.can_succeed)
        )

    def _begin_wide_stage(self) -> None:
        assert self._wide_agent
        log.info("The wide stage begins at %s ticks.", f"{self._writer.stats.ticks:,}")
        self._writer.stats.is_wide = True
        self._writer.clear_greedy_results()
        self._wide_agent.begin_wide_stage()

    def _request_rejoin(self, sender: bytes, number: int, bridge: Bridge) -> None:
        """A bridge gets the wide stage's actor, and more environments if it can, by joining again."""
        self._step_handler.end_episodes(self._bridges.pop(sender), INTERRUPTED)
        env_count = max(bridge.env_count, self._writer.settings.wide.envs * bridge.is_resizable)
        self._router.send_message(sender, "rejoin", number, envs=env_count)

    def _add_bridge(self, sender: bytes, hello: Message) -> None:
        self._remove_bridge(sender, "restarted")
        if len(self._bridges) >= MAX_BRIDGES:
            raise InputError(f"the server already has {MAX_BRIDGES} bridges, which is its limit")
        stats = self._writer.stats
        bridge = Bridge(stats.joins + 1, hello, self._writer.run_spec.spec)
        # After a resume, a resizable bridge first joins with too few environments.
        bridge.is_wide = stats.is_wide and not (
            bridge.is_resizable and bridge.env_count < self._writer.settings.wide.envs
        )
        seed = derive_training_seed(self._writer.settings.seed, bridge.number)
        if self._scheduler and not self.divergence:
            bridge.actor = self._scheduler.agent.create_actor(bridge.env_count, bridge.realtime)
            if bridge.realtime:
                warm_up_policy(self._scheduler.policy)
        phase = bridge.number * PHASE_INCREMENT % 1
        if self._router.send_message(sender, "welcome", hello.request_id, seed=seed, phase=phase):
            stats.joins += 1
            self._bridges[sender] = bridge
            log.info(
                "Bridge %d (%s) joined with %d %s environment(s).",
                bridge.number,
                bridge.name,
                bridge.env_count,
                bridge.backend,
            )

    def _remove_bridge(self, sender: bytes, reason: str) -> None:
        if bridge := self._bridges.pop(sender, None):
            self._pending_steps.pop(sender, None)
            self._step_handler.end_episodes(bridge, LOST)
            log.warning("Bridge %d (%s) %s.", bridge.number, bridge.name, reason)

    def _handle_request(self, routed: RoutedMessage, message: Message) -> None:
        if (request := self.requests.get(message.kind)) is None:
            raise BadMessageError(f"there is no request called {sanitize_text(message.kind)!r}")
        if request.controls and not self._router.has_control_role(routed):
            raise InputError("a bridge's key cannot change the run; use control.key_secret")

        def build_reply() -> tuple[str, Fields]:
            try:
                return message.kind, request.handler(message)
            except (InputError, OSError) as error:
                return "refused", {"reason": sanitize_text(str(error), MAX_REASON_LENGTH)}

        def send_reply(reply: tuple[str, Fields]) -> None:
            self._router.send_message(routed.sender, reply[0], message.request_id, **reply[1])

        if request.slow:
            self._control_worker.submit(build_reply, send_reply)
        else:
            send_reply(build_reply())

    def _run_periodic_tasks(self, now: float) -> None:
        for sender in list(self._bridges):
            if not self._router.send_message(sender, "alive"):
                self._remove_bridge(sender, "left")
        if any(bridge.realtime for bridge in self._bridges.values()):
            lower_background_priority()  # each time, since an agent may start a thread at any tick
        writer = self._writer
        sample_time, sample_ticks = self._last_rate_sample
        if now - sample_time > PERIODIC_TASK_SECONDS:
            self._ticks_per_second = (writer.stats.ticks - sample_ticks) / (now - sample_time)
            self._last_rate_sample = now, writer.stats.ticks
        writer.flush_records()
        if self._scheduler is None and writer.is_checkpoint_due:
            writer.save_checkpoint()

    def _describe_active_policy(self) -> dict[str, Any]:
        active = self._policies.active
        return {"mode": active.mode, "version": self._step_handler.get_version(active)}

    def get_status(self) -> dict[str, Any]:
        writer, active = self._writer, self._describe_active_policy()
        stats, spec = writer.stats, writer.run_spec.spec
        results = stats.pushed if active["mode"] == "pushed" else stats.recent
        return writer.build_summary("diverged" if self.divergence else "running") | {
            "address": str(self._router.address),
            "run": str(writer.directory.path),
            "start": self._start_id,
            "asks": "questions" in self.requests,
            "learning": self._scheduler is not None and not self.divergence,
            "max_ticks": writer.settings.ticks,
            "ticks_per_second": round(self._ticks_per_second, 1),
            "live": active,
            "stalled": stats.progress.describe_stall(stats.ticks) if self._scheduler else None,
            "recent": compute_score(results, spec).model_dump(),
            "subgoals": compute_subgoal_rates(results, spec),
            "bridges": [bridge.get_status() for bridge in self._bridges.values()],
        }
