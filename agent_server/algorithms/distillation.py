"""Distillation: cross-entropy between the Q-network's softmax and the planner's ranking of the actions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from agent_server.core.context_id import decode_rank
from agent_server.planner.plan import Plan
from agent_server.policies.model_spec import ModelSpec
from agent_server.replay.buffer import ReplayBuffer

MAX_REPEAT_STEPS = 24
PICKUP_STEPS = 2  # decisions from the end of a repeated action to the success that it caused


class PlannerTeacher:
    def __init__(
        self, replay: ReplayBuffer, subgoals: Sequence[int], model_spec: ModelSpec, plans: Mapping[int, Plan]
    ) -> None:
        """`subgoals` are the network's heads. `plans` is by context id, and its owner keeps it current."""
        self._replay, self._subgoals, self._model_spec, self._plans = replay, subgoals, model_spec, plans

    def compute_losses(self, q_values: Tensor, target_probabilities: Tensor) -> Tensor:
        """[batch, time], from Q-values [batch, time, head, action]."""
        logits = q_values[:, :, : len(self._subgoals)] / self._model_spec.settings.critic.q_scale
        return -(target_probabilities.view(logits.shape) * logits.log_softmax(-1)).sum((2, 3))

    def compute_target_probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(row, head, action); all zero for a head that no plan covers."""
        model_spec, replay = self._model_spec, self._replay
        planner_settings = model_spec.settings.critic
        head_count = len(self._subgoals)
        probabilities = np.zeros((len(rows), head_count, model_spec.macro_action_count), np.float32)
        context_ids, poses, subgoals, actions = (
            replay.get_column(name, rows) for name in ("context_id", "pose", "subgoal", "action")
        )
        previous_actions = replay.get_column("previous_action", rows).astype(np.int64)
        is_ineffective = find_ineffective_actions(replay, rows)
        # A head's relabeled rows follow its context with the most successes, which comes last here.
        for context_id, plan in sorted(
            self._plans.items(), key=lambda item: (item[1].success_count, item[0])
        ):
            subgoal = 0 if model_spec.is_flat else decode_rank(context_id)
            head = subgoal - self._subgoals[0]
            if not plan.success_count or not 0 <= head < head_count:
                continue
            # Each row goes to one other head at most, so that the cost does not grow with the subgoals.
            is_relabeled = (
                planner_settings.relabel & (subgoals != subgoal) & (np.arange(len(rows)) % head_count == head)
            )
            selected = np.flatnonzero((context_ids == context_id) | is_relabeled)
            values = plan.compute_q_values(poses[selected], previous_actions[selected])
            refuted = np.flatnonzero(is_ineffective[selected] & (context_ids[selected] == context_id))
            values[refuted, actions[selected[refuted]]] = 0
            ratios = values / np.maximum(values.max(1, keepdims=True), 1e-300)
            # A value that is discounted once more than another is one decision further from the success.
            weights = ratios ** (-1 / math.log(planner_settings.discount) / planner_settings.temperature)
            probabilities[selected, head] = weights / np.maximum(weights.sum(1, keepdims=True), 1)
        return probabilities


def find_ineffective_actions(replay: ReplayBuffer, rows: np.ndarray) -> np.ndarray:
    """Whether each row's action was repeated to its end with no displacement and no success.

    The planner's graph is too coarse to tell a door's edge from its opening, or a soft block from a hard one.
    """
    paths, counts = replay.trace_forward(rows, MAX_REPEAT_STEPS)
    earlier_rows, later_rows = paths[:, :-1], paths[:, 1:]
    has_moved = (replay.get_column("pose", later_rows) != replay.get_column("pose", rows)[:, None]).any(-1)
    has_ended = (np.arange(MAX_REPEAT_STEPS) < counts[:, None]) & (
        (replay.get_column("action", later_rows) != replay.get_column("action", rows)[:, None])
        | replay.get_column("terminated", earlier_rows)
        | replay.get_column("truncated", earlier_rows)
        | replay.get_column("is_final", later_rows)
    )
    is_stationary = (has_ended & ~np.logical_or.accumulate(has_moved, axis=1)).any(1)
    steps_to_success = replay.get_column("steps_to_success", rows)
    return is_stationary & ((steps_to_success < 0) | (steps_to_success > has_ended.argmax(1) + PICKUP_STEPS))
