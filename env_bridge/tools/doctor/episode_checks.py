"""The doctor's checks that run episodes on a client: frames, tick rate, lag, turning and the route."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from env_bridge.backend import RESET
from env_bridge.malmo import MalmoBackend, MinecraftError
from env_bridge.malmo.errors import ConnectBackError, InvalidTickError
from env_bridge.mission import Mission
from env_bridge.ticks import Status
from env_bridge.tools.doctor.measurements import estimate_top_speed, measure_turn_response
from env_bridge.tools.doctor.results import CheckResult, make_result
from env_bridge.tools.doctor.route_follower import RouteFollower, get_turn_rate
from env_bridge.tools.doctor.route_search import Route

RELATIVE_TOLERANCE = 0.15
MAX_LAG_TICKS = 3.0
IDLE_TICKS = 60  # the length of the timing episode in a mission without `turn`
_START_ERROR_LABELS = {ConnectBackError: "dial-back", InvalidTickError: "frames"}


def format_outcome(follower: RouteFollower, mission: Mission) -> str:
    subgoals = ", ".join(
        subgoal.name if is_achieved else f"no {subgoal.name}"
        for subgoal, is_achieved in zip(mission.subgoals, follower.achieved_subgoals, strict=True)
    )
    return f"{subgoals or 'no subgoals'}; {follower.status.name.lower()}"


class EpisodeChecker:
    def __init__(self, mission: Mission, backend: MalmoBackend, output_directory: Path | None) -> None:
        self._mission, self._backend, self._output_directory = mission, backend, output_directory
        self._images: dict[Path, np.ndarray] = {}  # written at the end, so that encoding misses no tick

    def check_client(self, route: Route | None) -> Iterator[CheckResult]:
        try:
            follower = self._start_episode()
        except MinecraftError as error:
            yield CheckResult("FAIL", _START_ERROR_LABELS.get(type(error), "mission"), str(error))
            return
        yield CheckResult("ok", "dial-back", "it connects to the bridge, and starts a mission")
        yield from self._check_timing(follower)
        if route and follower.status != Status.ABORTED:
            yield from self._check_route(route)
        self._save_images()

    def _start_episode(self) -> RouteFollower:
        return RouteFollower(self._mission, self._backend, self._backend.step(np.array([RESET])))

    def _check_timing(self, follower: RouteFollower) -> Iterator[CheckResult]:
        self._capture_image("start")
        start_time = time.monotonic()
        can_turn = "turn" in self._mission.latching
        response = measure_turn_response(follower) if can_turn else None
        follower.hold_inputs(0 if can_turn else IDLE_TICKS)
        health, tick_count = self._backend.health, follower.clock
        if follower.status == Status.ABORTED:
            yield CheckResult("FAIL", "frames", str(health.last_error))
            return
        tick_rate, expected_rate = (
            tick_count / (time.monotonic() - start_time),
            1000 / self._mission.ms_per_tick,
        )
        max_lost_ticks = RELATIVE_TOLERANCE * tick_count
        width, height = self._mission.video_size
        yield make_result(
            health.bad_frame_count <= max_lost_ticks,
            "frames",
            f"{width} x {height}; black or frozen in {health.bad_frame_count} of {tick_count} ticks",
            "Give Minecraft more CPU or a GPU, keep its window open, or reduce the video size",
        )
        yield make_result(
            tick_rate > (1 - RELATIVE_TOLERANCE) * expected_rate
            and health.missed_tick_count - health.bad_frame_count <= max_lost_ticks,
            "tick rate",
            f"{tick_rate:.1f} per second, expected {expected_rate:.0f}; {health.missed_tick_count} missed",
            "Give Minecraft and the bridge more CPU, or increase MsPerTick",
        )
        if response:
            yield make_result(
                response.lag_ticks <= MAX_LAG_TICKS,
                "lag",
                f"commands apply {response.lag_ticks:.2f} ticks late (simulator: 1 or 2)",
                "Reduce the network latency between the bridge and Minecraft, or increase MsPerTick",
            )
            yield _compare_rate("turning", response.degrees_per_tick, get_turn_rate(self._mission), "degrees")
        elif can_turn and not follower.is_done:
            message = "commands have no effect. Press Enter in Minecraft to give control to the agent"
            yield CheckResult("FAIL", "turning", message)

    def _check_route(self, route: Route) -> Iterator[CheckResult]:
        expected_outcome = format_outcome(route.follower, self._mission)
        speeds = []
        for run_number in (1, 2):  # the second run tests that the reset restores the world
            follower = self._follow_route(route, f"run{run_number}")
            remedy = "The game and the simulator differ: find the block or circuit in the saved frames"
            if follower.status == Status.ABORTED:
                remedy = str(self._backend.health.last_error)
            outcome = format_outcome(follower, self._mission)
            yield make_result(outcome == expected_outcome, f"run {run_number}", outcome, remedy)
            speeds.append(estimate_top_speed(follower.trajectory))
        expected_speed = estimate_top_speed(route.follower.trajectory)
        if "move" in self._mission.latching and any(speeds) and expected_speed:
            yield _compare_rate("walking", max(speeds), expected_speed, "blocks")

    def _follow_route(self, route: Route, image_prefix: str) -> RouteFollower:
        follower = self._start_episode()
        self._capture_image(f"{image_prefix}-00")
        for index, segment in enumerate(route.segments, 1):
            follower.follow_segment(segment)
            self._capture_image(f"{image_prefix}-{index:02}")
        return follower

    def _capture_image(self, name: str) -> None:
        if self._output_directory:
            image = self._backend.picture(0, *self._mission.video_size)
            self._images[self._output_directory / f"{name}.png"] = image

    def _save_images(self) -> None:
        import cv2

        for path, image in self._images.items():
            path.write_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())


def _compare_rate(label: str, measured: float, expected: float, unit: str) -> CheckResult:
    return make_result(
        abs(measured - expected) <= RELATIVE_TOLERANCE * expected,
        label,
        f"{measured:.3g} {unit} per tick (simulator: {expected:.3g})",
        "A policy trained in the simulator may not transfer: check that the game keeps its tick rate",
    )
