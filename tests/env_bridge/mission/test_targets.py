import pytest

from env_bridge.mission.lint import lint_mission
from tests.env_bridge.mission.samples import GOLD, WIN_AT_GOLD, make_item_rewards, make_room_mission


@pytest.mark.parametrize(
    ("block", "item", "expected"),
    [
        ("gravel", "flint", ["goal"]),
        ("leaves", "apple", ["goal"]),
        ("clay", "clay_ball", ["clay_ball", "goal"]),
    ],
)
def test_only_a_certain_drop_becomes_a_subgoal(block, item, expected):
    drawing = f'<DrawBlock x="1" y="4" z="1" type="{block}"/>'
    mission = make_room_mission(GOLD + drawing, WIN_AT_GOLD + make_item_rewards(**{item: 1}))
    assert [subgoal.name for subgoal in mission.subgoals] == expected
    assert not any("unreachable" in diagnostic.message for diagnostic in lint_mission(mission))
