"""The UHRL agent: subgoal discovery over a controller that suits the task."""

from typing import Protocol

from agent_server.agents import import_object
from agent_server.agents.discovery.coordinator import DiscoveryCoordinator
from agent_server.agents.discovery.state import STATE_KEY, DiscoveryState
from agent_server.agents.interface import (
    Actor,
    BatchedAgent,
    Job,
    PublishedPolicy,
    ReplayStorage,
    SupportsLearnerProcess,
    SupportsNextPolicy,
    SupportsWarmStart,
)
from agent_server.core.policy import Policy
from agent_server.core.types import Arrays, Metadata
from agent_server.settings import Settings
from env_bridge.ticks import MAP_VIEW, TaskSpec
from env_bridge.utils.errors import InputError


class Controller(BatchedAgent, SupportsNextPolicy, Protocol):
    """Learns to reach subgoals. Its actors follow `coordinator.state`, and report their episodes to it."""

    def __init__(self, spec: TaskSpec, settings: Settings, coordinator: DiscoveryCoordinator) -> None: ...

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> Policy | PublishedPolicy: ...


def load_controller_class(spec: TaskSpec) -> type[Controller]:
    """Imported on demand, since the room worlds' tables do not need torch."""
    name = "rooms.controller:RoomController" if spec.view == MAP_VIEW else "pixels:PixelController"
    return import_object(f"{__package__}.{name}")


class UhrlAgent:
    def __init__(
        self, spec: TaskSpec, settings: Settings, controller_class: type[Controller] | None = None
    ) -> None:
        self._name = settings.agent
        self._coordinator = DiscoveryCoordinator(spec, settings)
        self.controller = (controller_class or load_controller_class(spec))(spec, settings, self._coordinator)

    @property
    def policy(self) -> Policy:
        return self.controller.policy

    @property
    def next_policy(self) -> Policy:
        return self.controller.next_policy

    @property
    def replay(self) -> ReplayStorage:
        return self.controller.replay

    @property
    def has_pending_updates(self) -> bool:
        return self.controller.has_pending_updates

    def start_learner_process(self) -> None:
        if isinstance(self.controller, SupportsLearnerProcess):
            self.controller.start_learner_process()

    def create_actor(self, env_count: int, realtime: bool) -> Actor:
        return self.controller.create_actor(env_count, realtime)

    def exchange(self, realtime: bool) -> Job:
        search_job = self._coordinator.exchange()
        controller_job = self.controller.exchange(realtime)

        def run_jobs() -> dict[str, float]:
            search_job()
            return controller_job()

        return run_jobs

    def counters(self) -> dict[str, int]:
        return self.controller.counters() | self._coordinator.get_counters()

    def state(self) -> tuple[Metadata, Arrays]:
        metadata, arrays = self.controller.state()
        return metadata | {"scout": self._coordinator.state_dict()}, arrays

    def load_state(self, metadata: Metadata, arrays: Arrays) -> None:
        self._coordinator.load_state_dict(metadata["scout"])
        self.controller.load_state(metadata, arrays)

    def warm_start(self, metadata: Metadata, weights: Arrays, checkpoint_arrays: Arrays) -> None:
        """The weights belong to the policy's subgoals, so the search continues from those and their plan."""
        if not isinstance(self.controller, SupportsWarmStart):
            raise InputError(f"{self._name} cannot start from a policy; `cairn serve --no-learn` can play it")
        if STATE_KEY not in metadata:
            raise InputError(f"{self._name} can start only from a policy with discovered subgoals")
        self._coordinator.warm_start(DiscoveryState.model_validate(metadata[STATE_KEY]))
        self.controller.warm_start(metadata, weights, checkpoint_arrays)

    def close(self) -> None:
        self.controller.close()

    @staticmethod
    def restore_player(spec: TaskSpec, metadata: Metadata, arrays: Arrays) -> Policy | PublishedPolicy:
        return load_controller_class(spec).restore_player(spec, metadata, arrays)
