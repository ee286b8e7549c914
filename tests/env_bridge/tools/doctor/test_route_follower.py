from types import SimpleNamespace

import pytest

from env_bridge.sim import Game
from env_bridge.tools.doctor.route_follower import RouteFollower
from tests.env_bridge.mission.samples import make_room_mission


@pytest.mark.parametrize("verbs", ["use attack move turn", "attack use", "use"])
def test_a_held_input_clicks_once(verbs):
    allowed = "".join(f"<command>{verb}</command>" for verb in verbs.split())
    modifiers = f'<ModifierList type="allow-list">{allowed}</ModifierList>'
    mission = make_room_mission(
        commands=f"<ContinuousMovementCommands>{modifiers}</ContinuousMovementCommands>"
    )
    game, sent_commands = Game(mission), []
    game.reset()

    def step_commands(commands):
        sent_commands.extend(commands.splitlines())
        game.step_tick()
        return game.reports

    verb = verbs.split()[0]
    RouteFollower(mission, SimpleNamespace(step_commands=step_commands), game.reports).hold_inputs(
        6, **{verb: 1}
    )
    assert game.clock == 6 and [line for line in sent_commands if line.startswith(verb)] == [f"{verb} 1"]
