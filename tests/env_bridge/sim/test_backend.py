import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import env_bridge
from env_bridge.backend import NO_ACTION, RESET, Ending
from env_bridge.mission import load_mission, parse_mission
from env_bridge.sim import SimBackend, get_world
from env_bridge.sim.backend import DEFAULT_LAG
from env_bridge.sim.buffers import GameBuffers
from env_bridge.task import open_task
from env_bridge.ticks import Status
from env_bridge.utils.errors import InputError
from tests.routes import FORWARD, RIGHT, ROUTES, STOP, TWO_ROOM, play_route


def list_rewards(batches):
    """The nonzero rewards, excluding the tick cost."""
    return [reward for step_batch in batches[1:] if (reward := round(float(step_batch.reward[0]) + 0.01, 4))]


@pytest.mark.parametrize("name", ROUTES)
def test_each_subgoal_gives_reward_1_in_order_in_every_episode(name):
    task = open_task(load_mission(name), seed=1)
    for _ in range(3):
        batches = list(play_route(task))
        assert batches[-1].status[0] == Status.SUCCESS and list_rewards(batches) == [1] * len(
            task.spec.subgoals
        )
        first_indices = np.array([step_batch.met[0] for step_batch in batches]).argmax(axis=0)
        assert (np.diff(first_indices) > 0).all()


def test_door_stays_closed_without_mining_the_log_and_timeout_gives_minus_1():
    batches = list(play_route(open_task(load_mission("two-room")), [*TWO_ROOM[:5], *TWO_ROOM[7:]]))
    assert max(step_batch.pose[0, 2] for step_batch in batches) == pytest.approx(5.7)
    assert (batches[-1].status[0], batches[-1].clock[0], list_rewards(batches)) == (
        Status.TIMEOUT,
        2000,
        [1, -1],
    )


def test_vault_second_door_needs_the_apple_and_the_decoy_gives_minus_1():
    task, route = open_task(load_mission("vault")), ROUTES["vault"]
    batches = list(play_route(task, [segment for segment in route if "apple" not in segment]))
    assert max(step_batch.pose[0, 0] for step_batch in batches) == pytest.approx(6.7)
    batches = list(play_route(task, [*route[:-2], ("get", "goal", 11.5, 2.5)]))
    assert (batches[-1].status[0], list_rewards(batches)) == (Status.FAILURE, [1, 1, 1, 1, -1])


def transform_mission(mission, map_x, map_z, y_shift=0, faces=None):
    """Map each cell of `mission` to another. `map_x` and `map_z` take and return cell centers."""

    def transform_coordinate(match):
        axis, value = match[1], float(match[3])
        center = 0 if value % 1 else 0.5
        result = value + y_shift if axis == "y" else {"x": map_x, "z": map_z}[axis](value + center) - center
        return f' {axis}{match[2]}="{result:g}"'

    xml = re.sub(r' ([xyz])([12]?)="(-?[\d.]+)"', transform_coordinate, mission.xml_text)
    xml = re.sub("EAST|WEST|NORTH|SOUTH", lambda match: (faces or {}).get(match[0], match[0]), xml)
    return parse_mission(xml, mission.toml_text)


@pytest.mark.parametrize("backend", ["sim", "grid"])
@pytest.mark.parametrize(
    ("map_x", "map_z", "y_shift", "faces"),
    [
        (lambda x: x - 1003, lambda z: z + 70_001, 60, None),
        (lambda x: -x, lambda z: z, 0, {"EAST": "WEST", "WEST": "EAST"}),
        (lambda x: x, lambda z: -z, 0, {"NORTH": "SOUTH", "SOUTH": "NORTH"}),
        (lambda x: x + 4 * (x > 4), lambda z: z + 3 * (z > 3), 0, None),
    ],
    ids=["shifted", "mirrored east to west", "mirrored north to south", "resized"],
)
def test_transformed_two_room_gives_the_same_results(backend, map_x, map_z, y_shift, faces):
    task = open_task(transform_mission(load_mission("two-room"), map_x, map_z, y_shift, faces), backend)
    route = [(*segment[:-2], map_x(segment[-2]), map_z(segment[-1])) for segment in TWO_ROOM]
    if faces:  # mirroring keeps the door's hinge, so the open door is on the other side
        route = [("slide", map_x(3.5), map_z(5.5)) if segment[0] == "slide" else segment for segment in route]
    batches = list(play_route(task, route))
    assert batches[-1].status[0] == Status.SUCCESS and list_rewards(batches) == [1, 1, 1]
    assert list(play_route(task, [*route[:5], *route[7:]]))[-1].status[0] == Status.TIMEOUT


