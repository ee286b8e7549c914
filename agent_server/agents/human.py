"""hg-DAgger with a human expert, whose labels may arrive late or never."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from agent_server.agents.directors import Attempt, ClassifierDirector, Snapshot, add_labels, count_leading
from agent_server.agents.expert import Situation
from agent_server.agents.label_queue import LABEL_RADIUS, ChoiceKey, GroupKey, Label, LabelQuery, LabelQueue
from agent_server.algorithms.experience import Experience, Labels, LabelUpdate
from agent_server.core.policy import Observations
from agent_server.core.types import Arrays, Metadata
from agent_server.policies.model_spec import ModelSpec
from agent_server.policies.network_policy import NetworkPolicy

MIN_CONFIDENCE = 0.9  # the meta-controller's probability for the subgoal, below which a failure is queried
GUESS_TICKS = 200  # for the first guess at a subgoal, and as many more for each later one
DOUBT_SHARE, DOUBT_EPISODES = 0.1, 5  # of the run's ticks, but no fewer than this many whole episodes


class QueryContext(NamedTuple):
    """The state at the start of an attempt."""

    query: LabelQuery
    is_confident: bool  # the meta-controller gave the pursued subgoal at least MIN_CONFIDENCE


class HumanDirector(ClassifierDirector):
    """Pursues the nearest label's subgoal, or that of a passed episode, or else a guess with a tick limit.

    It reads the subgoal tests, and ignores the order in which the mission lists the subgoals.
    """

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        super().__init__(model_spec, rng)
        self.label_queue = LabelQueue()
        self._confirmed_subgoals: dict[GroupKey, int] = {}  # by a passed episode
        self._achieved_counts: Counter[ChoiceKey] = Counter()  # how often it was the next subgoal achieved
        self._attempt_counts: Counter[ChoiceKey] = Counter()
        self._tick_counts: Counter[ChoiceKey] = Counter()
        self._sent_ids: set[str] | None = set()  # of the labels sent to the learner; None if unknown
        # These two belong with the learner's state: a checkpoint may precede the job that applies an update.
        self._applied_ids: set[str] | None = set()
        self._must_forget = False

    def begin_attempt(self, attempt: Attempt, scores: np.ndarray) -> bool:
        query = LabelQuery(attempt.situation)
        attempt.chosen_subgoal = int(scores.argmax())
        self.counts["choices"] += 1
        attempt.label = self._find_confirmed_subgoal(query)
        if attempt.label is None:
            attempt.subgoal, attempt.max_ticks = self._guess_subgoal(query)
            attempt.needs_inspection = attempt.stops_at_other_subgoal = True
        else:
            attempt.subgoal = attempt.label
        probability = np.exp(scores[attempt.subgoal] - np.logaddexp.reduce(scores))
        attempt.director_data = QueryContext(query, bool(probability >= MIN_CONFIDENCE))
        return True

    def _list_trusted_labels(self) -> list[Label]:
        return [label for label in self.label_queue.labels if label.choice not in self.label_queue.doubted]

    def _list_group_labels(self, query: LabelQuery) -> list[Label]:
        """The trusted labels in the group of `query`, nearest first."""
        labels = (label for label in self._list_trusted_labels() if label.query.group == query.group)
        return sorted(labels, key=lambda label: query.compute_distance(label.query))

    def _find_confirmed_subgoal(self, query: LabelQuery) -> int | None:
        if not (labels := self._list_group_labels(query)):
            return self._confirmed_subgoals.get(query.group)
        nearest = labels[0]
        is_unanimous = all(label.subgoal == nearest.subgoal for label in labels)
        is_near = query.compute_distance(nearest.query) <= LABEL_RADIUS
        return nearest.subgoal if is_unanimous or is_near else None

    def _guess_subgoal(self, query: LabelQuery) -> tuple[int, float]:
        """A subgoal and its tick limit: the nearest label's, else the most achieved, else the least tried."""
        if labels := self._list_group_labels(query):
            return labels[0].subgoal, np.inf
        group = query.group
        unmet = self._rng.permutation(np.flatnonzero(np.logical_not(group[0]))).tolist()
        choice = min(
            ((group, subgoal) for subgoal in unmet),
            key=lambda choice: (-self._achieved_counts[choice], self._tick_counts[choice]),
        )
        max_ticks = (
            np.inf if self._achieved_counts[choice] else GUESS_TICKS * (1 + self._attempt_counts[choice])
        )
        return choice[1], max_ticks

    def inspect_episode(
        self, attempts: list[Attempt], final_stack: np.ndarray, passed: bool, experience: Experience
    ) -> int:
        self.counts["expert_inspections"] += 1
        is_valid = []
        for attempt in attempts:
            query, is_confident = attempt.director_data
            self._count_attempt(query.group, attempt)
            if passed and attempt.achieved and not self._list_group_labels(query):
                self._confirmed_subgoals.setdefault(query.group, attempt.subgoal)
            # Looked up again, since a label may have been given or withdrawn during the episode.
            is_valid.append(self._find_confirmed_subgoal(query) == attempt.subgoal)
            if not passed and not (is_valid[-1] and is_confident):
                self.label_queue.add_query(query)
        valid_attempts = attempts[: count_leading(is_valid)]
        add_labels(experience, valid_attempts, [attempt.subgoal for attempt in valid_attempts])
        return len(valid_attempts)

    def _count_attempt(self, group: GroupKey, attempt: Attempt) -> None:
        choice = group, attempt.subgoal
        self._achieved_counts[choice] += attempt.achieved
        self._attempt_counts[choice] += 1
        self._tick_counts[choice] += attempt.tick_count
        was_stopped = attempt.stops_at_other_subgoal and not (attempt.achieved or attempt.terminated)
        if was_stopped and len(other_subgoals := np.flatnonzero(np.greater(attempt.final_met, group[0]))):
            self._achieved_counts[group, int(other_subgoals[0])] += 1
        self._update_doubted_choices()

    def _update_doubted_choices(self) -> None:
        settings, spec = self._model_spec.settings, self._model_spec.spec
        tick_limit = max(DOUBT_SHARE * settings.ticks, DOUBT_EPISODES * spec.max_ticks)
        self.label_queue.doubted = frozenset(
            choice
            for choice, tick_count in self._tick_counts.items()
            if tick_count > tick_limit and not self._achieved_counts[choice]
        )

    def take_label_update(self, policy: NetworkPolicy) -> LabelUpdate | None:
        history, trusted_labels = self.label_queue.history, self._list_trusted_labels()
        trusted_ids = {label.id for label in trusted_labels}
        if self._sent_ids is None:
            sent_count = self.counts["expert_labels"] + self.counts["reused_labels"]
            self._sent_ids = self._applied_ids = trusted_ids & {label.id for label in history[:sent_count]}
        withdrawn_count = sum(label.withdrawn for label in history)
        contradictions = [
            label
            for label in trusted_labels
            if self._confirmed_subgoals.pop(label.query.group, label.subgoal) != label.subgoal
        ]
        # `undone_labels` is in the checkpoint, so it also detects a withdrawal just before a crash.
        forget = self._must_forget = bool(
            self._must_forget
            or contradictions
            or self._sent_ids - trusted_ids
            or withdrawn_count > self.counts.get("undone_labels", 0)
        )
        reused_count = sum(label.reused for label in history)
        self.counts |= {
            "expert_labels": len(history) - reused_count,
            "reused_labels": reused_count,
            "undone_labels": withdrawn_count,
        }
        new_labels = [label for label in trusted_labels if forget or label.id not in self._sent_ids]
        self._sent_ids = trusted_ids
        if new_labels:
            return LabelUpdate(forget, _build_examples(new_labels, policy))
        return LabelUpdate(forget=True) if forget else None

    def mark_label_update_applied(self) -> None:
        self._applied_ids, self._must_forget = self._sent_ids, False

    def take_snapshot(self) -> Snapshot:
        situations = [query.situation for query in self.label_queue.list_pending_queries()]
        statistics = {
            "proven": list(self._confirmed_subgoals.items()),
            "reached": list(self._achieved_counts.items()),
            "tries": list(self._attempt_counts.items()),
            "ticks": list(self._tick_counts.items()),
        }

        def build_state_dict() -> tuple[Metadata, Arrays]:
            metadata = {
                **statistics,
                "applied": None if self._applied_ids is None else sorted(self._applied_ids),
                "must_forget": self._must_forget,
                "questions": [
                    (list(situation.met.values()), list(situation.inventory.values()), situation.position)
                    for situation in situations
                ],
            }
            observation = self._model_spec.spec.observation
            frames = np.array([situation.frame for situation in situations], observation.dtype)
            return metadata, {"frames": frames.reshape(-1, *observation.shape)}

        return build_state_dict

    def load_state_dict(self, metadata: Metadata, arrays: Arrays) -> None:
        if not metadata:
            if "reused_labels" in self.counts:  # only this director writes it, so replay holds its labels
                self._sent_ids = self._applied_ids = None
            return
        self._confirmed_subgoals = {_parse_group(group): subgoal for group, subgoal in metadata["proven"]}
        self._achieved_counts, self._attempt_counts, self._tick_counts = (
            Counter({(_parse_group(group), subgoal): count for (group, subgoal), count in metadata[key]})
            for key in ("reached", "tries", "ticks")
        )
        self._update_doubted_choices()
        self._sent_ids = self._applied_ids = None if metadata["applied"] is None else set(metadata["applied"])
        self._must_forget = metadata["must_forget"]
        spec = self._model_spec.spec
        for frame, (met, counts, position) in zip(arrays["frames"], metadata["questions"], strict=True):
            met_by_name = dict(zip(spec.subgoals, met, strict=True))
            inventory = dict(zip(spec.items, counts, strict=True))
            situation = Situation(frame.copy(), met_by_name, inventory, tuple(position))
            self.label_queue.add_query(LabelQuery(situation))


def _parse_group(stored_group: list[list[bool]]) -> GroupKey:
    met, held = stored_group
    return tuple(met), tuple(held)


def _build_examples(labels: list[Label], policy: NetworkPolicy) -> Labels:
    """A label stores one frame at the task's size, so that it suits a network of any input size."""
    frames = np.stack([label.query.situation.frame for label in labels])
    observations = Observations(frames, is_first=np.ones(len(labels), bool))
    stacks = policy.stack_frames(observations, policy.initial_state(len(labels)))
    return Labels(stacks, np.array([label.subgoal for label in labels]))
