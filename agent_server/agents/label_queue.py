"""The pending queries and the labels of a human expert."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

from agent_server.agents.expert import Situation
from env_bridge.utils.errors import InputError

LABEL_RADIUS = 2.0  # blocks within which a label answers the other queries of its group

GroupKey = tuple[tuple[bool, ...], tuple[bool, ...]]  # which subgoals are achieved, and which items are held
ChoiceKey = tuple[GroupKey, int]  # a subgoal chosen in that group


@dataclass(frozen=True, eq=False)
class LabelQuery:
    situation: Situation

    @cached_property
    def id(self) -> str:
        """Stable across restarts, so that a label never applies to another query."""
        return hashlib.sha256(repr((self.group, self.situation.position)).encode()).hexdigest()[:16]

    @cached_property
    def group(self) -> GroupKey:
        return tuple(self.situation.met.values()), tuple(map(bool, self.situation.inventory.values()))

    def compute_distance(self, other: LabelQuery) -> float:
        """In blocks; infinite between groups."""
        if self.group != other.group:
            return math.inf
        return math.dist(self.situation.position[:3], other.situation.position[:3])


@dataclass(frozen=True, eq=False)
class Label:
    query: LabelQuery
    subgoal: int
    reused: bool = False  # given in another run
    withdrawn: bool = False

    @property
    def choice(self) -> ChoiceKey:
        return self.query.group, self.subgoal

    @property
    def id(self) -> str:
        """Stable across restarts."""
        return f"{self.query.id}:{self.subgoal}"


class LabelQueue:
    """Each field has one writer and is replaced whole, so no lock is needed."""

    def __init__(self) -> None:
        self.history: tuple[Label, ...] = ()  # every label, oldest first; written by the request handler
        self.doubted: frozenset[ChoiceKey] = frozenset()  # choices never achieved; written by the director
        self._queries: dict[GroupKey, LabelQuery] = {}  # written by the director

    @property
    def labels(self) -> list[Label]:
        return [label for label in self.history if not label.withdrawn]

    def add_query(self, query: LabelQuery) -> None:
        """Each group has at most one pending query, since its label may also answer the others."""
        pending = self._queries.get(query.group)
        if (pending is None or self._is_labeled(pending)) and not self._is_labeled(query):
            self._queries = self._queries | {query.group: query}

    def _is_labeled(self, query: LabelQuery) -> bool:
        return any(query.compute_distance(label.query) <= LABEL_RADIUS for label in self.labels)

    def list_pending_queries(self) -> list[LabelQuery]:
        """The pending queries. Those whose label was withdrawn come first."""
        reopened = [label.query for label in reversed(self.history) if label.withdrawn]
        queries: dict[GroupKey, LabelQuery] = {}
        for query in (*reopened, *self._queries.values()):
            if not self._is_labeled(query):
                queries.setdefault(query.group, query)
        return list(queries.values())

    def build_history_with_label(self, query_id: str, subgoal: str) -> tuple[Label, ...]:
        """The history with this label added, which the caller saves before it assigns `history`."""
        query = next((query for query in self.list_pending_queries() if query.id == query_id), None)
        if query is None:
            raise InputError(f"the query {query_id!r} is not pending")
        met = query.situation.met
        if met.get(subgoal, True):
            unmet = ", ".join(name for name, is_met in met.items() if not is_met)
            raise InputError(f"{subgoal!r} is not one of the unmet subgoals: {unmet}")
        return (*self.history, Label(query, list(met).index(subgoal)))

    def build_history_with_withdrawal(self, query_id: str) -> tuple[Label, ...]:
        """The history with this query's label marked as withdrawn."""
        label = next((label for label in self.labels if label.query.id == query_id), None)
        if label is None:
            raise InputError(f"the query {query_id!r} has no label to withdraw")
        return (*(other for other in self.history if other is not label), replace(label, withdrawn=True))
