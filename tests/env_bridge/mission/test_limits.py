"""Each limit accepts its own value and rejects that value plus one."""

import pytest

from env_bridge.mission import limits, parse_mission
from env_bridge.mission.names import ITEMS
from env_bridge.utils.errors import InputError
from tests.env_bridge.mission.samples import (
    WALKING,
    make_room_mission,
    make_room_xml,
    make_subgoals_toml,
    make_touch_quits,
)

ROOM_BLOCKS = 7 * 3 * 11 + 5 * 3 * 9
ROOM_HANDLERS = 4


def make_padded_mission(size):
    xml = make_room_xml().encode()
    return parse_mission(xml + b" " * (size - len(xml)))


def make_nested_mission(depth):
    inner_depth = depth - len(
        ["Mission", "ServerSection", "ServerHandlers", "DrawingDecorator", "DrawEntity"]
    )
    return make_room_mission(f"<DrawEntity>{'<a>' * inner_depth}{'</a>' * inner_depth}</DrawEntity>")


def make_row_mission(tag, west, east):
    return make_room_mission(f'<{tag} x1="{west}" y1="9" z1="0" x2="{east}" y2="9" z2="0" type="stone"/>')


def make_video_mission(side):
    return make_room_mission(
        handlers=f"<VideoProducer><Width>{side}</Width><Height>2</Height></VideoProducer>"
    )


MISSION_FACTORIES = {
    "MAX_FILE_BYTES": make_padded_mission,
    "MAX_NESTING": make_nested_mission,
    "MAX_COORDINATE": lambda x: make_row_mission("DrawCuboid", x, x),
    "MAX_DRAWN_BLOCKS": lambda count: make_row_mission(
        "DrawCuboid", -25_000_000, count - ROOM_BLOCKS - 25_000_001
    ),
    "MAX_LINE_BLOCKS": lambda count: make_row_mission("DrawLine", 1, count),
    "MAX_HANDLER_ENTRIES": lambda count: make_room_mission(
        handlers=make_touch_quits("stone " * (count - ROOM_HANDLERS - 1))
    ),
    "MAX_EPISODE_TICKS": lambda ticks: make_room_mission(
        timer=f'<ServerQuitFromTimeUp timeLimitMs="{ticks * 50}"/>'
    ),
    "MAX_VIDEO_SIDE": make_video_mission,
    "MAX_SUBGOALS": lambda count: make_room_mission(
        toml=make_subgoals_toml(**{f"s{n}": "reward = 1" for n in range(count)})
    ),
    "MAX_ITEMS": lambda count: make_room_mission(toml=f"items = {sorted(ITEMS)[:count]}"),
}


@pytest.mark.parametrize("name", MISSION_FACTORIES)
def test_limit_is_exact_and_appears_in_the_error(name):
    limit = getattr(limits, name)
    MISSION_FACTORIES[name](limit)
    with pytest.raises(InputError, match=f" ({limit:,}|{limit}|{limit >> 20} MiB)"):
        MISSION_FACTORIES[name](limit + 1)


def test_nesting_beyond_the_parsers_own_limit_gets_the_same_message():
    with pytest.raises(InputError, match="nest more than 16 deep"):
        make_nested_mission(100_000)


def test_a_command_listed_twice_is_one_action():
    duplicated = WALKING.replace("</ModifierList>", "<command>move</command></ModifierList>")
    assert make_room_mission(commands=duplicated).actions == make_room_mission().actions
