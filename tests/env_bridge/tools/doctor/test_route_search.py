from env_bridge.mission import load_mission, parse_mission
from env_bridge.ticks import Status
from env_bridge.tools.doctor.route_search import find_route
from tests.env_bridge.malmo.support import make_short_mission


def test_a_route_is_found_for_the_vault():
    route = find_route(load_mission("vault"))
    assert route.follower.status == Status.SUCCESS and all(route.follower.achieved_subgoals)


def test_a_route_is_found_with_discrete_commands():
    edits = [
        ('<ContinuousMovementCommands turnSpeedDegs="180">', "<DiscreteMovementCommands>"),
        ("</ContinuousMovementCommands>", "</DiscreteMovementCommands>"),
        ("<command>attack</command>", ""),
        ('x="5" y="4" z="12" type="gold_block"', 'x="5" y="3" z="3" type="gold_block"'),
    ]
    route = find_route(parse_mission(make_short_mission(2000, edits=edits).xml_text, "subgoals = []"))
    assert route.is_complete and route.follower.pose[:3] == (5.5, 4, 3.5)


def test_a_mission_with_a_broken_circuit_has_no_complete_route():
    no_power = ('type="redstone_block"', 'type="stone"')
    route = find_route(make_short_mission(2000, edits=[no_power]))
    assert route.follower.achieved_subgoals == (True, True, False)
