"""The episode state of `cairn play`, independent of its window."""

from collections.abc import Callable

from env_bridge.backend import RESET
from env_bridge.task import Task
from env_bridge.ticks import Status
from env_bridge.tools.play.keyboard import Keyboard

OUTCOME_LABELS = {
    Status.SUCCESS: "success",
    Status.FAILURE: "failure",
    Status.TIMEOUT: "time limit reached",
    Status.CUT: "truncated at max_ticks",
    Status.ABORTED: "connection to Minecraft lost",
}


class PlaySession:
    """`log_event` is called with one line for each achieved subgoal and each finished episode."""

    def __init__(self, task: Task, log_event: Callable[[str], None]) -> None:
        self.task = task
        self.keyboard = Keyboard(task.spec)
        self._log_event = log_event
        self.start_episode()

    @property
    def outcome(self) -> str | None:
        return OUTCOME_LABELS.get(Status(self.last_step.status[0]))

    def start_episode(self) -> None:
        self.subgoal_clocks: dict[str, int] = {}
        self.episode_return = 0.0
        self.keyboard.start_episode()
        self._step_task(RESET)

    def advance_tick(self) -> None:
        """Run one tick, unless the episode is done, or is simulated and has had no key press yet."""
        can_pause = self.last_step.is_first[0] and not self.task.backend.realtime
        if not self.outcome and (self.keyboard.has_input or not can_pause):
            self._step_task(self.keyboard.select_action())

    def _step_task(self, action: int) -> None:
        self.last_step = step = self.task.step([action])
        self.episode_return += float(step.reward[0])
        for name, clock in zip(self.task.spec.subgoals, step.met_clock[0].tolist(), strict=True):
            if clock >= 0 and name not in self.subgoal_clocks:
                self.subgoal_clocks[name] = clock
                self._log_event(f"tick {clock}: subgoal {name}")
        if self.outcome:
            self._log_event(f"tick {step.clock[0]}: {self.outcome}, return {self.episode_return:.2f}")
