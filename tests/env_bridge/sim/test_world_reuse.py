"""A mission drawn over the previous episode, as in Malmo without forceReset."""

import pytest

from env_bridge.mission import parse_mission
from env_bridge.sim import Game
from tests.env_bridge.malmo.support import DISPENSER, MINING, PLATE, make_closed_room
from tests.env_bridge.mission.samples import APPLE, make_room_xml


def run_game(game, command, tick_count):
    game.execute_command(command)
    return sum(game.step_tick() for _ in range(tick_count))


@pytest.mark.parametrize("draw", [DISPENSER + PLATE, APPLE], ids=["plate", "item"])
@pytest.mark.parametrize(("reuse_world", "expected_return"), [(True, 0), (False, 1)])
def test_a_reused_world_is_drawn_before_the_player_is_moved(draw, reuse_world, expected_return):
    game = Game(make_closed_room(draw))
    game.reset()
    run_game(game, "move 1", 20)
    run_game(game, "move 0", 20)
    game.reset(reuse_world=reuse_world)
    assert (game.pose, game.clock, game.reports.inventory.item()) == ((2.5, 4, 0.5, 0, 0), 0, 0)
    assert run_game(game, "move 1", 20) + run_game(game, "move 0", 20) == expected_return


def test_a_reused_world_keeps_blocks_and_items_outside_the_drawing():
    xml = (
        make_room_xml(commands=MINING)
        .replace("3;4*7;1;", "3;7,3*3;1;")
        .replace('z="0.5"', 'z="20.5" pitch="90"')
    )
    game = Game(
        parse_mission(xml.replace("<DrawCuboid", '<DrawItem x="9" y="4" z="0" type="apple"/><DrawCuboid', 1))
    )
    game.reset()
    run_game(game, "attack 1", 20)
    game.reset(reuse_world=True)
    assert game.get_block_name(2, 3, 20) == "air"
    assert game.get_item_positions().count((9.5, 4, 0.5)) == 2
    game.reset()
    assert (game.get_block_name(2, 3, 20), len(game.get_item_positions())) == ("dirt", 1)
