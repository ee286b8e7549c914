"""One tick of a `NetworkPolicy` as a traceable module, with the policy state packed into one carry."""

import math

import torch
from torch import Tensor, nn

from agent_server.core.policy import NO_SUBGOAL
from agent_server.policies.network_policy import NO_OVERRIDE, NetworkPolicy

# The documented order of the carry: these scalars, the LSTM's state, and the earlier frames.
COUNTER_KEYS = ("subgoal", "macro_action", "tick", "keys", "stall_steps", "recovery_count")
ARRAY_KEYS = ("lstm", "frames")


class PolicyGraph(nn.Module):
    """The carry is a float vector. It stores the subgoal plus one, so that its initial value is all zeros."""

    def __init__(self, policy: NetworkPolicy) -> None:
        super().__init__()
        self.networks, self._policy = policy.networks, policy
        initial_state = policy.initial_state(1)
        self._shapes = dict.fromkeys(COUNTER_KEYS, (1,)) | {
            key: initial_state[key].shape for key in ARRAY_KEYS
        }
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]

    def build_example_inputs(self) -> dict[str, Tensor]:
        spec = self._policy.spec
        inputs = {
            "frame": torch.zeros(*spec.observation.shape, 1, dtype=torch.uint8),
            "carry": torch.zeros(sum(self._sizes)),
        }
        if self._policy.reads_met:
            inputs["met"] = torch.zeros(len(spec.subgoals), dtype=torch.bool)
        return inputs

    def forward(self, frame: Tensor, carry: Tensor, met: Tensor | None = None) -> tuple[Tensor, Tensor]:
        policy, state = self._policy, self._unpack_carry(carry)
        tick, keys, no_override = state["tick"], state["keys"], torch.tensor([NO_OVERRIDE])
        stacks = policy.stack_frame_tensors(frame[None, ..., 0], state)
        met = None if met is None else met[None]
        stepped_state = policy.step_tensors(stacks, state, met, no_override, no_override)[1]

        # The step takes effect on a decision's first tick, and its key state after the last.
        next_state = {
            key: torch.where(tick == 0, value, state[key])
            for key, value in stepped_state.items()
            if value.numel()
        }
        actions, next_keys = policy.expand_macro_actions(keys, next_state["macro_action"])
        next_state["tick"] = (tick + 1) % policy.action_repeat
        next_state["keys"] = torch.where(next_state["tick"] == 0, next_keys, keys)
        return actions[0][tick][0], self._pack_carry(next_state)

    def _unpack_carry(self, carry: Tensor) -> dict[str, Tensor]:
        state = {
            key: part.reshape(shape) if len(part) else torch.zeros(shape)
            for (key, shape), part in zip(self._shapes.items(), carry.split(self._sizes), strict=True)
        }
        state |= {key: state[key].long() for key in COUNTER_KEYS}
        return state | {"subgoal": state["subgoal"] + NO_SUBGOAL, "frames": state["frames"].to(torch.uint8)}

    def _pack_carry(self, state: dict[str, Tensor]) -> Tensor:
        state = state | {"subgoal": state["subgoal"] - NO_SUBGOAL}
        return torch.cat([state[key].flatten().float() for key in self._shapes if key in state])