@pytest.mark.parametrize(
    ("lag", "probabilities"), [(None, [0, 0.75, 0.25, 0]), (0, [1, 0, 0, 0]), (2.5, [0, 0, 0.5, 0.5])]
)
def test_command_delay_distribution(lag, probabilities):
    backend = SimBackend(load_mission("two-room"), size=50, **({} if lag is None else {"lag": lag}))
    delays = []
    for _ in range(20):
        backend.step(np.full(50, RESET))
        delays += sum(backend.step(np.full(50, RIGHT)).pose[:, 3] == 0 for _ in range(4)).tolist()
    assert np.bincount(delays, minlength=4) / len(delays) == pytest.approx(probabilities, abs=0.05)


def record_rollout(backend, row=0):
    actions = np.random.default_rng(0).integers(7, size=400)
    actions[::150] = RESET
    steps = (backend.step(np.full(backend.size, action)) for action in actions)
    return [(step.frames[row].tobytes(), step.pose[row].tobytes()) for step in steps]


@pytest.mark.parametrize("name", ["two-room", "two-room-random"])
def test_same_seed_gives_the_same_rollout(name):
    mission = load_mission(name)
    backend = SimBackend(mission, seed=5)
    first = record_rollout(backend)
    assert first != record_rollout(backend) and first != record_rollout(SimBackend(mission, seed=6))
    backend.seed(5)
    assert first == record_rollout(backend) == record_rollout(SimBackend(mission, seed=5))


def test_environments_of_a_batch_are_independent():
    mission = load_mission("two-room")
    single_task, batch = open_task(mission, seed=2), open_task(mission, size=3, seed=2)
    first = batch.step([RESET] * 3).frames[0]
    step_single = single_task.step
    single_task.step = lambda actions: (
        batched_steps.append(batch.step([*actions, STOP, FORWARD])) or step_single(actions)
    )
    batched_steps = []
    batches = list(play_route(single_task))
    assert all(
        np.array_equal(single_step.frames[0], batched_step.frames[0])
        for single_step, batched_step in zip(batches, batched_steps, strict=True)
    )
    assert np.array_equal(batched_steps[-1].frames[1], first)


@pytest.mark.parametrize("actions", [[7], [-2], [0, 0], []])
def test_invalid_actions_are_rejected(actions):
    with pytest.raises(InputError, match="actions"):
        SimBackend(load_mission("two-room")).step(actions)


@pytest.mark.parametrize(
    "options", [{"lag": -1}, {"lag": 7}, {"lag": float("nan")}, {"look": -1}, {"size": 5000}]
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(InputError):
        SimBackend(load_mission("two-room"), **options)


def test_random_policy_often_collects_the_axe_and_rarely_succeeds():
    batch = GameBuffers(get_world(load_mission("two-room")), 300)  # renders no frames
    batch.seed(1)
    batch.games["lag"] = DEFAULT_LAG
    batch.apply_actions(np.full(300, RESET))
    for actions in np.random.default_rng(1).integers(7, size=(2000, 300)):
        batch.apply_actions(actions)
    assert (batch.reports.inventory > 0).mean(axis=0) == pytest.approx([0.91, 0.17], abs=0.06)
    assert (batch.reports.ending == Ending.QUIT).mean() < 0.03


def test_no_action_leaves_a_game_and_its_report_unchanged():
    buffers = GameBuffers(get_world(load_mission("two-room")), 2)
    for action in (RESET, FORWARD, FORWARD):
        buffers.apply_actions(np.full(2, action))
    state, pose = buffers.games[:1].tobytes(), buffers.reports.pose[0].copy()
    buffers.apply_actions(np.array([NO_ACTION, FORWARD]))
    assert buffers.games[:1].tobytes() == state and np.array_equal(buffers.reports.pose[0], pose)
    assert buffers.reports.clock.tolist() == [2, 3]


CACHED_MODULE = """
from env_bridge.sim.jit import compile_entry_point
@compile_entry_point
def double(x):
    return 2 * x
"""


def test_source_edit_invalidates_the_cache_and_no_writable_directory_is_needed(tmp_path):
    (tmp_path / "env_bridge/sim/kernel").mkdir(parents=True)
    (tmp_path / "env_bridge/utils").mkdir()
    for name in ("utils/jit.py", "sim/jit.py"):
        shutil.copy(Path(env_bridge.__file__).parent / name, tmp_path / "env_bridge" / name)
    for name in ("__init__.py", "backend.py"):
        (tmp_path / "env_bridge" / name).touch()
    (tmp_path / "cached.py").write_text(CACHED_MODULE)
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

    def run_cached_module(state):
        (tmp_path / "env_bridge/sim/state.py").write_text(state)
        command = [sys.executable, "-c", "import cached; assert cached.double(2) == 4"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        return {path.name for path in tmp_path.rglob("*.nbi")}

    first, second = run_cached_module("# one"), run_cached_module("# two")
    assert len(first) == len(second) == 1 and first != second
    shutil.rmtree(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").touch()  # a file at this path blocks writes even for root
    environment["HOME"] = environment["XDG_CACHE_HOME"] = str(tmp_path / "__pycache__")
    assert not run_cached_module("# two")
