"""The actor's interface to planning: records transitions, schedules plans and selects macro-actions."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import reduce
from typing import NamedTuple

import numpy as np

from agent_server.core.context_id import get_sort_key
from agent_server.core.state_dict import add_key_prefix, extract_key_prefix
from agent_server.core.types import Arrays
from agent_server.planner.graph_builder import build_graph, fill_gaps
from agent_server.planner.motion import STORED_STATS_KEYS, MotionModel, MotionStats
from agent_server.planner.plan import Plan, build_plan
from agent_server.planner.rewards import compute_rewards
from agent_server.planner.sparse_grid import BlockMap
from agent_server.planner.transition_log import (
    CREDIT_WINDOW,
    LogSnapshot,
    TransitionLog,
    find_wall_contacts,
)
from agent_server.policies.model_spec import ModelSpec

NO_PLANNED_ACTION = -1
NO_TRANSITION = -1

MIN_MEASUREMENTS = 4  # of each pair of consecutive macro-actions
MEASUREMENT_PROBABILITY = 0.15  # of selecting a macro-action for having fewer
BLOCKS_PER_INTERVAL = 100  # the replanning interval grows with the graph, as the cost of a plan does
IDS_PER_LOG = 2**40


class PlannerSnapshot(NamedTuple):
    """A planner's experience at one time. Any thread may read it."""

    motion_stats: MotionStats
    logs: dict[int, LogSnapshot]

    def state_dict(self) -> Arrays:
        arrays = add_key_prefix("motion", dict(zip(STORED_STATS_KEYS, self.motion_stats, strict=True)))
        for context_id, log in self.logs.items():
            arrays |= add_key_prefix(f"log.{context_id}", log.state_dict())
        return arrays


