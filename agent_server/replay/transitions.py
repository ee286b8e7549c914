"""The blocks of columns that an actor writes to replay."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Transitions:
    """One row per completed decision. Episodes may interleave; the rows of each are in order.

    A segment is a run of decisions that share one return: up to the next `terminated` or `truncated`
    row, or to the episode's end. Replay casts each column to its dtype, and fills `None` with zeros.
    """

    episode_id: np.ndarray  # distinct for all episodes since the buffer was created or restored
    frame: np.ndarray  # (n, channels, size, size), observed before the decision
    action: np.ndarray  # the macro-action's index; for the meta-controller, the subgoal
    reward: np.ndarray
    terminated: np.ndarray  # ends the segment, and the target does not bootstrap
    truncated: np.ndarray | None = None  # ends the segment, and the target bootstraps from the next row
    is_success: np.ndarray | None = None  # achieved its subgoal, or gave a flat agent a positive reward
    bonus: np.ndarray | None = None  # for novelty
    log_probability: np.ndarray | None = None  # of the action, under the policy that sampled it
    subgoal: np.ndarray | None = None
    previous_action: np.ndarray | None = None
    pose: np.ndarray | None = None  # (n, 5)
    recurrent_state: np.ndarray | None = None  # (n, stored_state_size), before the decision
    context_id: np.ndarray | None = None
    action_mask: np.ndarray | None = None  # a bit for each action that was not available
    needs_inspection: np.ndarray | None = None  # not sampled before its episode's `EpisodeEnds` row


@dataclass(frozen=True, kw_only=True)
class EpisodeEnds:
    """One row per episode: its final observation and the verdict of its inspection.

    Unless its last transition is `terminated`, the episode is truncated at this observation.
    """

    episode_id: np.ndarray
    frame: np.ndarray
    subgoal: np.ndarray | None = None
    previous_action: np.ndarray | None = None
    pose: np.ndarray | None = None
    action_mask: np.ndarray | None = None
    rejected_step_count: np.ndarray | None = None  # the episode's last steps, never sampled; whole segments
