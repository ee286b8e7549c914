"""A policy's score: greedy episodes, on seeds that training never uses."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean
from typing import Any

from agent_server.core.episode_result import EpisodeResult
from agent_server.core.policy import Policy
from agent_server.core.seeds import derive_evaluation_seed
from agent_server.evaluation.episodes import EpisodeQuota, play_episodes
from agent_server.evaluation.video import check_video_path, record_video
from agent_server.runs.policy import check_compatibility, load_policy
from agent_server.runs.stats import compute_score, compute_subgoal_rates
from env_bridge.bridge.loop import list_client_addresses, resolve_backend
from env_bridge.mission import load_mission
from env_bridge.task import Task, build_task_spec, open_task
from env_bridge.ticks import StepBatch, TaskSpec
from env_bridge.utils.command import OperationalError
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

MAX_ENV_COUNT = 20


def evaluate(
    policy: str | Path,
    *,
    mission: str | Path | None = None,
    backend: str | None = None,
    minecraft: tuple[str, ...] = (),
    episodes: int = 100,
    seed: int = 0,
    video: Path | None = None,
    agent: str | None = None,
) -> dict[str, Any]:
    """Play a policy file, or a run directory's best, by default on its training mission and backend."""
    if episodes < 1 or seed < 0:
        raise InputError("--episodes must be at least 1, and --seed at least 0")
    if video:
        check_video_path(video)
    loaded = load_policy(policy, agent)
    run_spec = loaded.header.subject
    loaded_mission = run_spec.load_mission() if mission is None else load_mission(mission)
    backend = resolve_backend(backend, minecraft, run_spec.backend)
    spec = build_task_spec(loaded_mission, backend)
    check_compatibility(run_spec.spec, spec)
    env_count = 1 if backend == "malmo" else min(episodes, MAX_ENV_COUNT)
    with ExitStack() as stack:
        tasks = [
            stack.enter_context(
                closing(
                    open_task(
                        loaded_mission, backend, env_count, derive_evaluation_seed(seed, index), address
                    )
                )
            )
            for index, address in enumerate(list_client_addresses(backend, minecraft))
        ]
        results, task = _play_on_pool(tasks, loaded.policy, episodes)
        report = _build_report(results, spec) | {"backend": backend, "version": loaded.header.version.number}
        if video:
            if env_count > 1:
                task = stack.enter_context(closing(open_task(loaded_mission, backend)))
            has_success = any(result.won for result in results)
            report |= {
                "video": str(video),
                "video_won": record_video(task, loaded.policy, video, seed, has_success),
            }
    return report


class _EvaluationInterruptedError(Exception):
    pass


def _play_on_pool(tasks: list[Task], policy: Policy, episode_count: int) -> tuple[list[EpisodeResult], Task]:
    """The results, and a task that has not failed. A failed task's episodes go to the others."""
    quota, results = EpisodeQuota(episode_count), []
    stop = threading.Event()

    def check_stop(_: StepBatch) -> None:
        if stop.is_set():
            raise _EvaluationInterruptedError

    def play_task(task: Task) -> Exception | None:
        try:
            for result in play_episodes(task, policy, quota, check_stop):
                results.append(result)
                if task.backend.realtime:
                    log.info(
                        "Episode %d of %d: %d ticks, return %.2f.",
                        len(results),
                        episode_count,
                        result.ticks,
                        result.reward,
                    )
        except (InputError, OperationalError) as error:
            return error
        return None

    working_tasks = tasks
    with ThreadPoolExecutor(len(tasks)) as executor:
        try:
            while len(results) < episode_count:
                errors = dict(zip(working_tasks, executor.map(play_task, working_tasks), strict=True))
                working_tasks = [task for task, error in errors.items() if error is None]
                for error in filter(None, errors.values()):
                    if not working_tasks:
                        raise error
                    log.warning("Going on without one client: %s", error)
        except KeyboardInterrupt:
            stop.set()
            for task in tasks:
                task.close()  # interrupts a step that waits for Minecraft
            raise
    return results, working_tasks[0]


def _build_report(results: list[EpisodeResult], spec: TaskSpec) -> dict[str, Any]:
    successes, score = [result for result in results if result.won], compute_score(results, spec)
    complete_count = sum(all(result.met) for result in successes)
    return {
        "mission": spec.mission,
        "episodes": score.episodes,
        "success_rate": score.success_rate,
        "all_subgoals_rate": complete_count / len(results) if spec.can_succeed else None,
        "mean_ticks": fmean(result.ticks for result in results),
        "mean_win_ticks": fmean(result.ticks for result in successes) if successes else None,
        "mean_return": score.mean_return,
        "subgoals": compute_subgoal_rates(results, spec),
    }
