import pytest

from env_bridge.backend import Ending
from tests.env_bridge.sim.arena import count_ticks_until, draw_block, draw_cuboid, run_script, start_game


@pytest.mark.parametrize(
    ("drawing", "start_y", "expected_ticks"),
    [
        (draw_block("lava", 0, 3, 0), 3, 5),
        (draw_block("fire", 0, 4, 0), 4, 20),
        (draw_block("cactus", 0, 4, 0), 4.9375, 20),
        (draw_block("magma", 0, 3, 0), 4, 20),
        (draw_cuboid("stone", (0, 4, 0), (0, 5, 0)), 4, 20),
        ("", -70, 5),
    ],
    ids=["lava", "fire", "cactus", "magma", "suffocation", "void"],
)
def test_contact_damage_applies_on_every_tick(drawing, start_y, expected_ticks):
    game = start_game(drawing, start=(0.5, start_y, 0.5, 0, 0))
    assert count_ticks_until(game, lambda: game.ending == Ending.DEATH) == expected_ticks


@pytest.mark.parametrize(("name", "life_after_contact", "burn_damage"), [("fire", 18, 0), ("lava", 12, 2)])
def test_brief_contact_ignites_the_player_only_in_lava(name, life_after_contact, burn_damage):
    game = start_game(
        draw_block(name, 0, 3, 0), start=(0.5, 3, 0.5, 0, 0), handlers="<AbsoluteMovementCommands/>"
    )
    run_script(game, 2)
    assert game.get_observation()["Life"] == life_after_contact
    run_script(game, "tpx 5.5", "tpy 4", 30)
    assert game.get_observation()["Life"] == life_after_contact - burn_damage


@pytest.mark.parametrize(("crouch", "expected_life"), [(0, 20), (1, 17)])
def test_slime_cancels_fall_damage_unless_the_player_crouches(crouch, expected_life):
    game = start_game(draw_block("slime", 0, 3, 0), start=(0.5, 10, 0.5, 0, 0))
    run_script(game, f"crouch {crouch}", 20)
    assert game.get_observation()["Life"] == expected_life
