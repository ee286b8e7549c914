import numpy as np
import pytest

from env_bridge.malmo import messages
from env_bridge.malmo.messages import MissionEnded, MissionInit
from env_bridge.malmo.redraw import WorldRedraw
from env_bridge.malmo.xml_tree import parse_xml
from env_bridge.mission import load_mission
from tests.malmo_schemas import load_schema


def make_mission_init():
    mission = load_mission("two-room")
    xml = WorldRedraw(mission).add_reset_elements(mission.build_malmo_xml(), force_reset=True)
    return MissionInit(parse_xml(xml), "0.36.0", "a<b", "10.0.0.2", 10000, 0, "10.0.0.3", 1, 2, 3, 4)


def test_a_frame_is_a_big_endian_pose_and_then_the_bottom_row_first():
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    message = messages.encode_frame((0.5, 4, -4.5, 0, 0), image)
    assert message[:20].hex(" ", 4) == "3f000000 40800000 c0900000 00000000 00000000"
    assert message[20:] == image[1].tobytes() + image[0].tobytes()
    assert messages.decode_pixels(message, 2) == image.tobytes()


def test_rewards_are_dimension_colon_value():
    assert messages.encode_reward(-2) == b"0:-2.0"
    assert messages.decode_reward(b"0:1.0E-4,2:3.5") == {0: 1e-4, 2: 3.5}
    with pytest.raises(ValueError):
        messages.decode_reward(b"0:NaN")


def test_mission_init_is_one_valid_line_with_no_prefixes():
    line = make_mission_init().to_xml()
    assert "\n" not in line and "<MissionInit xmlns=" in line and "<Mission><About>" in line
    assert MissionInit.from_xml(parse_xml(line)).to_xml() == line
    load_schema("MissionInit.xsd").assertValid(parse_xml(line))


@pytest.mark.parametrize("reward", [{}, {0: 100.0}, {0: -1e-7}])
def test_mission_ended_is_valid(reward):
    end_message = MissionEnded("ENDED", "a<b;c", reward)
    root = parse_xml(end_message.to_xml(6, 20.0))
    assert MissionEnded.from_xml(root) == end_message
    load_schema("MissionEnded.xsd").assertValid(root)


@pytest.mark.parametrize(
    ("reply", "version"),
    [
        ("MALMOERRORVERSIONMISMATCH (Got 0.36.0, expected 0.37.0 - check)", "0.37.0"),
        ("MALMOERRORVERSIONMISMATCH in x (Got y, expected MALMO_REQUEST_CLIENT:0.35.6: - check)", "0.35.6"),
        ("MALMOERRORbad, expected something", None),
    ],
)
def test_a_version_mismatch_reply_contains_the_expected_version(reply, version):
    assert messages.parse_expected_version(reply) == version
