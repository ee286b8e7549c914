"""The XML sent to Minecraft is valid, and agrees with Malmo's schemas and with MarLO."""

import pytest
from lxml import etree

from env_bridge.mission import list_built_in_missions, load_mission, names, parse_mission
from env_bridge.mission.grammar import RULES
from env_bridge.mission.loader import BUILT_IN_DIRECTORY
from env_bridge.mission.preparation import NEAR_GRID
from tests.env_bridge.mission.samples import (
    APPLE,
    GOLD,
    WIN_AT_GOLD,
    make_item_quits,
    make_item_rewards,
    make_marker_quit,
    make_room_mission,
    make_subgoals_toml,
    make_touch_quits,
)
from tests.malmo_schemas import MINEDOJO_HANDLERS, get_schema_path, load_schema

MINIMAL_XML = """<Mission>
  <AgentSection><AgentHandlers>
    <DiscreteMovementCommands><ModifierList><command>Attack</command></ModifierList></DiscreteMovementCommands>
    <MissionQuitCommands><ModifierList><command>quit</command></ModifierList></MissionQuitCommands>
  </AgentHandlers></AgentSection>
  <ServerSection><ServerHandlers>
    <ServerQuitFromTimeUp timeLimitMs="1e3"/>
    <DrawingDecorator><DrawBlock x="0" y="4.0" z="0" type="minecraft:wool" colour="red"/></DrawingDecorator>
    <FlatWorldGenerator/>
  </ServerHandlers></ServerSection>
</Mission>"""


@pytest.fixture(scope="module")
def schema():
    return load_schema("Mission.xsd")


@pytest.mark.parametrize("path", sorted(BUILT_IN_DIRECTORY.glob("*.xml")), ids=lambda path: path.name)
def test_built_in_files_follow_the_schema(path, schema):
    assert schema.validate(etree.parse(path)), schema.error_log


def test_prepared_missions_follow_the_schema(schema):
    missions = [mission for mission in map(load_mission, list_built_in_missions()) if mission.xml_text]
    missions += [
        parse_mission(MINIMAL_XML),
        make_room_mission(APPLE, make_item_quits("apple bread") + WIN_AT_GOLD),
    ]
    red_wool = make_item_rewards(wool=1).replace("reward=", 'colour="RED" reward=') + make_item_quits(
        "wool apple"
    )
    quota = '<AgentQuitFromReachingCommandQuota total="9"/>'
    missions.append(make_room_mission(handlers=red_wool + make_marker_quit(3) + quota))
    for mission in missions:
        for start in (None, (0.5, 4, 1e-7, -170.25, 0)):
            assert schema.validate(etree.fromstring(mission.build_malmo_xml(start))), schema.error_log


def test_name_tables_match_the_schemas():
    def query_schema(file, query):
        return set(
            etree.parse(get_schema_path(file)).xpath(
                query, namespaces={"xs": "http://www.w3.org/2001/XMLSchema"}
            )
        )

    for kind, actual in {"BlockType": names.BLOCKS, "ItemType": names.ITEMS, "Colour": names.COLORS}.items():
        assert query_schema("Types.xsd", f"//xs:simpleType[@name='{kind}']//@value") == actual
    for section, group in (("AgentHandlers", "AgentMissionHandlers"), ("ServerHandlers", "ServerHandlers")):
        handlers = query_schema("Mission.xsd", f"//*[@name='{group}']//@ref") - MINEDOJO_HANDLERS
        assert handlers and handlers <= set(RULES[section].children)


def test_required_elements_are_added_once():
    mission = parse_mission(MINIMAL_XML, make_subgoals_toml(wool='touch = "wool"'))
    reparsed = parse_mission(mission.build_malmo_xml(), mission.toml_text)
    assert etree.canonicalize(reparsed.build_malmo_xml()) == etree.canonicalize(mission.build_malmo_xml())
    required = ["VideoProducer", "ObservationFromFullStats", "ObservationFromFullInventory", "Inventory"]
    for path in [*required, f"Grid[@name='{NEAR_GRID}']", "MissionQuitCommands"]:
        assert len(reparsed.root.findall(f".//{path}")) == 1
    assert reparsed.root.find(".//MissionQuitCommands/ModifierList") is None


def test_elements_that_only_minecraft_reads_pass_through():
    mob = '<DrawEntity type="Pig" x="1.25" y="4" z="1"/>'
    assert mob in make_room_mission(mob).build_malmo_xml()


def test_quit_code_distinguishes_conditions_without_descriptions():
    mission = make_room_mission(GOLD + APPLE, make_touch_quits("gold_block lava") + make_item_quits("apple"))
    root = parse_mission(mission.build_malmo_xml()).root
    time, gold, lava, apple = root.xpath("//@description")
    assert mission.parse_quit_code(time).timed_out
    assert [mission.parse_quit_code(code).touched for code in (gold, lava)] == [("gold_block",), ("lava",)]
    assert mission.parse_quit_code(apple).collected == ("apple",)
    assert not mission.parse_quit_code(f"{time};{gold}").timed_out
    assert mission.parse_quit_code("MALMO_AGENT_DIED").died


def test_end_reward_descriptions_are_preserved():
    root = parse_mission(load_mission("two-room").build_malmo_xml()).root
    assert root.find(".//AgentQuitFromTouchingBlockType/Block").get("description").split(";")[0] == "goal"
    assert root.xpath("//RewardForMissionEnd/Reward/@description") == ["goal", "out_of_time"]


def test_two_room_has_the_papers_seven_actions():
    mission = load_mission("two-room")
    assert mission.actions == (
        "move 0\nturn 0",
        "move 1",
        "move -1",
        "turn 1",
        "turn -1",
        "attack 1",
        "attack 0",
    )
    assert mission.latching == ("move", "turn", "attack")
    assert parse_mission(MINIMAL_XML).latching == ()
