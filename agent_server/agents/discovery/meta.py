"""The meta-controller: a table from abstract state to subgoal, learned by SARSA on environment rewards."""

from collections import Counter, defaultdict
from dataclasses import astuple, dataclass
from typing import NamedTuple

from agent_server.core.types import Metadata

LEARNING_RATE, GAMMA = 0.1, 0.99

AbstractState = tuple[int, int]  # a bit for each achieved subgoal that is an anomaly, and the cluster


class MetaTransition(NamedTuple):
    """One choice of subgoal."""

    state: AbstractState
    subgoal: int
    reward: float  # of the attempt
    next_state: AbstractState | None  # None if the episode terminated
    visits: tuple[int, ...] = ()  # the anomalies that gave a reward on the way, and the cluster if reached


@dataclass
class MetaTableEntry:
    value: float = 0.0
    visit_count: int = 0
    best_transition: MetaTransition | None = None  # the latest of those with the highest reward


class MetaTable:
    def __init__(self) -> None:
        self.entries: dict[AbstractState, dict[int, MetaTableEntry]] = defaultdict(dict)
        self._start_counts: Counter[AbstractState] = Counter()

    def learn_episode(self, transitions: list[MetaTransition]) -> None:
        """In reverse order, so that a late reward propagates to the start in one pass."""
        if not transitions:
            return
        self._start_counts[transitions[0].state] += 1
        next_value = self._compute_bootstrap_value(transitions[-1])
        for transition in reversed(transitions):
            entry = self.entries[transition.state].setdefault(transition.subgoal, MetaTableEntry())
            entry.visit_count += 1
            td_error = transition.reward + GAMMA * next_value - entry.value
            entry.value += max(LEARNING_RATE, 1 / entry.visit_count) * td_error
            if entry.best_transition is None or transition.reward >= entry.best_transition.reward:
                entry.best_transition = transition
            next_value = entry.value

    def _compute_bootstrap_value(self, last: MetaTransition) -> float:
        """A choice that left the state unchanged must not bootstrap from itself, or it keeps its value."""
        entries = self.entries.get(last.next_state, {}) if last.next_state else {}
        excluded = last.subgoal if last.next_state == last.state else None
        return max((entry.value for subgoal, entry in entries.items() if subgoal != excluded), default=0.0)

    def _get_greedy_entry(self, state: AbstractState | None) -> MetaTableEntry:
        entries = self.entries.get(state, {}) if state else {}
        return max(entries.values(), key=lambda entry: entry.value, default=MetaTableEntry())

    def compute_plan(self) -> tuple[int, ...]:
        """The visits of the greedy rollout from the most frequent start, up to its last reward."""
        state = max(self._start_counts, key=self._start_counts.__getitem__, default=None)
        rollout: list[MetaTransition] = []
        while (transition := self._get_greedy_entry(state).best_transition) and transition not in rollout:
            rollout.append(transition)
            state = transition.next_state
        while rollout and rollout[-1].reward <= 0:
            rollout.pop()
        return tuple(subgoal for transition in rollout for subgoal in transition.visits)

    def state_dict(self) -> Metadata:
        entries = [astuple(entry) for by_subgoal in self.entries.values() for entry in by_subgoal.values()]
        return {"entries": entries, "starts": list(self._start_counts.items())}

    def load_state_dict(self, metadata: Metadata) -> None:
        for value, visit_count, (state, subgoal, reward, next_state, visits) in metadata["entries"]:
            best = MetaTransition(
                tuple(state), subgoal, reward, next_state and tuple(next_state), tuple(visits)
            )
            self.entries[best.state][subgoal] = MetaTableEntry(value, visit_count, best)
        self._start_counts.update({tuple(state): count for state, count in metadata["starts"]})
