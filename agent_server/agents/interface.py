"""The agent contract: `BatchedAgent`, the slot-based `Agent`, and their optional capabilities."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from agent_server.agents.label_queue import LabelQueue
from agent_server.core.policy import Policy, PolicyState
from agent_server.core.replay_storage import ReplayStorage
from agent_server.core.slot import Slot
from agent_server.core.types import Arrays, Metadata
from env_bridge.ticks import StepBatch, TaskSpec

Job = Callable[[], dict[str, float]]  # runs on the learner thread, and returns its metrics


class PublishedPolicy(Protocol):
    """An immutable slot-based policy. Its inputs are frames and its own `slot.memory`.

    Optionally it implements `ReadsPrivilegedState` and `SupportsExplain`.
    """

    spec: TaskSpec

    def play(self, slots: Sequence[Slot]) -> list[int]:
        """One greedy action for each slot, whose newest frame is already in `slot.frames`."""

    def export(self) -> tuple[Metadata, Arrays]:
        """What the agent's `restore_player` needs to rebuild this policy."""


@runtime_checkable
class ReadsPrivilegedState(Protocol):
    reads_facts: bool  # if true, `slot.facts` is set before `play`


@runtime_checkable
class SupportsExplain(Protocol):
    def explain(self, slot: Slot) -> Metadata:
        """For the dashboard, from a copy of the slot: `subgoal`, `decisions`, `chosen` and `values`."""


class Agent(Protocol):
    """A slot-based agent. It acts on one thread and learns on another, synchronized by `exchange`."""

    player: PublishedPolicy  # the newest weights, replaced only by `exchange`
    replay: ReplayStorage

    def act(
        self, slots: Sequence[Slot], ticks: StepBatch, pinned: PublishedPolicy | None = None
    ) -> list[int]:
        """Record one tick per slot, and choose its action, or RESET to abandon the episode.

        An episode's last tick is included, and its action is ignored. A lost episode gets no further
        call. `pinned` is one of this agent's earlier policies, to act instead of `player`.
        An episode that is played greedily throughout, from frames alone, has `slot.notes["greedy"]` set.
        """

    def exchange(self, realtime: bool) -> Job:
        """Publish the last job's weights, and return the next job.

        Called on the acting thread while no job runs. With `realtime`, the job may use idle time.
        """

    def counters(self) -> dict[str, int]:
        """Totals for the run's summary, `updates` and `expert_labels` among them."""

    def state(self) -> tuple[Metadata, Arrays]:
        """The checkpoint state, excluding replay. Called on the learner thread, between jobs."""

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None:
        """Continue from `state`. Replay has been restored first, unless it was lost."""

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> PublishedPolicy: ...


class Actor(Protocol):
    """Collects experience from the environments of one bridge. Every array has a row per environment."""

    is_greedy: np.ndarray  # bool; whether the current episode has been played without exploration so far

    def act(
        self, batch: StepBatch, env_mask: np.ndarray, state: PolicyState, pinned: Policy | None
    ) -> tuple[np.ndarray, PolicyState]:
        """Record the last decision of each row in `env_mask`, and select the next.

        Returns actions as `Policy.step` does; RESET in the first column abandons the episode. Rows outside
        `env_mask`, and rows whose episode is done, get arbitrary actions and state. `pinned` is one of this
        agent's earlier policies, to act instead of the newest.
        """

    def end_episode(self, env_index: int) -> Metadata:
        """Called once per episode that `act` has seen; returns the `notes` of its record.

        If `act` has not seen the episode end, it was lost, and is truncated at its last observation.
        """


@runtime_checkable
class BatchedAgent(Protocol):
    """What the server drives. An `Agent`, which acts on slots, is wrapped to follow this."""

    @property
    def policy(self) -> Policy:
        """The newest weights, replaced only by `exchange`."""

    @property
    def replay(self) -> ReplayStorage: ...

    @property
    def has_pending_updates(self) -> bool:
        """Whether the last job stopped at its bound. Simulated environments wait for the rest."""

    def create_actor(self, env_count: int, realtime: bool) -> Actor: ...

    def exchange(self, realtime: bool) -> Job:
        """As `Agent.exchange`."""

    def counters(self) -> dict[str, int]: ...

    def state(self) -> tuple[Metadata, Arrays]: ...

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None: ...

    def close(self) -> None:
        """Stop the agent's threads and processes."""


@runtime_checkable
class SupportsLearnerProcess(Protocol):
    def start_learner_process(self) -> None:
        """Run the jobs in another process. Called right after construction, if a bridge may be real-time."""


@runtime_checkable
class SupportsWarmStart(Protocol):
    def warm_start(self, metadata: Metadata, weights: Arrays, checkpoint_arrays: Arrays) -> None:
        """Start from an exported policy. `checkpoint_arrays` is empty unless its run had the same mission."""


@runtime_checkable
class SupportsWideStage(Protocol):
    @property
    def has_wide_stage(self) -> bool: ...

    @property
    def round_ticks(self) -> int:
        """Replaces the setting of that name."""

    def begin_wide_stage(self) -> None:
        """Called when progress stalls, and again after a resume. Every bridge then gets a new actor."""


@runtime_checkable
class SupportsLabelQueue(Protocol):
    @property
    def label_queue(self) -> LabelQueue | None:
        """None unless the expert is human."""


@runtime_checkable
class SupportsNextPolicy(Protocol):
    @property
    def next_policy(self) -> Policy:
        """What the next `exchange` publishes. Its weights are then validated off the acting thread."""
