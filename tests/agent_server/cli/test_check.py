import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from agent_server.cli import main
from env_bridge.mission import list_built_in_missions, load_mission
from tests.env_bridge.mission.samples import (
    APPLE,
    DRAW_LINE,
    GOLD,
    HANDLERS_LINE,
    WIN_AT_GOLD,
    make_item_rewards,
    make_marker_reward,
    make_room_xml,
    make_subgoals_toml,
)

START_LINE = 17
COW = '<DrawEntity type="Cow" x="1" y="4" z="1"/>'
AIR = '<DrawCuboid x1="0" y1="4" z1="0" x2="4" y2="6" z2="8" type="air"/>'


@pytest.fixture
def run_check(tmp_path, monkeypatch, capsys):
    """Runs `cairn check`, and returns the exit code and the output."""
    monkeypatch.chdir(tmp_path)

    def run_command(xml=None, toml=None, *flags, name="my room.xml"):
        for suffix, text in (("xml", xml), ("toml", toml)):
            if text:
                (tmp_path / f"my room.{suffix}").write_text(text, encoding="utf-8")
        code = 0
        try:
            main(["check", name, *flags])
        except SystemExit as exit_info:
            code = exit_info.code
        return code, "".join(capsys.readouterr())

    return run_command


def make_xml_with_start(x, y, z, draw=""):
    return make_room_xml(GOLD + draw, WIN_AT_GOLD).replace(
        'x="2.5" y="4" z="0.5"', f'x="{x}" y="{y}" z="{z}"'
    )


def make_block_xml(name, y=4):
    return f'<DrawBlock x="2" y="{y}" z="0" type="{name}"/>'


@pytest.mark.parametrize("name", list_built_in_missions())
def test_the_built_in_missions_are_clean(run_check, name):
    code, output = run_check(name=name)
    assert (code, "warning" in output, "grid      yes" in output) == (0, False, True)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ((-0.5, 4, 0.5), "error: .* inside bedrock; there is room above, at y=7"),
        ((2.5, 3, 0.5), "error: .* inside bedrock; there is room above, at y=4"),
        ((2.5, 4, 0.5, make_block_xml("glass", y=5)), "error: .* inside glass"),
        ((2.5, 4, 0.5, make_block_xml("stone") + COW), "error: .* inside stone"),
        ((2, 4, 0), "warning: .* partly inside bedrock"),
        ((2.5, 227, 0.5), "warning: .* mid-air; the ground is at y=4"),
        ((2.5, 1000000, 0.5), "warning: .* mid-air; the ground is at y=4"),
        ((2.5, -20, 0.5), "warning: .* no ground"),
        ((2.5, 4, 0.5, make_block_xml("lava", y=3)), "warning: .* lava"),
        ((0.3, 4, 0.3), None),
        ((2.5, 5, 0.5), None),
        ((2.5, 4, 0.5, make_block_xml("carpet")), None),
        ((2.5, 4, 0.5, make_block_xml("stone_slab")), None),
        ((2.5, 4, 0.5, make_block_xml("tallgrass")), None),
    ],
)
def test_only_an_invalid_start_position_is_reported(run_check, start, expected):
    code, output = run_check(make_xml_with_start(*start))
    assert code == (2 if expected and expected.startswith("error") else 0)
    if expected:
        assert re.search(f"my room.xml:{START_LINE}: {expected}", output)
    else:
        assert "warning" not in output


