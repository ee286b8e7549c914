"""Estimates a client's walking speed, turn rate and command lag from its reported poses."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from env_bridge.malmo.geometry import compute_angle_difference
from env_bridge.tools.doctor.route_follower import PoseSample, RouteFollower, compute_speed

SPEED_WINDOW_SAMPLES = 5  # smooths the jitter of the reported poses
TURN_DIRECTIONS = (1, -1) * 3


class TurnResponse(NamedTuple):
    lag_ticks: float
    degrees_per_tick: float


def estimate_top_speed(trajectory: tuple[PoseSample, ...]) -> float:
    """The 95th percentile of the horizontal speed, in blocks per tick."""
    speeds = list(map(compute_speed, trajectory, trajectory[SPEED_WINDOW_SAMPLES:], strict=False))
    return float(np.percentile(speeds, 95)) if speeds else 0.0


def measure_turn_response(follower: RouteFollower) -> TurnResponse | None:
    """Turn right and left alternately. Returns None if no command changes the yaw."""
    lags, rates = [], []
    for direction in TURN_DIRECTIONS:
        start_index = len(follower.trajectory) - 1
        follower.hold_inputs(8, turn=direction)
        start, *samples = follower.trajectory[start_index:]
        turning = [sample for sample in samples if _compute_yaw_change(start, sample) > 0.1]
        if len(turning) > 1 and not follower.is_done:
            degrees = sum(_compute_yaw_change(*pair) for pair in pairwise(turning))
            rates.append(degrees / (turning[-1].clock - turning[0].clock))
            lags.append(turning[0].clock - start.clock - 1)
        follower.hold_inputs(5)
    return TurnResponse(float(np.mean(lags)), float(np.median(rates))) if lags else None


def _compute_yaw_change(start: PoseSample, end: PoseSample) -> float:
    return abs(compute_angle_difference(start.pose[3], end.pose[3]))
