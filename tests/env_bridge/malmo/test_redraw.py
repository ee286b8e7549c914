"""Each episode starts in a world equal to a new one, wherever the previous episode ended."""

from contextlib import closing

import numpy as np
import pytest

from env_bridge.backend import RESET, Ending
from env_bridge.malmo.redraw import WorldRedraw
from env_bridge.malmo.traffic import record_traffic
from env_bridge.mission import load_mission
from env_bridge.sim import SimBackend
from tests.env_bridge.malmo.support import (
    DISPENSER,
    PLATE,
    make_closed_room,
    make_short_mission,
    open_backend,
    step_backend,
)
from tests.env_bridge.mission.samples import APPLE, FORWARD

NO_OP = 0


def play_actions(backend, actions):
    """The reward and the apple count of each tick, until the actions run out or the episode ends."""
    step_backend(backend, RESET)
    history = []
    for action in actions:
        report = step_backend(backend, action)
        history.append((report.reward.item(), report.inventory.item()))
        if report.ending[0] != Ending.NONE:
            break
    return history


def read_force_reset_flags(path):
    return ["forceReset" in line for line in path.read_text().splitlines() if "> control <?xml" in line]


@pytest.mark.parametrize("name", ["two-room", "two-room-random", "vault"])
def test_a_redraw_resets_the_built_in_worlds(name):
    mission = load_mission(name)
    assert WorldRedraw(mission).can_undo_episode(mission.sample_start(np.random.default_rng(0)))
    assert not WorldRedraw(mission).can_undo_episode((500, 4, 500, 0, 0))


@pytest.mark.parametrize(
    "edit",
    [
        ("</DrawingDecorator>", '<DrawBlock x="3" y="4" z="-1" type="dirt"/></DrawingDecorator>'),
        ("</DrawingDecorator>", '<DrawItem x="30" y="4" z="0" type="apple"/></DrawingDecorator>'),
        ('mode="Survival"', 'mode="Creative"'),
    ],
)
def test_a_world_that_can_change_outside_its_drawing_is_rebuilt(edit):
    assert not WorldRedraw(make_short_mission(edits=[edit])).can_undo_episode(None)


def test_only_the_first_episode_sets_force_reset(tmp_path):
    with open_backend(make_short_mission(), lockstep=True) as (backend, _), record_traffic(tmp_path / "log"):
        for _ in range(3):
            step_backend(backend, RESET)
    assert read_force_reset_flags(tmp_path / "log") == [True, False, False]


@pytest.mark.parametrize("draw", [DISPENSER + PLATE, APPLE], ids=["plate", "item"])
@pytest.mark.parametrize(
    "first_episode", [[FORWARD] * 20 + [NO_OP] * 40, [FORWARD] * 16], ids=["timeout", "quit"]
)
def test_the_final_position_does_not_affect_the_next_episode(draw, first_episode):
    with open_backend(make_closed_room(draw), lockstep=True, late=0) as (backend, _):
        play_actions(backend, first_episode)
        history = play_actions(backend, [FORWARD] * 20 + [NO_OP] * 40)
    assert sum(reward for reward, _ in history) == 1


def test_random_episodes_in_a_reused_world_equal_the_simulators(tmp_path):
    mission = make_closed_room(APPLE + '<DrawItem x="0" y="6" z="7" type="apple"/>')
    rng = np.random.default_rng(0)
    with (
        open_backend(mission, lockstep=True, late=0) as (backend, _),
        closing(SimBackend(mission, lag=1)) as simulator,
        record_traffic(tmp_path / "log"),
    ):
        for _ in range(12):
            actions = np.repeat(rng.choice(5, 12, p=[0.15, 0.6, 0.05, 0.1, 0.1]), 5)[: rng.integers(1, 60)]
            assert play_actions(backend, actions) == play_actions(simulator, actions)
    assert set(read_force_reset_flags(tmp_path / "log")[1:]) == {True, False}


def test_the_world_is_reused_after_an_episode_that_ends_far_from_every_trigger(tmp_path):
    mission = make_closed_room(DISPENSER + PLATE + APPLE)
    with open_backend(mission, lockstep=True) as (backend, _), record_traffic(tmp_path / "log"):
        for actions in ([NO_OP] * 60, [FORWARD] * 20, [FORWARD] * 60, []):
            play_actions(backend, actions)
    assert read_force_reset_flags(tmp_path / "log") == [True, False, True, False]