@pytest.mark.parametrize(
    ("draw", "handlers", "toml", "expected"),
    [
        (
            "",
            WIN_AT_GOLD,
            None,
            f"xml:{HANDLERS_LINE}: error: success requires the agent to touch gold_block",
        ),
        (GOLD + AIR, WIN_AT_GOLD, None, f"xml:{DRAW_LINE}: error: .* draws over this gold_block"),
        (APPLE + AIR, make_item_rewards(apple=1), None, f"xml:{DRAW_LINE}: error: .* draws over this apple"),
        (
            GOLD,
            WIN_AT_GOLD,
            "\n" + make_subgoals_toml(cake='hold = "cake"'),
            "toml:2: error: subgoal 'cake' requires the agent to hold",
        ),
        (
            GOLD,
            "",
            make_subgoals_toml(paid="reward = 1"),
            "toml:1: error: subgoal 'paid' requires a positive reward",
        ),
        (GOLD, WIN_AT_GOLD, "\n[start]\nx = [0, 5]", r"toml:2: error: \[start] includes \[5, 0], .* bedrock"),
        (
            GOLD,
            WIN_AT_GOLD,
            make_subgoals_toml(a="near = [2.5, 2, 1, 0.5]"),
            "toml:1: warning: .* all solid blocks",
        ),
        (
            GOLD,
            WIN_AT_GOLD + make_item_rewards(cake=1),
            None,
            f"xml:{HANDLERS_LINE}: warning: .* is unreachable",
        ),
        (
            GOLD + COW,
            WIN_AT_GOLD + make_item_rewards(beef=1),
            None,
            "warning: no subgoal is derived for 'hold beef'",
        ),
        (
            GOLD,
            WIN_AT_GOLD + "<InventoryCommands/>",
            None,
            "warning: MarLO derives no actions from <Inventory",
        ),
        (GOLD, "", None, r"warning: no subgoals can be derived .* \[\[subgoals]] in my room.toml"),
        (
            APPLE,
            "",
            make_subgoals_toml(a='hold = "apple"'),
            "toml:1: note: subgoal 'a' needs an <ObservationFromFullInv",
        ),
    ],
    ids=range(12),
)
def test_a_diagnostic_is_reported_with_its_file_and_line(run_check, draw, handlers, toml, expected):
    code, output = run_check(make_room_xml(draw, handlers), toml)
    assert re.search(expected, output), output
    assert code == (2 if "error" in expected else 0)


def make_commands(kind, *verbs):
    allowed = "".join(f"<command>{verb}</command>" for verb in verbs)
    modifiers = f'<ModifierList type="allow-list">{allowed}</ModifierList>' if verbs else ""
    return f"<{kind}MovementCommands>{modifiers}</{kind}MovementCommands>"


@pytest.mark.parametrize(
    ("commands", "toml", "has_warning"),
    [
        (make_commands("Discrete", "move"), None, True),
        (make_commands("Discrete", "move"), "[start]\nz = [1, 2]", True),
        (make_commands("Discrete", "move"), "[start]\nx = [1, 2]", False),
        (make_commands("Discrete", "movesouth") + make_commands("Continuous", "move"), None, True),
        (make_commands("Discrete", "turn") + make_commands("Continuous", "move"), None, False),
    ],
    ids=["fixed start", "random z", "random x", "both kinds of move", "no discrete move"],
)
def test_discrete_moves_need_a_centered_start(run_check, commands, toml, has_warning):
    _, output = run_check(
        make_room_xml(GOLD, WIN_AT_GOLD, commands=commands).replace('x="2.5"', 'x="2"'), toml
    )
    pattern = f'xml:{START_LINE}: warning: discrete movement needs .* write x="2.5"'
    assert bool(re.search(pattern, output)) == has_warning


@pytest.mark.parametrize("kinds", [("Continuous", "Discrete"), ("Discrete", "Continuous")])
def test_shared_commands_are_named_with_their_receiver(run_check, kinds):
    commands = make_commands(kinds[0], "move", "turn", "use") + make_commands(
        kinds[1], "jump", "turn", "move"
    )
    _, output = run_check(make_room_xml(GOLD, WIN_AT_GOLD, commands=commands))
    assert f"commands move, turn. <{kinds[0]}MovementCommands> comes first and receives them" in output
    assert "4 of the 12 actions are duplicates" in output


@pytest.mark.parametrize(
    ("name", "commands", "has_warning"),
    [
        ("wooden_door", make_commands("Discrete", "move", "use"), True),
        ("lever", make_commands("Discrete"), True),
        ("stone_button", make_commands("Discrete") + make_commands("Continuous", "use"), True),
        ("wooden_door", make_commands("Continuous", "use") + make_commands("Discrete"), False),
        ("iron_door", make_commands("Discrete"), False),
        ("stone", make_commands("Discrete"), False),
    ],
    ids=range(6),
)
def test_discrete_use_operates_no_block(run_check, name, commands, has_warning):
    draw = f'{GOLD}<DrawBlock x="0" y="4" z="4" type="{name}"/>'
    _, output = run_check(make_room_xml(draw, WIN_AT_GOLD, commands=commands))
    assert bool(re.search(f"warning: discrete use .* no effect on {name}", output)) == has_warning


