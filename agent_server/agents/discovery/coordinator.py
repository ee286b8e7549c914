"""Passes anomalies and episodes from the acting thread to the search, which runs in the learner's jobs."""

from collections.abc import Callable

from agent_server.agents.discovery.anomalies import AnomalyDetector
from agent_server.agents.discovery.search import EpisodeSummary, SubgoalSearch
from agent_server.agents.discovery.state import Anomaly, DiscoveryState
from agent_server.agents.discovery.subgoal_tracker import build_anomaly_choice
from agent_server.core.types import Metadata
from agent_server.settings import Settings
from env_bridge.ticks import TaskSpec


class DiscoveryCoordinator:
    def __init__(self, spec: TaskSpec, settings: Settings) -> None:
        self.detector, self.search = AnomalyDetector(spec, settings.discovery), SubgoalSearch(spec, settings)
        self.episodes: list[EpisodeSummary] = []  # not yet given to the search
        self.tick_count = 0
        self.job_has_episodes = False  # of the job that `exchange` returned last
        self._publish_state()

    def _publish_state(self) -> None:
        self.state = self.search.state  # the acting thread's view
        self._snapshot = self.detector.anomalies, self.tick_count  # the learning thread's view

    def exchange(self) -> Callable[[], None]:
        """Publish the search's state, and return its next job."""
        self._publish_state()
        episodes, self.episodes = self.episodes, []
        self.job_has_episodes = bool(episodes)
        anomalies, tick_count = self._snapshot

        def add_episodes() -> None:
            for episode in episodes:
                self.search.add_episode(episode, anomalies, tick_count)

        return add_episodes

    def get_counters(self) -> dict[str, int]:
        return {"stages": len(self.state.stages), "anomalies": len(self.detector.anomalies)}

    def warm_start(self, state: DiscoveryState) -> None:
        """Adopt the stages of another run's `state`, and start to train on its plan."""
        if not state.stages:
            return
        stage, met_bits, choices = state.stage, 0, []
        for subgoal in stage.plan:
            anomaly = stage.anomalies[subgoal - len(stage.centroids)]
            choices.append(build_anomaly_choice(met_bits, subgoal, anomaly))
            met_bits |= 1 << subgoal
        self.search.meta_table.learn_episode(choices)
        self.search.state = DiscoveryState(stages=state.stages, phase="train")
        self.detector.anomalies = stage.anomalies
        self._publish_state()

    def state_dict(self) -> Metadata:
        anomalies, tick_count = self._snapshot
        stored_anomalies = [anomaly.model_dump() for anomaly in anomalies]
        return {"search": self.search.state_dict(), "found": stored_anomalies, "ticks": tick_count}

    def load_state_dict(self, metadata: Metadata) -> None:
        self.search.load_state_dict(metadata["search"])
        self.detector.anomalies = tuple(map(Anomaly.model_validate, metadata["found"]))
        self.tick_count = metadata["ticks"]
        self._publish_state()