class Planner:
    """Keeps a log and a plan per context id, since doors open and blocks break between contexts.

    Array parameters have a row per environment. With `realtime`, no method waits for a plan.
    """

    def __init__(self, model_spec: ModelSpec, rng: np.random.Generator) -> None:
        spec, settings = model_spec.spec, model_spec.settings
        self._rng, self._action_repeat = rng, model_spec.action_repeat
        self._bonus_weight = settings.explore.novelty
        self._resolution = 4 if spec.view == "first-person" and "move" in spec.latching else 1
        self.motion = MotionModel(spec, model_spec.macro_actions, settings.critic.discount)
        self.action_mask = self.motion.action_mask
        self._logs: dict[int, TransitionLog] = defaultdict(
            lambda: TransitionLog(self._action_repeat, first_id=len(self._logs) * IDS_PER_LOG)
        )
        self._plans: dict[int, Plan] = {}
        self._executor = ThreadPoolExecutor(1, "planner")
        self._pending_plans: dict[int, Future[Plan]] = {}
        self._distillation_plans: dict[int, Future[Plan]] = {}  # not yet taken
        self._compile_kernels()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def create_history(self, env_count: int) -> np.ndarray:
        """Per environment, the ids of the transitions that a success would credit, newest first."""
        return np.full((env_count, CREDIT_WINDOW), NO_TRANSITION)

    def record_decisions(
        self,
        context_ids: np.ndarray,
        history: np.ndarray,
        previous_macro_actions: np.ndarray,
        macro_actions: np.ndarray,
        paths: np.ndarray,
        is_complete: np.ndarray,
    ) -> np.ndarray:
        """Log one decision per row, and return the new `history`.

        `paths` has the pose at the start and after each tick. Motion is measured only where `is_complete`,
        which means that the decision took exactly `action_repeat` ticks.
        """
        paths = np.array(paths[..., :4], np.float32, order="C")
        complete_paths = paths[is_complete]
        is_unobstructed = ~find_wall_contacts(complete_paths)[1] & (self._resolution > 1)
        self.motion.add_measurements(
            previous_macro_actions[is_complete], macro_actions[is_complete], complete_paths, is_unobstructed
        )
        next_history = np.empty_like(history)
        next_history[:, 1:] = history[:, :-1]
        for context_id, rows in _group_rows(context_ids):
            log = self._logs[context_id]
            next_history[rows, 0] = log.add(previous_macro_actions[rows], macro_actions[rows], paths[rows])
            log.assign_credit(history[rows, -1:], succeeded=np.zeros(len(rows), bool))  # leaves the window
        return next_history

    def conclude_attempts(
        self,
        context_ids: np.ndarray,
        history: np.ndarray,
        succeeded: np.ndarray,
        failed: np.ndarray,
        realtime: bool,
    ) -> None:
        """For rows whose last decision succeeded or terminated. The caller then clears their `history`."""
        for context_id, rows in _group_rows(context_ids):
            self._logs[context_id].assign_credit(history[rows], succeeded[rows])
            self._logs[context_id].mark_failures(history[rows[failed[rows]]])
            if succeeded[rows].any():
                self._distillation_plans[context_id] = self._submit_plan(context_id)
                self._collect_plans(wait=not realtime)

    def select_actions(
        self, context_ids: np.ndarray, poses: np.ndarray, previous_macro_actions: np.ndarray, realtime: bool
    ) -> np.ndarray:
        """A macro-action per row, or NO_PLANNED_ACTION where no plan has a value for the pose."""
        macro_actions = self._select_unmeasured_actions(previous_macro_actions)
        planned_rows = np.flatnonzero(macro_actions == NO_PLANNED_ACTION)
        self._collect_plans(wait=not realtime)
        for context_id, indices in _group_rows(context_ids[planned_rows]):
            rows = planned_rows[indices]
            inputs = context_id, poses[rows], previous_macro_actions[rows]
            macro_actions[rows] = self._select_planned_actions(*inputs)
            if self._is_plan_due(context_id, covers_poses=NO_PLANNED_ACTION not in macro_actions[rows]):
                self._submit_plan(context_id)
                if not realtime:
                    self._collect_plans(wait=True)
                    macro_actions[rows] = self._select_planned_actions(*inputs)
        return macro_actions

    def take_updated_plans(self) -> dict[int, Plan]:
        """The plans for distillation that are new since the last call, by context id.

        Each was made right after a success, before renewed exploration bonuses could distort it.
        """
        finished_ids = [context_id for context_id, plan in self._distillation_plans.items() if plan.done()]
        return {context_id: self._distillation_plans.pop(context_id).result() for context_id in finished_ids}

    def take_snapshot(self) -> PlannerSnapshot:
        logs = {context_id: log.take_snapshot() for context_id, log in self._logs.items()}
        return PlannerSnapshot(self.motion.stats.copy(), logs)

    def can_load(self, arrays: Arrays) -> bool:
        """Whether `arrays` hold a planner with as many macro-actions."""
        return len(arrays.get(f"motion.{STORED_STATS_KEYS[0]}", ())) == len(self.action_mask)

    def load_state_dict(self, arrays: Arrays) -> None:
        """Restore a new planner from `PlannerSnapshot.state_dict`."""
        self.motion.stats = MotionStats(*(arrays[f"motion.{key}"] for key in STORED_STATS_KEYS)).copy()
        context_ids = sorted({int(key.partition(".")[0]) for key in extract_key_prefix("log", arrays)})
        for context_id in context_ids:
            self._logs[context_id].load_state_dict(extract_key_prefix(f"log.{context_id}", arrays))
        for context_id in context_ids:
            if self._logs[context_id].success_count:
                self._distillation_plans[context_id] = self._submit_plan(context_id)
        self._collect_plans(wait=True)

    def _select_unmeasured_actions(self, previous_macro_actions: np.ndarray) -> np.ndarray:
        """A least measured macro-action: always while one has no measurement, later only at times."""
        counts = self.motion.count_measurements(previous_macro_actions)
        min_counts = counts.min(1)
        if (min_counts >= MIN_MEASUREMENTS).all():
            return np.full(len(counts), NO_PLANNED_ACTION)
        is_sampled = self._rng.random(len(counts)) < MEASUREMENT_PROBABILITY
        mask = (min_counts == 0) | ((min_counts < MIN_MEASUREMENTS) & is_sampled)
        tie_breakers = self._rng.random(counts.shape)
        return np.where(mask, (counts + tie_breakers).argmin(1), NO_PLANNED_ACTION)

    def _select_planned_actions(
        self, context_id: int, poses: np.ndarray, previous_macro_actions: np.ndarray
    ) -> np.ndarray:
        if context_id not in self._plans:
            return np.full(len(poses), NO_PLANNED_ACTION)
        q_values = self._plans[context_id].compute_q_values(poses, previous_macro_actions)
        return np.where(q_values.any(1), q_values.argmax(1), NO_PLANNED_ACTION)

    def _is_plan_due(self, context_id: int, covers_poses: bool) -> bool:
        log = self._logs[context_id]
        interval = 1 if not covers_poses else 3 if log.success_count < 2 else 8  # transitions
        interval *= 1 + len(log.floors.keys) // BLOCKS_PER_INTERVAL
        return log.added_since_plan >= interval and context_id not in self._pending_plans

    def _submit_plan(self, context_id: int) -> Future[Plan]:
        self._logs[context_id].added_since_plan = 0
        if context_id in self._pending_plans:  # in real time, successes may come faster than plans
            self._pending_plans[context_id].cancel()
        self._pending_plans[context_id] = self._executor.submit(
            self._compute_plan, self.take_snapshot(), context_id
        )
        return self._pending_plans[context_id]

    def _collect_plans(self, wait: bool) -> None:
        for context_id, future in list(self._pending_plans.items()):
            if wait or future.done():
                self._plans[context_id] = self._pending_plans.pop(context_id).result()

    def _compute_plan(self, snapshot: PlannerSnapshot, context_id: int) -> Plan:
        """Runs on the executor's thread. Its loops are compiled or in NumPy, and release the GIL."""
        logs, log = snapshot.logs, snapshot.logs[context_id]
        motion = self.motion.build_table(snapshot.motion_stats)
        # The floor of earlier contexts is assumed to be there still.
        context_ids = sorted(logs, key=get_sort_key)
        earlier_ids = context_ids[: context_ids.index(context_id) + 1]
        floors = reduce(BlockMap.overwrite_blocks, (logs[earlier_id].floors for earlier_id in earlier_ids))
        if log.success_count:
            floors = fill_gaps(
                floors, reduce(BlockMap.overwrite_blocks, (other.walls for other in logs.values()))
            )
        failure_positions = np.concatenate([other.get_failure_positions() for other in logs.values()])
        graph = build_graph(log.columns, floors, failure_positions, motion, self._resolution)
        rewards = compute_rewards(graph, motion, log.columns, log.success_count, self._bonus_weight)
        return build_plan(graph, motion, rewards, log.success_count)

    def _compile_kernels(self) -> None:
        """Plan for one synthetic success, so that no real-time episode waits for the compiler."""
        log, macro_actions = TransitionLog(self._action_repeat), np.zeros(1, np.int64)
        paths = np.full((1, self._action_repeat + 1, 4), 0.5, np.float32)
        log.assign_credit(log.add(macro_actions, macro_actions, paths)[:, None], np.ones(1, bool))
        self.motion.add_measurements(macro_actions[:0], macro_actions[:0], paths[:0], np.zeros(0, bool))
        plan = self._compute_plan(PlannerSnapshot(self.motion.stats, {0: log.take_snapshot()}), 0)
        plan.compute_q_values(paths[:, 0], macro_actions)


def _group_rows(context_ids: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for context_id in sorted(set(context_ids.tolist())):
        yield context_id, np.flatnonzero(context_ids == context_id)
