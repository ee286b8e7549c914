"""What an agent needs from its learner, whichever process that runs in."""

from typing import Protocol

from agent_server.algorithms.experience import Experience, LearnResult, Weights
from agent_server.core.replay_storage import ReplayStorage
from agent_server.core.types import Arrays, Metadata


class SupportsLearning(Protocol):
    """Only `update_count` and `get_weights` may be used while another thread is in a call."""

    @property
    def update_count(self) -> int:
        """Of the controllers, as of the last completed call."""

    @property
    def replay(self) -> ReplayStorage: ...

    def learn(self, experience: Experience, realtime: bool) -> LearnResult:
        """Store `experience`, and run a bounded number of the pending updates."""

    def get_weights(self) -> Weights: ...

    def load_weights(self, arrays: Arrays) -> None:
        """Continue from a policy's weights."""

    def state_dict(self) -> tuple[Metadata, Arrays]:
        """Everything but replay and the plans."""

    def load_state_dict(self, metadata: Metadata, arrays: Arrays) -> None:
        """Replay must be restored first, unless it was lost. Keys of other components are ignored."""

    def close(self) -> None: ...
