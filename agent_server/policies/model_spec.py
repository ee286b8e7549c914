"""Derives network counts and sizes from a task and the settings."""

from functools import cached_property

import numpy as np
import torch
from torch import nn

from agent_server.core.types import Arrays
from agent_server.networks.modules import MetaClassifier, QNetwork, check_weights, copy_with_weights
from agent_server.policies.macro_actions import MacroActionSet
from agent_server.presets import FLAT_AGENTS, PPO, RECURRENT_AGENTS
from agent_server.settings import Settings
from env_bridge.ticks import TaskSpec
from env_bridge.utils.errors import InputError

META_CLASSIFIER = "meta_classifier"
META_Q_NETWORK = "meta_q_network"


class ModelSpec:
    def __init__(self, spec: TaskSpec, settings: Settings) -> None:
        self.spec, self.settings = spec, settings
        self.is_flat = settings.agent in FLAT_AGENTS
        if not self.is_flat and not spec.subgoals:
            raise InputError(
                f"{settings.agent} needs subgoals, and {spec.mission} has none: "
                "add them to its TOML file (`cairn check` says how), or use --agent dqn"
            )
        size, shape, dtype = settings.inputs.size, spec.observation.shape, spec.observation.dtype
        if dtype != "uint8" or len(shape) != 2 or any(side % size for side in shape):
            raise InputError(
                f"{settings.agent} needs grayscale uint8 frames whose sides are multiples of "
                f"inputs.size = {size}, got {dtype} frames of shape {shape}"
            )
        self.frame_shape = (size, size)  # after downsampling
        self.is_recurrent = settings.agent in RECURRENT_AGENTS or (
            settings.agent == PPO and settings.ppo.recurrent
        )
        self.action_repeat = settings.inputs.hold
        self.macro_actions = MacroActionSet(spec, self.action_repeat, settings.inputs.all_commands)
        self.macro_action_count = len(self.macro_actions)
        self.subgoal_count = 1 if self.is_flat else len(spec.subgoals)
        self.head_count = self.subgoal_count if settings.network.shared else 1
        self.controller_count = self.subgoal_count // self.head_count
        # A target can bootstrap across subgoals only within one network.
        self.learns_mission_return = settings.learning.mission_return and self.controller_count == 1
        self.has_explorer_head = self.learns_mission_return and settings.wide.after > 0
        self.has_meta_q_network = settings.agent == "h-dqn"
        self.lstm_state_size = 2 * settings.network.width if self.is_recurrent else 0
        self.stored_state_size = self.lstm_state_size if settings.recurrent.stored_state else 0
        # h-DQN's meta Q-network is trained only on attempts' first frames, so `rechoose` needs a classifier.
        self.meta_is_classifier = not self.has_meta_q_network or settings.hierarchy.rechoose

    def get_controller_index[Index: (int, np.ndarray, torch.Tensor)](self, subgoal: Index) -> Index:
        return subgoal // self.head_count

    def build_networks(self) -> nn.ModuleDict:
        """All networks of a policy, randomly initialized."""
        networks = nn.ModuleDict()
        for index in range(self.controller_count):
            networks[f"controller{index}"] = QNetwork(
                self.settings,
                self.macro_action_count,
                self.head_count + self.has_explorer_head,
                self.is_recurrent,
            )
        if not self.is_flat and self.meta_is_classifier:
            networks[META_CLASSIFIER] = MetaClassifier(self.settings, self.subgoal_count)
        if self.has_meta_q_network:
            networks[META_Q_NETWORK] = QNetwork(
                self.build_meta_q_settings(), self.subgoal_count, head_count=1, is_recurrent=False
            )
        return networks

    def load_networks(self, weights: Arrays) -> nn.ModuleDict:
        """All networks of a policy, with a copy of `weights`."""
        check_weights(self._template_networks, weights)
        return copy_with_weights(self._template_networks, weights)

    @cached_property
    def _template_networks(self) -> nn.ModuleDict:
        with torch.device("meta"):  # draws no random numbers, which would change a running learner's stream
            return self.build_networks()

    def build_wide_settings(self, is_batched: bool) -> Settings:
        """The learner's settings in the wide stage. `is_batched` lowers the replay ratio."""
        settings, wide = self.settings, self.settings.wide
        learning: dict[str, float] = {"gamma": wide.gamma, "n_step": wide.n_step, "advantage": wide.advantage}
        learning |= {"return_floor": 0, "pose_weight": 0}
        if is_batched:
            window = settings.recurrent.window if self.is_recurrent else 1
            learning |= {"batch": max(1, wide.batch // window), "period": wide.period, "shift": 0}
        return settings.model_copy(
            update={
                "learning": settings.learning.model_copy(update=learning),
                "replay": settings.replay.model_copy(update={"win_share": wide.win_share}),
                "critic": settings.critic.model_copy(update={"teach": False}),
            }
        )

    def build_meta_q_settings(self) -> Settings:
        """h-DQN's meta-controller is a standard DQN, on transitions that each hold a whole frame stack."""
        settings, meta = self.settings, self.settings.meta
        learning = Settings().learning.model_copy(
            update={
                "rate": meta.rate,
                "period": 1,
                "warmup": meta.min_labels,
                "target_period": meta.target_period,
            }
        )
        return Settings(
            inputs=settings.inputs.model_copy(update={"last_decision": False}),
            network=settings.network,
            learning=learning,
            precision=settings.precision,
            device=settings.device,
        )
