import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from env_bridge.mission import parse_mission
from env_bridge.mission.flat_world import DEFAULT_WORLD, WORLD_HEIGHT, Layer, parse_flat_world
from env_bridge.sim import Game
from tests.env_bridge.mission.samples import make_item_rewards, make_room_xml


@pytest.mark.parametrize(
    ("generator_string", "expected"),
    [
        ("7,2x1", "bedrock stone stone"),
        ("0;7,2x1;1", "bedrock stone stone"),
        ("1;7,2x1;1", "bedrock stone stone"),
        ("2;7,2x1;1;", "bedrock stone stone"),
        ("3;7,2*1;1;", "bedrock stone stone"),
        ("three;7,2x1", "bedrock stone stone"),
        ("3;minecraft:Bedrock,2*stone:1,;1;", "bedrock stone stone"),
        ("3;07,0*1,-2*1,12", "bedrock sand"),
        ("", "bedrock dirt dirt grass"),
        ("3;;1;", "bedrock dirt dirt grass"),
    ],
)
def test_valid_strings_of_each_version(generator_string, expected):
    world = parse_flat_world(generator_string)
    assert ([layer.block for layer in world.layers], world.parse_error) == (expected.split(), None)


@pytest.mark.parametrize(
    ("generator_string", "expected_message"),
    [
        ("3;7,2x1;1;decoration", "write '2*1'"),
        ("3;7,2xminecraft:stone;1;", "write '2*minecraft:stone'"),
        ("2;7,2*1;1;", "write '2x1'"),
        ("7,2*1", "write '2x1'"),
        ("2;7,2xstone;1;", "write '2*stone', and start the string with \"3;\""),
        ("3;7, 2*1;1;", "write '2*1'"),
        ("3;7,2*minecraft:stoen;1;", "did you mean 'stone'?"),
        ("3;7,,1;1;", "layer '' is invalid"),
        ("4;7,2*1;1;", "expected 0 to 3"),
    ],
)
def test_an_invalid_string_gives_the_default_world_and_the_correct_spelling(
    generator_string, expected_message
):
    world = parse_flat_world(generator_string)
    assert (world.layers, world.features) == (DEFAULT_WORLD.layers, ())
    assert expected_message in world.parse_error


def test_a_data_value_above_15_is_0():
    assert parse_flat_world("3;35:14,wool:17").layers == (Layer("wool", 14), Layer("wool", 0))


def test_version_0_has_no_features():
    features = [parse_flat_world(f"{version};7;1;Lake(size=2),dungeon").features for version in (0, 1)]
    assert features == [(), ("lake", "dungeon")]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["", "2;", "3;"]), st.text("0379x*:,;- ²", max_size=16))
def test_any_string_parses_within_the_world_height(prefix, text):
    assert len(parse_flat_world(prefix + text).layers) <= WORLD_HEIGHT


@pytest.mark.parametrize(("layers", "block"), [("7,2*12,2", "sand"), ("7,2x12,2", "dirt")])
def test_the_simulator_and_the_derived_subgoals_use_the_same_layers(layers, block):
    mission = parse_mission(make_room_xml(handlers=make_item_rewards(sand=1, dirt=0)).replace("4*7", layers))
    assert Game(mission).get_block_name(50, 2, 50) == block
    assert [subgoal.name for subgoal in mission.subgoals] == ["sand"] * (block == "sand")
