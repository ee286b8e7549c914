"""A run's totals, and the results of its recent episodes."""

from dataclasses import dataclass, field
from statistics import fmean

from agent_server.core.episode_result import EpisodeResult
from agent_server.runs.headers import Score
from agent_server.runs.progress import Progress
from env_bridge.ticks import TaskSpec

RECENT_EPISODES = 20


@dataclass
class RunStats:
    """The field names are checkpoint keys."""

    ticks: int = 0
    resets: int = 0
    episodes: int = 0
    joins: int = 0  # bridges admitted so far; each one's seed is derived from this count
    seconds: float = 0.0
    recent: list[EpisodeResult] = field(default_factory=list)  # of the run's own policies, greedy or not
    greedy: list[EpisodeResult] = field(default_factory=list)  # the learner's greedy episodes
    pushed: list[EpisodeResult] = field(default_factory=list)  # shown in the status, and in no score
    progress: Progress = field(default_factory=Progress)
    is_wide: bool = False  # the agent's wide stage has begun

    def has_converged(self, solved_after: int, can_succeed: bool) -> bool:
        return self.progress.has_converged(self.greedy, solved_after, self.ticks, can_succeed)


def compute_score(results: list[EpisodeResult], spec: TaskSpec) -> Score:
    if not results:
        return Score()
    return Score(
        episodes=len(results),
        success_rate=fmean(result.won for result in results) if spec.can_succeed else None,
        mean_return=round(fmean(result.reward for result in results), 4),
    )


def compute_subgoal_rates(results: list[EpisodeResult], spec: TaskSpec) -> dict[str, float | None]:
    return {
        name: fmean(result.met[index] for result in results) if results else None
        for index, name in enumerate(spec.subgoals)
    }
