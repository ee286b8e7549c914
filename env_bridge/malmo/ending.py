"""Completes an episode's last report from Malmo's quit code, since the last tick has no observation."""

import numpy as np

from env_bridge.backend import Ending, Reports
from env_bridge.mission import Mission


def apply_quit_code(report: Reports, mission: Mission, quit_code: str) -> None:
    reason = mission.parse_quit_code(quit_code)
    report.ending[0] = Ending.DEATH if reason.died else Ending.TIME if reason.timed_out else Ending.QUIT
    if reason.condition_indices:  # empty for a handler that Cairn passes to Minecraft unread
        indices = np.arange(mission.quit_condition_count)
        report.fired_conditions = np.isin(indices, reason.condition_indices)[None]
    report.touching[0] |= np.isin(mission.watched_blocks, reason.touched)
    report.inventory[0] = np.maximum(report.inventory[0], np.isin(mission.items, reason.collected))
