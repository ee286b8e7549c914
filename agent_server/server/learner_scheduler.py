"""Runs the agent's jobs on the learner thread, and publishes only finite weights to the acting thread."""

import logging
from functools import partial

from agent_server.agents.interface import BatchedAgent, Job, SupportsNextPolicy, SupportsWideStage
from agent_server.core.policy import Policy
from agent_server.runs.policy import find_non_finite_array
from agent_server.server.run_writer import RunWriter
from agent_server.server.worker import Worker

log = logging.getLogger(__name__)

RECORD_INTERVAL_TICKS = 500


class LearnerScheduler:
    def __init__(self, agent: BatchedAgent, writer: RunWriter, worker: Worker) -> None:
        self.agent = agent
        self._next_policy_source = agent if isinstance(agent, SupportsNextPolicy) else None
        self.wide_agent = agent if isinstance(agent, SupportsWideStage) and agent.has_wide_stage else None
        self._writer = writer
        self._worker = worker
        self.policy = self._validated_policy = agent.policy  # the newest with finite weights
        self.version = writer.save_version(self.policy)
        self.divergence: str | None = None
        self._metrics: dict[str, float] = {}
        # Kept after the bridges leave: a real-time run may be hours of updates behind, and must stop at once.
        self._is_realtime_only = False
        # Read from the agent only between jobs, or thread timing would decide where a round ends.
        self._has_pending_updates = False
        self._start_ticks = self._exchange_ticks = self._record_ticks = writer.stats.ticks

    @property
    def is_behind(self) -> bool:
        """Simulated bridges wait while this is true, which holds the replay ratio and makes a seed repeat."""
        round_ticks = (self.wide_agent or self._writer.settings).round_ticks
        is_round_complete = self._writer.stats.ticks - self._exchange_ticks >= round_ticks
        return (is_round_complete or self._has_pending_updates) and not self.divergence

    def start_next_job(self, has_realtime_bridge: bool, has_simulated_bridge: bool) -> bool:
        """Publish the last job's weights and start the next job, if one is due. Returns whether it was."""
        writer = self._writer
        ticks = writer.stats.ticks
        if self.divergence or not self._worker.is_idle:
            return False
        # In lockstep the wall clock must not decide when weights change, or a seed would not repeat.
        is_overdue = writer.is_checkpoint_overdue and (has_realtime_bridge or not has_simulated_bridge)
        if not (self.is_behind or (has_realtime_bridge and ticks != self._exchange_ticks) or is_overdue):
            return False
        if has_realtime_bridge or has_simulated_bridge:
            self._is_realtime_only = not has_simulated_bridge  # a simulated tick gets all of its updates
        job = self._exchange_weights()
        if job is None:
            return True
        if ticks - self._record_ticks >= RECORD_INTERVAL_TICKS:
            self._record_ticks = ticks
            writer.add_learner_record(self._metrics)
        if writer.is_version_due:
            self.version = writer.save_version(self.policy)
        if writer.is_checkpoint_due:
            writer.save_checkpoint()  # before the job, while the weights are known to be finite
        self._submit_job(job)
        return True

    def _exchange_weights(self) -> Job | None:
        """Returns None if the published weights are not finite."""
        self._exchange_ticks = self._writer.stats.ticks
        job = self.agent.exchange(self._is_realtime_only)
        self._has_pending_updates = self.agent.has_pending_updates
        policy = self.agent.policy
        try:
            self._validate_policy(policy)
        except FloatingPointError as error:
            self._stop_learning(str(error))
            return None
        self.policy = policy
        self._writer.counters = self._writer.counters | self.agent.counters()
        return job

    def _submit_job(self, job: Job) -> None:
        self._worker.submit(partial(self._run_job, job), self._handle_result)

    def _run_job(self, job: Job) -> dict[str, float] | FloatingPointError:
        try:
            metrics = job()
            if self._next_policy_source:
                self._validate_policy(self._next_policy_source.next_policy)
        except FloatingPointError as error:
            return error
        return metrics

    def _validate_policy(self, policy: Policy) -> None:
        if policy is self._validated_policy:
            return
        if (key := find_non_finite_array(policy.export()[1])) is not None:
            raise FloatingPointError(f"{key!r} is not finite")
        self._validated_policy = policy

    def _handle_result(self, result: dict[str, float] | FloatingPointError) -> None:
        if isinstance(result, FloatingPointError):
            self._stop_learning(str(result))
        else:
            self._metrics.update(result)

    def _stop_learning(self, reason: str) -> None:
        self.divergence = reason or "a job computed a non-finite value"
        self.version = self._writer.save_version(self.policy)
        log.error(
            "The learner diverged (%s). Learning stops; version %d has its last finite weights.",
            reason,
            self.version,
        )

    def close(self) -> None:
        """Save the policy that played the recent episodes, then write the pending experience to replay."""
        self._writer.save_version(self.policy, is_solved=self._writer.has_converged)
        self._worker.wait_until_idle()
        if self._writer.stats.ticks == self._start_ticks:
            return
        if not self.divergence and (job := self._exchange_weights()):
            self._submit_job(job)
            self._worker.wait_until_idle()
        if not self.divergence and self._exchange_weights():  # only to validate and count the last job
            self._writer.add_learner_record(self._metrics)
