"""The policy step of the network agents: one batched decision, from frames to the mission's actions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agent_server.core.policy import NO_SUBGOAL, Observations, PolicyState
from agent_server.core.types import Arrays, Metadata
from agent_server.policies.key_tables import build_key_tables
from agent_server.policies.model_spec import META_CLASSIFIER, META_Q_NETWORK, ModelSpec
from agent_server.settings import restore_settings
from env_bridge.ticks import TaskSpec

Tensors = dict[str, Tensor]

NO_OVERRIDE = -1


class ActionSampling(NamedTuple):
    """Replaces the greedy selection. With Gumbel noise, the argmax is a sample of the softmax."""

    noise: np.ndarray  # (env_count, macro-actions), added to the Q-values
    uses_explorer_head: np.ndarray  # bool (env_count,)


class Decision(NamedTuple):
    """The outputs and intermediate values of one policy step, with a row per environment."""

    actions: np.ndarray  # (env_count, action_repeat)
    state: PolicyState
    subgoals: np.ndarray
    macro_actions: np.ndarray
    initial_lstm_states: np.ndarray
    q_values: np.ndarray  # zero in the rows that needed no network


class NetworkPolicy:
    """The methods on arrays wrap those on tensors, which the ONNX export traces."""

    reads_facts = False

    def __init__(
        self,
        model_spec: ModelSpec,
        networks: nn.ModuleDict,
        splits: Sequence[Metadata] = (),
        repeats_last_subgoal: bool = True,
    ) -> None:
        """With `repeats_last_subgoal`, a policy that reads `met` takes the last subgoal once all are set."""
        self.model_spec, self.spec = model_spec, model_spec.spec
        self.networks = networks.eval().requires_grad_(False)
        self.splits = list(splits)  # stored with the policy; the step does not read them
        self.repeats_last_subgoal = repeats_last_subgoal
        self.action_repeat = model_spec.action_repeat
        self.reads_met = not (model_spec.is_flat or model_spec.settings.hierarchy.rechoose)
        self._inputs = model_spec.settings.inputs
        tables = build_key_tables(model_spec.spec, model_spec.action_repeat, self._inputs.all_commands)
        self._action_table, self._next_key_table = map(torch.from_numpy, tables)

    @staticmethod
    def restore(spec: TaskSpec, metadata: Metadata, weights: Arrays) -> NetworkPolicy:
        """The inverse of `export`."""
        model_spec = ModelSpec(spec, restore_settings(metadata["settings"]))
        networks = model_spec.load_networks(weights)
        return NetworkPolicy(
            model_spec, networks, metadata["splits"], metadata.get("repeats_last_subgoal", False)
        )

    def export(self) -> tuple[Metadata, Arrays]:
        metadata = {
            "settings": self.model_spec.settings.model_dump(),
            "splits": self.splits,
            "repeats_last_subgoal": self.repeats_last_subgoal,
        }
        return metadata, {
            key: value.contiguous().numpy() for key, value in self.networks.state_dict().items()
        }

    def initial_state(self, env_count: int) -> PolicyState:
        return {
            "subgoal": np.full(env_count, NO_SUBGOAL),
            "macro_action": np.zeros(env_count, np.int64),
            "keys": np.zeros(env_count, np.int64),  # an index into the key tables
            "stall_steps": np.zeros(env_count, np.int64),  # consecutive decisions with an unchanged frame
            "recovery_count": np.zeros(env_count, np.int64),
            "lstm": np.zeros((env_count, self.model_spec.lstm_state_size), np.float32),
            "frames": np.zeros((env_count, self._inputs.stack - 1, *self.model_spec.frame_shape), np.uint8),
        }

    def step(self, observations: Observations, state: PolicyState) -> tuple[np.ndarray, PolicyState]:
        decision = self.compute_decision(observations, state)
        return decision.actions, decision.state

    def explain_step(self, observations: Observations, state: PolicyState) -> Metadata:
        decision = self.compute_decision(observations, state)
        return {
            "subgoal": None if self.model_spec.is_flat else self.spec.subgoals[decision.subgoals[0]],
            "decisions": self.model_spec.macro_actions.names,
            "chosen": int(decision.macro_actions[0]),
            "values": decision.q_values[0].tolist(),
        }

    @torch.inference_mode()
    def compute_decision(
        self,
        observations: Observations,
        state: PolicyState,
        subgoals: np.ndarray | None = None,
        macro_actions: np.ndarray | None = None,
        stacks: np.ndarray | None = None,
        sampling: ActionSampling | None = None,
    ) -> Decision:
        """`subgoals` and `macro_actions` replace the policy's selection in rows other than NO_OVERRIDE.

        `stacks` is the result of `stack_frames`, if the caller has it already.
        """
        state = self._reset_state(state, observations.is_first)
        tensors = {key: torch.from_numpy(array) for key, array in state.items()}
        no_overrides = np.full(len(observations.is_first), NO_OVERRIDE)
        if stacks is None:
            stacks = self.stack_frame_tensors(_to_tensor(observations.frames), tensors).numpy()
        actions, next_tensors, initial_lstm_states, q_values = self.step_tensors(
            torch.from_numpy(stacks),
            tensors,
            _to_tensor(observations.met) if self.reads_met and observations.met is not None else None,
            _to_tensor(no_overrides if subgoals is None else subgoals.astype(np.int64)),
            _to_tensor(no_overrides if macro_actions is None else macro_actions.astype(np.int64)),
            sampling,
        )
        next_state = {key: tensor.numpy().copy() for key, tensor in next_tensors.items()}
        return Decision(
            actions.numpy().astype(np.int16),
            next_state,
            next_state["subgoal"].copy(),
            next_state["macro_action"].copy(),
            initial_lstm_states.numpy().copy(),
            q_values.numpy(),
        )

    @torch.inference_mode()
    def stack_frames(self, observations: Observations, state: PolicyState) -> np.ndarray:
        """The network's input at this decision: the downsampled frames of the latest ones, oldest first."""
        state = self._reset_state(state, observations.is_first)
        tensors = {key: torch.from_numpy(state[key]) for key in ("frames", "subgoal")}
        return self.stack_frame_tensors(_to_tensor(observations.frames), tensors).numpy()

    @torch.inference_mode()
    def compute_subgoal_logits(self, stacks: np.ndarray, previous_subgoals: np.ndarray) -> np.ndarray:
        return self.networks[META_CLASSIFIER](_to_tensor(stacks), torch.tensor(previous_subgoals)).numpy()

    @torch.inference_mode()
    def compute_subgoal_values(self, stacks: np.ndarray) -> np.ndarray:
        return self._compute_meta_q_values(_to_tensor(stacks)).numpy()

    def _reset_state(self, state: PolicyState, is_first: np.ndarray) -> PolicyState:
        if not is_first.any():
            return state
        reset_state = self.initial_state(len(is_first))
        for key, array in reset_state.items():
            array[~is_first] = state[key][~is_first]
        return reset_state

    def stack_frame_tensors(self, frames: Tensor, state: Tensors) -> Tensor:
        frames = _downsample_frames(frames, self._inputs.size)[:, None]
        if self._inputs.stack == 1:
            return frames.clone()
        is_new = state["subgoal"] == NO_SUBGOAL
        (history,) = _apply_to_rows(
            is_new, _fill_empty_history, (state["frames"], frames), (state["frames"],)
        )
        return torch.cat([history, frames], dim=1)

    def step_tensors(
        self,
        stacks: Tensor,
        state: Tensors,
        met: Tensor | None,
        subgoals: Tensor,
        macro_actions: Tensor,
        sampling: ActionSampling | None = None,
    ) -> tuple[Tensor, Tensors, Tensor, Tensor]:
        """Returns the actions, the next state, the LSTM's initial state and the Q-values."""
        model_spec, is_greedy = self.model_spec, macro_actions == NO_OVERRIDE
        subgoals = self._select_subgoals(stacks, state["subgoal"], met, subgoals)
        controllers = model_spec.get_controller_index(subgoals)

        initial_lstm_states = state["lstm"]
        if model_spec.is_recurrent:
            is_same_controller = controllers == model_spec.get_controller_index(state["subgoal"])
            initial_lstm_states = initial_lstm_states * is_same_controller[:, None]
        heads = subgoals % model_spec.head_count
        if sampling:
            heads = heads.masked_fill(torch.from_numpy(sampling.uses_explorer_head), model_spec.head_count)
        inputs = stacks, heads, state["macro_action"], initial_lstm_states
        q_values, lstm_states = torch.zeros(len(stacks), model_spec.macro_action_count), initial_lstm_states
        for index in range(model_spec.controller_count):
            # An LSTM has to process every frame, even if its macro-action is overridden.
            mask = controllers == index if model_spec.is_recurrent else (controllers == index) & is_greedy
            q_values, lstm_states = _apply_to_rows(
                mask, partial(self._compute_q_values, index), inputs, (q_values, lstm_states)
            )

        scores = q_values + torch.from_numpy(sampling.noise) if sampling else q_values
        counters = state["stall_steps"], state["recovery_count"]
        macro_actions, stall_steps, recovery_counts = _apply_to_rows(
            is_greedy, self._select_macro_actions, (stacks, scores, *counters), (macro_actions, *counters)
        )
        actions, keys = self.expand_macro_actions(state["keys"], macro_actions)
        next_state = {
            "subgoal": subgoals,
            "macro_action": macro_actions,
            "keys": keys,
            "stall_steps": stall_steps,
            "recovery_count": recovery_counts,
            "lstm": lstm_states,
            "frames": stacks[:, 1:],
        }
        return actions, next_state, initial_lstm_states, q_values

    def expand_macro_actions(self, keys: Tensor, macro_actions: Tensor) -> tuple[Tensor, Tensor]:
        """The action of each tick, and the key state after the last."""
        return self._action_table[keys, macro_actions], self._next_key_table[keys, macro_actions]

    def _select_subgoals(
        self, stacks: Tensor, previous_subgoals: Tensor, met: Tensor | None, overrides: Tensor
    ) -> Tensor:
        """Select at every decision, or with `met` only once the previous subgoal is achieved."""
        if self.model_spec.subgoal_count == 1:
            return torch.zeros_like(previous_subgoals)
        mask, subgoals = overrides == NO_OVERRIDE, overrides
        if met is None:
            return _apply_to_rows(mask, self._run_meta_controller, (stacks, previous_subgoals), (subgoals,))[
                0
            ]
        is_achieved = met.gather(1, previous_subgoals.clamp(min=0)[:, None])[:, 0]
        subgoals = torch.where(mask, previous_subgoals, overrides)
        mask = mask & (is_achieved | (previous_subgoals == NO_SUBGOAL))
        if self.repeats_last_subgoal:
            is_repeat = mask & met.all(1)
            subgoals = torch.where(is_repeat, self.model_spec.subgoal_count - 1, subgoals)
            mask = mask & ~is_repeat
        return _apply_to_rows(mask, self._run_meta_controller, (stacks, previous_subgoals, met), (subgoals,))[
            0
        ]

    def _run_meta_controller(
        self, stacks: Tensor, previous_subgoals: Tensor, met: Tensor | None = None
    ) -> tuple[Tensor]:
        if self.model_spec.meta_is_classifier:
            return (self.networks[META_CLASSIFIER](stacks, previous_subgoals).argmax(1),)
        q_values = self._compute_meta_q_values(stacks)
        return ((q_values if met is None else q_values.masked_fill(met, -torch.inf)).argmax(1),)

    def _compute_meta_q_values(self, stacks: Tensor) -> Tensor:
        return self.networks[META_Q_NETWORK](stacks[:, None], None, None)[0][:, 0, 0]

    def _compute_q_values(
        self, controller_index: int, stacks: Tensor, heads: Tensor, previous_actions: Tensor, states: Tensor
    ) -> tuple[Tensor, Tensor]:
        network = self.networks[f"controller{controller_index}"]
        q_values, states, _ = network(stacks[:, None], previous_actions[:, None], states)
        return q_values[torch.arange(len(heads)), 0, heads], states

    def _select_macro_actions(
        self, stacks: Tensor, q_values: Tensor, stall_steps: Tensor, recovery_counts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Greedy, with stall recovery: an unchanged frame would select the same macro-action indefinitely."""
        macro_actions = q_values.argmax(1)
        if not (step_limit := self._inputs.nudge_after):
            return macro_actions, stall_steps, recovery_counts
        is_unchanged = (stacks[:, -1] ^ stacks[:, -2]).amax((1, 2)) == 0
        stall_steps = (stall_steps + 1) * is_unchanged
        # The limit grows, since mining a hard block by hand also leaves the frame unchanged.
        is_stalled = stall_steps > step_limit * (recovery_counts + 1)
        return _apply_to_rows(
            is_stalled,
            _recover_from_stall,
            (q_values, recovery_counts),
            (macro_actions, stall_steps, recovery_counts),
        )


def _apply_to_rows[Outputs: tuple[Tensor, ...]](
    mask: Tensor, function: Callable[..., Outputs], inputs: tuple[Tensor, ...], defaults: Outputs
) -> Outputs:
    """`function(*inputs)` in the rows of `mask`, and `defaults` elsewhere. Only export computes all rows."""
    if torch.compiler.is_exporting():  # a graph cannot branch on data
        merged = [
            torch.where(mask.reshape(-1, *[1] * (default.ndim - 1)), output, default)
            for output, default in zip(function(*inputs), defaults, strict=True)
        ]
    else:
        (rows,) = mask.numpy().nonzero()
        if not len(rows):
            return defaults
        if len(rows) == len(mask):
            return function(*inputs)
        indices = torch.from_numpy(rows)
        outputs = function(*(tensor.index_select(0, indices) for tensor in inputs))
        merged = [
            default.index_copy(0, indices, output) for output, default in zip(outputs, defaults, strict=True)
        ]
    return tuple(merged)  # type: ignore[return-value]


def _recover_from_stall(q_values: Tensor, recovery_counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The n-th recovery of an episode selects the macro-action that ranks n below the best."""
    ranks = (recovery_counts + 1) % q_values.shape[1]
    macro_actions = q_values.argsort(1, descending=True).gather(1, ranks[:, None])[:, 0]
    return macro_actions, torch.zeros_like(recovery_counts), recovery_counts + 1


def _fill_empty_history(history: Tensor, frames: Tensor) -> tuple[Tensor]:
    """At a policy's first decision the history is all zero, unless it was carried over a policy swap."""
    return (torch.where(history.float().sum((1, 2, 3), keepdim=True) == 0, frames, history),)


def _downsample_frames(frames: Tensor, size: int) -> Tensor:
    """The mean of each block of pixels, rounded down."""
    block_height, block_width = frames.shape[1] // size, frames.shape[2] // size
    if block_height == block_width == 1:
        return frames
    # Sums of strided views are several times faster than `avg_pool2d`.
    rows = sum((frames[:, y::block_height] for y in range(1, block_height)), frames[:, ::block_height].int())
    blocks = sum((rows[..., x::block_width] for x in range(1, block_width)), rows[..., ::block_width])
    return blocks.float().div_(block_height * block_width).to(torch.uint8)


def _to_tensor(array: np.ndarray) -> Tensor:
    """An array that is a view of a received message is read-only, which torch does not support."""
    return torch.from_numpy(array if array.flags.writeable else array.copy())
