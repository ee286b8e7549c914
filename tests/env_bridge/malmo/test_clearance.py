"""Which final player states allow the world to be reused."""

import pytest

from env_bridge.malmo.observations import FinalPlayerState
from env_bridge.malmo.redraw import WorldRedraw
from env_bridge.mission import load_mission
from tests.env_bridge.malmo.support import DISPENSER, MINING, PLATE, make_closed_room
from tests.env_bridge.mission.samples import APPLE, WALKING


def is_reused(mission, x, y, z, health=20):
    redraw = WorldRedraw(mission)
    return redraw.can_undo_episode(None) and redraw.is_unaffected_by(
        FinalPlayerState(((x, y, z, 0, 0),), health)
    )


def draw_block(name, x=2, y=4, z=4):
    return f'<DrawBlock x="{x}" y="{y}" z="{z}" type="{name}"/>'


@pytest.mark.parametrize(
    ("draw", "z"),
    [
        (draw_block("wooden_pressure_plate"), 3.0),
        (draw_block("tripwire"), 3.0),
        (draw_block("cactus"), 3.0),
        (draw_block("sand", y=6), 4.5),
        (draw_block("stone"), 4.5),
        (draw_block("stone", y=5), 3.0),
        ('<DrawItem x="2" y="6" z="4" type="apple"/>', 2.5),
    ],
    ids=["plate", "tripwire", "cactus", "sand above", "inside a block", "mined at eye level", "item above"],
)
def test_the_world_is_rebuilt_only_if_the_player_is_near_a_trigger(draw, z):
    mission = make_closed_room(draw, commands=MINING)
    assert not is_reused(mission, 2.5, 4, z)
    assert is_reused(mission, 2.5, 4, 0.5)


@pytest.mark.parametrize(
    ("draw", "commands"),
    [
        (PLATE, "<ContinuousMovementCommands/>"),
        (PLATE, "<DiscreteMovementCommands/>"),
        (PLATE + draw_block("ice", y=3), WALKING),
        (APPLE + draw_block("water", z=8), WALKING),
        (DISPENSER + draw_block("redstone_wire", 1, 4, 6) + draw_block("redstone_torch", 1, 4, 8), WALKING),
    ],
    ids=["jumping", "discrete", "ice", "water", "self-powered dispenser"],
)
def test_the_required_distance_grows_if_the_player_or_an_item_can_travel(draw, commands):
    assert not is_reused(make_closed_room(draw, commands=commands), 2.5, 4, 0.5)


def test_the_world_is_rebuilt_after_damage_and_outside_the_enclosure():
    mission = make_closed_room()
    assert is_reused(mission, 2.5, 4, 0.5)
    assert not is_reused(mission, 2.5, 4, 0.5, health=19)
    assert not is_reused(mission, 2.5, 4, 20.5)


@pytest.mark.parametrize(("name", "x", "z"), [("two-room", 5.5, 11.7), ("vault", 8.5, 1.3)])
def test_the_built_in_worlds_are_reused_after_a_success_but_not_from_the_plate(name, x, z):
    mission = load_mission(name)
    assert is_reused(mission, x, 4, z)
    assert not is_reused(mission, 0.5, 4, 2.5)