def test_each_dropped_observer_is_named(run_check):
    observers = (
        '<ObservationFromGrid><Grid name="floor"><min x="0" y="0" z="0"/><max x="1" y="0" z="1"/></Grid>'
        "</ObservationFromGrid><ObservationFromRay/><ObservationFromFullStats/>"
        "<DepthProducer><Width>8</Width><Height>8</Height></DepthProducer>"
    )
    _, output = run_check(
        make_room_xml(GOLD, WIN_AT_GOLD + observers), make_subgoals_toml(gold='touch = "gold_block"')
    )
    assert re.findall(f"xml:{HANDLERS_LINE}: warning: (.*) is dropped", output) == [
        "<ObservationFromGrid> (floor)",
        "<ObservationFromRay>",
        "<DepthProducer>",
    ]


def test_an_ignored_reward_dimension_is_named(run_check):
    _, output = run_check(make_room_xml(GOLD, WIN_AT_GOLD.replace(">", ' dimension="1">', 1)))
    assert f'xml:{HANDLERS_LINE}: warning: <RewardForTouchingBlockType dimension="1"> is ignored' in output
    assert "subgoals  none" in output and "success   none" in output


def test_an_invalid_layer_is_a_warning_that_names_the_correct_spelling(run_check):
    code, output = run_check(make_room_xml(GOLD, WIN_AT_GOLD).replace("4*7", "7,2x3,2"))
    assert (code, "sim       yes" in output) == (0, True)
    assert re.search(r"xml:6: warning: generatorString gives the default world .* write '2\*3'", output)


def test_a_survival_mission_that_is_always_truncated_is_an_error(run_check):
    code, output = run_check(make_room_xml(), 'max_ticks = 10\nsuccess = "survival"')
    assert code == 2
    assert re.search(r'toml:2: error: no episode can succeed: .* timeLimitMs="500"', output)


def test_an_observer_that_the_xml_has_is_not_mentioned(run_check):
    assert (
        "note"
        not in run_check(
            make_room_xml(APPLE, make_item_rewards(apple=1) + "<ObservationFromFullInventory/>")
        )[1]
    )


def test_the_suggested_toml_fixes_the_order_of_the_same_rewards(run_check):
    wool = '<DrawBlock x="0" y="4" z="4" type="wool"/>'
    rewards = WIN_AT_GOLD.replace("<Block", '<Block type="wool" reward="1"/><Block', 1)
    _, output = run_check(
        make_room_xml(GOLD + APPLE * 2 + wool, rewards + make_item_rewards(apple=1) + make_marker_reward(3))
    )
    assert f"xml:{HANDLERS_LINE}: warning: the order of 4 rewards is unspecified" in output
    derived = load_mission("my room.xml").subgoals[0].tests
    _, output = run_check(toml=output[output.index("\n[[subgoals]]") :].removesuffix("No errors.\n"))
    assert "warning" not in output
    assert tuple(subgoal.tests[0] for subgoal in load_mission("my room.xml").subgoals[:-1]) == derived


def test_a_minecraft_only_mission_is_valid_but_cannot_be_rendered(run_check):
    code, output = run_check(make_room_xml(GOLD + COW, WIN_AT_GOLD))
    assert code == 0
    assert f"sim       no: my room.xml:{DRAW_LINE}: the simulator does not support <DrawEntity>" in output
    assert "malmo     yes" in output
    code, output = run_check(None, None, "--map", "map.png")
    assert (code, "cannot draw map.png" in output) == (2, True)


def test_the_images_show_the_gold(run_check):
    def count_gold_pixels(draw):
        run_check(make_room_xml(draw), None, "--map", "map.png", "--frame", "frame.png")
        images = (np.array(Image.open(name).convert("RGB")) for name in ("map.png", "frame.png"))
        return np.array([((p[..., :2] > 150).all(axis=2) & (p[..., 2] < 110)).sum() for p in images])

    assert (count_gold_pixels(GOLD) > count_gold_pixels("") + 100).all()


def test_an_image_never_replaces_the_mission(run_check):
    xml = make_room_xml(GOLD, WIN_AT_GOLD)
    assert run_check(xml, None, "--map", "my room.xml")[0] == 2
    assert run_check()[0] == 0


def test_a_name_that_the_console_cannot_show_is_escaped(run_check):
    run_check(make_room_xml(APPLE), make_subgoals_toml(pomme_é='hold = "apple"'))
    command = [sys.executable, "-m", "agent_server.cli", "check", "my room.xml"]
    assert rb"pomme_\xe9" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
