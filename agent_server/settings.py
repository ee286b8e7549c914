"""Every setting of a run. The defaults are the published values; `presets.py` overrides them."""

import difflib
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

from agent_server.presets import AGENTS, DISCOVERY_AGENTS, PPO, get_preset_layers
from env_bridge.utils.errors import InputError

MAX_NUMBER = 2**63 - 1  # counters are stored as int64
HUMAN = "human"  # the expert who labels in the dashboard
BUILT_IN_CHOICES = {"agent": (*AGENTS, *DISCOVERY_AGENTS), "expert": ("rule", HUMAN)}


class SettingsSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_number(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        value = validate(given)
        if isinstance(given, bool) and not isinstance(value, bool):
            raise ValueError("expected a number, not true or false")
        if isinstance(value, int) and value > MAX_NUMBER:
            raise ValueError(f"expected at most {MAX_NUMBER:.0e}")
        return value


class InputSettings(SettingsSection):
    size: Literal[84, 42] = 84
    """Side length in pixels of the network's input frame; 42 averages 2 x 2 blocks."""
    stack: int = Field(default=4, ge=1, le=4)
    """Frames per stacked observation, one per decision."""
    last_decision: bool = False
    """Add the previous macro-action to the network's input."""
    hold: int = Field(default=1, ge=1, le=8)
    """Action repeat: ticks per decision. Above 1, a decision is a macro-action (a set of held keys)."""
    all_commands: bool = False
    """Add macro-actions for pitch, strafe and crouch, where the mission allows them."""
    nudge_after: int = Field(default=0, ge=0)
    """Stall recovery: take the next-best action after this many decisions with a static frame. 0 disables."""


class NetworkSettings(SettingsSection):
    torso: Literal["nature", "small"] = "nature"
    """The encoder: three convolutions as in Mnih et al., or two narrow ones with layer norm."""
    width: int = Field(default=512, ge=8, le=4096)
    """Hidden size of the dense layer or LSTM."""
    dueling: bool = False
    """Dueling architecture: separate value and advantage outputs."""
    shared: bool = False
    """One network with a head per subgoal, instead of one network per subgoal."""


class LearningSettings(SettingsSection):
    rate: float = Field(default=0.00025, gt=0)
    """Adam's learning rate."""
    batch: int = Field(default=32, ge=1, le=4096)
    """Batch size: transitions, or recurrent sequences, per update."""
    period: float = Field(default=4, ge=0.05)
    """Decisions per gradient update."""
    spare_updates: float = Field(default=1, ge=1)
    """In real time, the maximum multiple of the usual update rate."""
    warmup: int = Field(default=50_000, ge=0)
    """Random decisions before a network's first update."""
    gamma: float = Field(default=0.99, gt=0, lt=1)
    """Discount factor per decision."""
    n_step: int = Field(default=1, ge=1, le=64)
    """Length of the n-step return, in decisions."""
    double: bool = False
    """Double Q-learning."""
    target_period: int = Field(default=10_000, ge=1)
    """Decisions between target network updates."""
    target_rate: float = Field(default=1, gt=0, le=1)
    """Polyak coefficient (tau) of a target network update; 1 is a hard copy."""
    advantage: float = Field(default=0, ge=0, lt=1)
    """Advantage learning: the fraction of the action gap subtracted from the TD target."""
    return_floor: float = Field(default=0, ge=0, le=1)
    """In a successful attempt, the TD target's lower bound, as a fraction of the discounted success."""
    mission_return: bool = False
    """Learn the return of all of the mission's rewards, across subgoals, instead of pseudo-rewards alone."""
    unit_values: bool = False
    """Divide rewards by the largest seen, and clamp a controller's next Q-values to their range."""
    shift: int = Field(default=0, ge=0, le=8)
    """Random shift augmentation: the maximum offset in pixels."""
    pose_weight: float = Field(default=0, ge=0)
    """Weight of an auxiliary loss that predicts position and heading. Reads position in training."""
    average: float = Field(default=0, ge=0, lt=1)
    """Decay per update of the EMA weights that the policy uses. 0 disables."""


class RecurrentSettings(SettingsSection):
    window: int = Field(default=10, ge=1, le=256)
    """Length of a training sequence, in decisions."""
    burn_in: int = Field(default=0, ge=0, le=256)
    """Preceding decisions replayed without gradients, to warm up the LSTM state."""
    stored_state: bool = False
    """Initialize a sequence with the LSTM state stored while acting, instead of zeros."""
    clip: float = Field(default=10, gt=0)
    """Maximum gradient norm of the LSTM."""


class ReplaySettings(SettingsSection):
    capacity: int = Field(default=1_000_000, ge=1)
    """Replay buffer size per network, in transitions."""
    prioritized: bool = False
    """Prioritized replay: sample by TD error, with importance weights."""
    alpha: float = Field(default=0.6, ge=0, le=1)
    """Priority exponent."""
    beta: float = Field(default=0.4, ge=0, le=1)
    """Initial exponent of the importance weights, annealed to 1."""
    beta_steps: int = Field(default=500_000, ge=1)
    """Decisions over which beta is annealed."""
    win_share: float = Field(default=0, ge=0, lt=1)
    """Fraction of each batch sampled from the last transitions before a success."""


class ExplorationSettings(SettingsSection):
    epsilon_start: float = Field(default=1, ge=0, le=1)
    """Initial probability of a random action."""
    epsilon_end: float = Field(default=0.1, ge=0, le=1)
    """Final probability of a random action."""
    epsilon_steps: int = Field(default=1_000_000, ge=1)
    """Decisions over which epsilon is annealed, after the warm-up."""
    epsilon_wins: float = Field(default=0, ge=0)
    """If above 0, epsilon decays with successes instead, and halves after this many."""
    longest_repeat: int = Field(default=1, ge=1, le=64)
    """Maximum repeats of a random action; the count is drawn from Zipf(2)."""
    novelty: float = Field(default=0, ge=0)
    """The planner's exploration bonus, which decays with successes."""
    greedy_share: float = Field(default=0, ge=0, le=1)
    """Fraction of episodes played greedily from frames, after the first success."""
    patience: int = Field(default=0, ge=0)
    """Step limit: truncate the episode when an attempt reaches this many decisions. 0 disables."""
    impatience: float = Field(default=0, ge=0)
    """Step limit of an attempt in a greedy episode, as a multiple of recent successes. 0 disables."""


class PlannerSettings(SettingsSection):
    enabled: bool = False
    """Explore with the planner: value iteration on visited positions. Reads position in training."""
    teach: bool = False
    """Add a loss that distills the planner's ranking of the actions into the Q-values."""
    q_scale: float = Field(default=1, gt=0)
    """The difference in Q-value that the distillation loss treats as one logit."""
    temperature: float = Field(default=0.5, gt=0)
    """Softmax temperature of the distillation targets, in decisions."""
    discount: float = Field(default=0.9, ge=0.8, lt=1)
    """The planner's discount factor per decision."""
    relabel: bool = False
    """Distill into every subgoal's head from every frame."""


class WideSettings(SettingsSection):
    after: int = Field(default=0, ge=0)
    """Ticks without progress before the wide stage, which explores by novelty with no planner. 0 disables."""
    envs: int = Field(default=64, ge=1, le=256)
    """Number of simulated environments in the wide stage of `cairn train`."""
    batch: int = Field(default=256, ge=1, le=4096)
    """Frames per update, with 16 or more simulated environments."""
    period: float = Field(default=128, ge=0.05)
    """Decisions per update, likewise."""
    round_ticks: int = Field(default=2048, ge=1)
    """Ticks between updates of the acting policy's weights, likewise."""
    gamma: float = Field(default=0.98, gt=0, lt=1)
    """Replaces learning.gamma in the wide stage."""
    n_step: int = Field(default=5, ge=1, le=64)
    """Replaces learning.n_step."""
    advantage: float = Field(default=0.8, ge=0, lt=1)
    """Replaces learning.advantage."""
    win_share: float = Field(default=0.25, ge=0, lt=1)
    """Replaces replay.win_share."""
    bonus: float = Field(default=0.1, ge=0)
    """Mean novelty bonus of a first visit, relative to the largest reward. `ppo` uses it too."""
    route_share: float = Field(default=0.5, ge=0, le=1)
    """Fraction of the exploring episodes that first repeat the route to a rarely visited cell."""
    epsilon: float = Field(default=0.05, ge=0, le=0.5)
    """Maximum probability of a random action; twice that in an exploring episode."""
    temperature: float = Field(default=0.04, ge=0)
    """Maximum softmax temperature for sampling from the Q-values."""


class PpoSettings(SettingsSection):
    recurrent: bool = False
    """Add an LSTM, which is trained on sequences of recurrent.window decisions."""
    rollout: int = Field(default=2048, ge=2)
    """Decisions per rollout, summed over the environments."""
    epochs: int = Field(default=2, ge=1, le=64)
    """Passes over each rollout, in minibatches of learning.batch."""
    clip: float = Field(default=0.2, gt=0, lt=1)
    """Clip range of the probability ratio."""
    gae_lambda: float = Field(default=0.9, ge=0, le=1)
    """Lambda of generalized advantage estimation."""
    entropy: float = Field(default=0.02, ge=0)
    """Weight of the entropy bonus."""


class HierarchySettings(SettingsSection):
    step_cost: float = Field(default=0.01, ge=0)
    """Intrinsic reward subtracted per decision."""
    failure_cost: float = Field(default=1, ge=0)
    """Intrinsic reward subtracted when the episode terminates before the subgoal is achieved."""
    wrong_choice: Literal["abandon", "play", "correct"] = "abandon"
    """On a wrong subgoal: truncate the episode, continue unchecked, or use the expert's label."""
    rechoose: bool = False
    """Select the subgoal from frames at every decision, so that the policy needs no subgoal tests."""
    split_after: int = Field(default=0, ge=0)
    """Split a subgoal not achieved within this many decisions, at the next item or reward. 0 disables."""


class MetaControllerSettings(SettingsSection):
    rate: float = Field(default=0.00025, gt=0)
    """The meta-controller's learning rate: RMSProp for imitation, Adam for h-DQN."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """Dropout probability after each layer, for imitation."""
    temperature: float = Field(default=0.1, gt=0)
    """Softmax temperature for sampling a subgoal in training."""
    capacity: int = Field(default=10_000, ge=1)
    """Buffer size, in labels or h-DQN meta-transitions."""
    min_labels: int = Field(default=100, ge=1)
    """Labels, or h-DQN meta-transitions, required before the first update."""
    period: int = Field(default=20, ge=1)
    """Episodes between training epochs over the labels."""
    epsilon_steps: int = Field(default=10_000, ge=1)
    """Subgoal selections over which h-DQN's epsilon is annealed from 1 to 0.1."""
    target_period: int = Field(default=100, ge=1)
    """Subgoal selections between updates of h-DQN's target network."""


class DiscoverySettings(SettingsSection):
    clusters: int = Field(default=4, ge=1, le=16)
    """Number of k-means clusters of the visited positions."""
    max_anomalies: int = Field(default=8, ge=1, le=16)
    """Maximum number of anomalies that become subgoals, one of them reserved for success."""
    unrewarded_items: bool = False
    """The first pickup of an item is an anomaly even if it gives no reward."""
    stop: str = "success"
    """The subgoal whose discovery ends the stages: success, an item's name, or a cell as X,Z."""
    plan_length: int = Field(default=2, ge=1, le=8)
    """Maximum number of subgoals in a brute-force plan."""
    rounds: int = Field(default=3, ge=1, le=1000)
    """Unsuccessful rounds of all brute-force plans before the search fails."""
    walk_episodes: int = Field(default=100, ge=1)
    """On a Malmo mission: episodes of the initial exploration, and of each brute-force plan."""
    train_episodes: int = Field(default=200, ge=1)
    """On a Malmo mission: episodes that follow the learned plan between two stages."""


class RoomWorldSettings(SettingsSection):
    controller: Literal["network", "table"] = "network"
    """UHRL's k-winners-take-all network over position, or tables over position and items."""
    walk_episodes: int = Field(default=100, ge=1)
    """Episodes of the initial exploration, and of each brute-force plan."""
    train_episodes: int = Field(default=200, ge=1)
    """Episodes that train the meta-controller in each stage."""
    attempt_steps: int = Field(default=50, ge=1)
    """Step limit of a controller's attempt at a subgoal."""
    epsilon: float = Field(default=0.2, ge=0, le=1)
    """Probability of a random action in training."""
    network_updates: int = Field(default=1500, ge=1)
    """Updates of the network controller at the start of each stage."""


class Settings(SettingsSection):
    agent: str = "hg-dagger-dqn"
    """hg-dagger-dqn, hg-dagger-drqn, dqn, drqn, h-dqn, ppo, uhrl, stepwise-uhrl, tabular-q, or your own."""
    preset: Literal["fast", "pixels", "paper"] = "fast"
    """fast reads position in training; pixels never does; paper is as published."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Random seed. With one simulated bridge, the same seed reproduces the run."""
    ticks: int = Field(default=8_000_000, ge=1)
    """Maximum number of ticks in the run."""
    early_stop: bool = True
    """Stop when the recent greedy episodes meet solved_after."""
    solved_after: int = Field(default=20, ge=1)
    """Consecutive successful greedy episodes that count as solved."""
    envs: int = Field(default=1, ge=1, le=256)
    """Number of simulated environments in `cairn train`."""
    round_ticks: int = Field(default=64, ge=1)
    """Simulated ticks between updates of the acting policy's weights."""
    expert: str = "rule"
    """The source of subgoal labels: rule (the mission's), human (the dashboard), or module:function."""
    labels: str = ""
    """With the human expert: the directory of an earlier run whose labels are reused."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The learner's device; auto selects CUDA if it is available."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The learner's floating-point type; auto selects bfloat16 if the CPU supports it."""
    threads: int = Field(default=1, ge=1, le=256)
    """Number of CPU threads of the learner."""
    own: dict[str, bool | int | float | str] = {}
    """Settings of a plugin agent, as a TOML table: {name = value}."""
    inputs: InputSettings = InputSettings()
    network: NetworkSettings = NetworkSettings()
    learning: LearningSettings = LearningSettings()
    recurrent: RecurrentSettings = RecurrentSettings()
    replay: ReplaySettings = ReplaySettings()
    explore: ExplorationSettings = ExplorationSettings()
    critic: PlannerSettings = PlannerSettings()
    wide: WideSettings = WideSettings()
    ppo: PpoSettings = PpoSettings()
    hierarchy: HierarchySettings = HierarchySettings()
    meta: MetaControllerSettings = MetaControllerSettings()
    discovery: DiscoverySettings = DiscoverySettings()
    rooms: RoomWorldSettings = RoomWorldSettings()

    @model_validator(mode="after")
    def _reject_contradictions(self) -> Self:
        critic, explore = self.critic, self.explore
        reads_position = critic.enabled or self.learning.pose_weight
        for is_contradictory, reason in (
            (critic.teach and not critic.enabled, "critic.teach needs critic.enabled; turn both off or on"),
            (self.labels and self.expert != HUMAN, "labels needs expert = human"),
            (critic.enabled and self.inputs.hold == 1, "critic.enabled needs inputs.hold above 1"),
            (
                self.inputs.nudge_after and self.inputs.stack == 1,
                "inputs.nudge_after needs inputs.stack above 1; set it to 0",
            ),
            (
                self.agent == PPO and not self.network.dueling,
                "ppo needs network.dueling, whose value output is its baseline",
            ),
            (
                self.agent == PPO and self.replay.capacity < 2 * self.ppo.rollout,
                "replay.capacity is below twice ppo.rollout",
            ),
            (explore.epsilon_end > explore.epsilon_start, "explore.epsilon_end is above epsilon_start"),
            (
                self.own and self.agent in (*AGENTS, *DISCOVERY_AGENTS),
                f"own is for installed agents, and {self.agent} would ignore it",
            ),
            (self.meta.min_labels > self.meta.capacity, "meta.min_labels is above meta.capacity"),
            (self.replay.capacity < self.learning.batch, "replay.capacity is below learning.batch"),
            (
                reads_position and self.preset != "fast",
                "critic.enabled and learning.pose_weight read position, "
                f"which the preset {self.preset} may not; use the preset fast",
            ),
        ):
            if is_contradictory:
                raise ValueError(reason)
        return self


def list_setting_fields(section: type[SettingsSection] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """Every setting's field, by its dotted name."""
    fields: dict[str, FieldInfo] = {}
    for name, field in section.model_fields.items():
        if isinstance(field.default, SettingsSection):
            fields |= list_setting_fields(type(field.default), f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields


def resolve_settings(*layers: Mapping[str, Any]) -> Settings:
    """Merge `layers` over the preset that they name. Later layers take precedence.

    Only those in `layers` count as set, so `model_dump(exclude_unset=True)` returns what the user gave.
    """
    given = _lowercase_choices(_merge_layers(*layers), Settings)
    agent, preset = (str(given.get(name, getattr(Settings(), name))) for name in ("agent", "preset"))
    try:
        settings = Settings.model_validate(_merge_layers(*get_preset_layers(agent, preset), given))
    except ValidationError as error:
        raise InputError("; ".join(_format_validation_error(details) for details in error.errors())) from None
    settings.model_fields_set.intersection_update(given)
    for name, value in settings:
        if isinstance(value, SettingsSection):
            value.model_fields_set.intersection_update(given.get(name, ()))
    return settings


def complete_stored_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that is newer than a stored run gets its default, not the preset's value."""
    return _merge_layers(Settings().model_dump(mode="json"), stored)


def restore_settings(stored: Mapping[str, Any]) -> Settings:
    return resolve_settings(complete_stored_settings(stored))


def _lowercase_choices(given: dict[str, Any], section: type[SettingsSection]) -> dict[str, Any]:
    """Choices are case-insensitive. Module names and paths keep their case."""
    normalized = dict(given)
    for name, field in section.model_fields.items():
        value = given.get(name)
        if isinstance(field.default, SettingsSection) and isinstance(value, dict):
            normalized[name] = _lowercase_choices(value, type(field.default))
        elif isinstance(value, str) and value.lower() in BUILT_IN_CHOICES.get(
            name, get_args(field.annotation)
        ):
            normalized[name] = value.lower()
    return normalized


def _merge_layers(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """A dotted name such as `learning.rate` means the same as a nested one."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            name, dot, nested_key = key.partition(".")
            value = {nested_key: value} if dot else value
            both_sections = isinstance(value, dict) and isinstance(merged.get(name), dict)
            merged[name] = merged[name] | value if both_sections else value
    return merged


def _format_validation_error(details: Any) -> str:
    name = ".".join(map(str, details["loc"]))
    if details["type"] == "extra_forbidden":
        suggestion = difflib.get_close_matches(name, list_setting_fields(), n=1, cutoff=0)[0]
        return f"unknown setting {name}; did you mean {suggestion}?"
    if not name:
        return f"contradictory settings: {details['ctx']['error']}"
    return f"setting {name} = {details['input']!r}: {details['msg'].removeprefix('Value error, ')}"
