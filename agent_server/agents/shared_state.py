"""What the actors of one DQN agent share. Only the acting thread reads or modifies it."""

import itertools
from functools import cached_property

import numpy as np

from agent_server.agents.directors import Director, Snapshot
from agent_server.agents.splitting import SubgoalSplitter
from agent_server.algorithms.experience import Experience, Stage
from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays, Metadata
from agent_server.planner.planner import Planner
from agent_server.policies.exploration import EpsilonGreedy, GreedySchedule, SuccessStats
from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.network_policy import NetworkPolicy
from agent_server.policies.novelty import VisitCounts
from agent_server.policies.route_archive import RouteArchive
from agent_server.presets import PPO

PLANNER_PREFIX = "critic"  # of the planner's keys in a checkpoint
SUCCESS_STATS_KEYS = "wins", "lengths", "given_up"  # the fields of `SuccessStats` in a checkpoint


class SharedActorState:
    policy: NetworkPolicy  # set by the agent at every exchange

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator, director: Director) -> None:
        self.model_spec, self.rng, self.director = model_spec, rng, director
        self.planner = Planner(model_spec, rng) if model_spec.settings.critic.enabled else None
        action_mask = (
            self.planner.action_mask if self.planner else np.ones(model_spec.macro_action_count, bool)
        )
        self.exploration = EpsilonGreedy(model_spec, rng, action_mask)
        self.greedy_schedule = GreedySchedule(model_spec.settings.explore.greedy_share)
        self.splitter = SubgoalSplitter(model_spec)
        self.experience = Experience()
        self.episode_ids = itertools.count()
        self.stage = Stage.FIRST
        # Of the actors that explore by novelty.
        self.visits = VisitCounts()
        self.has_found_reward, self.success_rate = False, 0.0

    @cached_property
    def route_archive(self) -> RouteArchive:
        """It is not in a checkpoint, since the first episodes after a resume refill it."""
        return RouteArchive(
            self.visits, self.rng, self.model_spec.spec.max_ticks / self.model_spec.action_repeat
        )

    def begin_wide_stage(self) -> None:
        self.stage = Stage.WIDE
        self.has_found_reward |= self.greedy_schedule.is_enabled
        self.exploration.allow_all_actions()

    def take_experience(self) -> Experience:
        """Everything that the learner has not been given yet."""
        experience, self.experience = self.experience, Experience()
        experience.label_update = experience.label_update or self.director.take_label_update(self.policy)
        experience.plans = self.planner.take_updated_plans() if self.planner else {}
        experience.decision_counts = self.exploration.decision_counts.tolist()
        experience.choice_count = self.director.counts["choices"]
        experience.stage = self.stage
        # With no success to wait for, exploration takes the costs in full and half of the bonus.
        experience.success_rate = self.success_rate if self.model_spec.spec.can_succeed else 0.5
        return experience

    def take_snapshot(self) -> Snapshot:
        """Shallow copies only. The result may be called on another thread while the actors continue."""
        metadata = {
            "counts": dict(self.director.counts),
            "decisions": self.exploration.decision_counts.tolist(),
            "warmups": self.exploration.warmups.tolist(),
            "splits": self.splitter.splits,
            "droughts": self.splitter.steps_since_success.tolist(),
            "promising": self.greedy_schedule.is_enabled,
            "greedy_credit": self.greedy_schedule.credit,
            "has_found_reward": self.has_found_reward,
            "success_rate": self.success_rate,
            "acting_rng": self.rng.bit_generator.state,
        }
        success_stats = self.exploration.success_stats.copy()
        uses_visits = self.stage != Stage.FIRST or self.model_spec.settings.agent == PPO
        visit_arrays = {"visit_counts": self.visits.counts.copy()} if uses_visits else {}
        director_snapshot = self.director.take_snapshot()
        planner_snapshot = self.planner.take_snapshot() if self.planner else None

        def build_state_dict() -> tuple[Metadata, Arrays]:
            director_metadata, director_arrays = director_snapshot()
            stored_stats = {
                str(context_id): dict(zip(SUCCESS_STATS_KEYS, stats, strict=True))
                for context_id, stats in success_stats.items()
            }
            arrays = add_key_prefix("director", director_arrays) | visit_arrays
            if planner_snapshot:
                arrays |= add_key_prefix(PLANNER_PREFIX, planner_snapshot.state_dict())
            return metadata | {"director": director_metadata, "stages": stored_stats}, arrays

        return build_state_dict

    def load_state_dict(self, metadata: Metadata, arrays: Arrays) -> None:
        exploration = self.exploration
        self.director.counts = dict(metadata["counts"])
        self.director.load_state_dict(metadata.get("director", {}), extract_key_prefix("director", arrays))
        exploration.decision_counts = np.array(metadata["decisions"], np.int64)
        exploration.load_warmups(metadata.get("warmups", exploration.warmups.tolist()))
        for context_id, stored in metadata["stages"].items():
            success_count, lengths, abandon_count = (stored[key] for key in SUCCESS_STATS_KEYS)
            exploration.success_stats[int(context_id)] = SuccessStats(
                success_count, (*lengths,), abandon_count
            )
        self.splitter.splits = metadata["splits"]
        self.splitter.steps_since_success = np.array(metadata["droughts"], np.int64)
        self.greedy_schedule.is_enabled = metadata["promising"]
        self.greedy_schedule.credit = metadata["greedy_credit"]
        self.rng.bit_generator.state = metadata["acting_rng"]
        self.has_found_reward = metadata.get("has_found_reward", False)
        self.success_rate = metadata.get("success_rate", 0.0)
        self.visits.counts[:] = arrays.get("visit_counts", 0)
        if self.planner:
            self.planner.load_state_dict(extract_key_prefix(PLANNER_PREFIX, arrays))
