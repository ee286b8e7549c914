"""`cairn play`."""

from contextlib import closing
from typing import Literal


def run(
    mission: str,
    /,
    backend: Literal["sim", "grid", "malmo"] | None = None,
    minecraft: str | None = None,
    seed: int = 0,
) -> None:
    """Play a mission with the keyboard, and show the agent's observation and the achieved subgoals.

    Args:
        mission: A built-in name, or the path of an XML file.
        backend: The simulator, the gridworld, or Minecraft.
        minecraft: The HOST:PORT of a Minecraft client, which implies --backend malmo.
        seed: Seeds the start position, command latency and item scatter.
    """
    from env_bridge.mission import load_mission
    from env_bridge.task import open_task
    from env_bridge.tools.play.session import PlaySession
    from env_bridge.tools.play.window import PlayWindow

    loaded_mission = load_mission(mission)
    with (
        closing(PlayWindow()) as window,
        closing(open_task(loaded_mission, backend, 1, seed, minecraft)) as task,
    ):
        window.run_session(PlaySession(task, log_event=print))
