"""Saves a mission's overhead map and first frame as PNG images."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import MaxNLocator

from env_bridge.backend import RESET
from env_bridge.mission import Mission
from env_bridge.mission.rewards import find_quit_cases
from env_bridge.mission.rooms import RoomWorld
from env_bridge.mission.subgoals import Near, Region
from env_bridge.sim import get_world, overhead_map
from env_bridge.task import open_task

TARGET_STYLE: dict[str, Any] = {"fill": False, "edgecolor": "magenta", "linewidth": 2}
ARROW_LENGTH = 0.07  # as a fraction of the map's longer side


def save_map(mission: Mission, path: Path) -> None:
    """The frame of a room world is already a map."""
    if isinstance(mission, RoomWorld):
        return save_frame(mission, path)
    image, west, east, north, south = overhead_map(mission)
    figure = Figure(figsize=(7, 7), layout="constrained")
    axes = figure.subplots()
    axes.imshow(image, extent=(west, east, south, north), interpolation="nearest")
    axes.set(xlabel="x (east)", ylabel="z (south)", autoscale_on=False)
    axes.set_title(mission.name, parse_math=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(style="plain", useOffset=False)

    tests = [test for subgoal in mission.subgoals for test in subgoal.tests]
    for test in dict.fromkeys(
        [*tests, *(mission_exit.test for mission_exit in find_quit_cases(mission.root))]
    ):
        if isinstance(test, Near):
            axes.add_patch(Circle(test.centre[::2], test.radius, **TARGET_STYLE))
        elif isinstance(test, Region):
            left, top = max(test.low[0], west), max(test.low[2], north)
            right, bottom = min(test.high[0] + 1, east), min(test.high[2] + 1, south)
            axes.add_patch(Rectangle((left, top), right - left, bottom - top, **TARGET_STYLE))
    x, _, z, yaw, _ = get_world(mission).start
    length = ARROW_LENGTH * max(east - west, south - north)
    direction = -length * math.sin(math.radians(yaw)), length * math.cos(math.radians(yaw))
    axes.arrow(
        x, z, *direction, width=length / 8, length_includes_head=True, facecolor="red", edgecolor="white"
    )
    axes.plot(x, z, "o", color="red", markeredgecolor="white")
    return figure.savefig(path, format="png", bbox_inches="tight")


def save_frame(mission: Mission, path: Path) -> None:
    with closing(open_task(mission)) as task:
        frame = task.step([RESET]).frames[0]
        image = task.backend.picture(0, *mission.video_size)
    height, width, _ = image.shape
    figure = Figure(figsize=(4 * width / height + 4, 4.4), layout="constrained")
    game_axes, agent_axes = figure.subplots(1, 2, width_ratios=[width / height, 1])
    game_axes.imshow(image, interpolation="nearest")
    agent_axes.imshow(np.dstack([frame] * 3), interpolation="nearest")
    for axes, title in ((game_axes, "Game view"), (agent_axes, "Agent observation")):
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, format="png")
