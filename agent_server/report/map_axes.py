"""Plot panels over a mission's map, in world x and z coordinates."""

import logging

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes

from agent_server.report.figure import WIDTH, create_panels
from agent_server.runs.headers import RunSpec
from env_bridge.sim import Map, overhead_map
from env_bridge.utils.errors import InputError

log = logging.getLogger(__name__)

MARGIN = 0.6  # inches, for a panel's title and scale
MAP_ALPHA = 0.45  # so that what is drawn on the map stands out


def render_mission_map(run_spec: RunSpec) -> Map | None:
    """None for a mission that only Minecraft can build."""
    try:
        return overhead_map(run_spec.mission.to_mission())
    except InputError:
        log.info("The simulator cannot build %s, so its paths have no map.", run_spec.spec.mission)
        return None


def create_map_panels(
    mission_map: Map | None, panel_count: int, columns: int = 4
) -> tuple[matplotlib.figure.Figure, list[Axes]]:
    """North is up. Without a map, `autoscale_view` fits a panel to what has been drawn in it."""
    aspect_ratio = (
        (mission_map.south - mission_map.north) / (mission_map.east - mission_map.west) if mission_map else 1
    )
    height = np.clip(aspect_ratio, 0.4, 1.8) * (WIDTH / columns - MARGIN / 2) + MARGIN
    drawing, all_axes = create_panels(panel_count, height, columns)
    for axes in all_axes:
        if mission_map:
            bounds = mission_map.west, mission_map.east, mission_map.south, mission_map.north
            axes.imshow(mission_map.picture, extent=bounds, alpha=MAP_ALPHA)
            axes.axis(bounds)
        else:
            axes.set_aspect("equal", adjustable="datalim")
            axes.invert_yaxis()
        axes.locator_params(nbins=5, integer=True)
        axes.tick_params(labelsize=7, length=2)
    return drawing, all_axes
